"""Check the dot product of bytes on this CPU, and print its assembly. `cpus.py` runs it."""

import sys

import numba
import numpy as np

from sparsecade.jit.byte_lanes import dot_product
from sparsecade.jit.lanes import LANES, load, store


@numba.njit
def add_products(sums: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
    for at in range(len(values) // 4):
        store(sums, 0, None, dot_product(load(sums, 0, None), values, 4 * at, load(weights, LANES * at, None)))


def main() -> None:
    rng, sums = np.random.default_rng(0), np.zeros(LANES, np.int32)
    values, weights = rng.integers(0, 128, (50, 4), np.uint8), rng.integers(-128, 128, (50, LANES, 4), np.int8)
    values[0], weights[0] = 127, -128
    add_products(sums, values.ravel(), weights.view(np.int32).ravel())
    if sums.tolist() != np.einsum("ik,ijk->j", values.astype(int), weights.astype(int)).tolist():
        sys.exit("the dot product differs from numpy's")
    print(*add_products.inspect_asm().values())


if __name__ == "__main__":
    main()
