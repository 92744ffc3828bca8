"""A matrix of bytes times a vector. A quarter of the memory traffic of floats, and no BLAS threads."""

import numpy as np

from sparsecade.jit import kernel


def quantise(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as int8, and the float32 scale that turns it back."""
    scales = np.maximum(np.abs(rows).max(axis=-1, initial=0), 1e-20).astype(np.float32) / 127
    return np.rint(rows / scales[..., None]).astype(np.int8, order="C"), scales


def unit(rows: np.ndarray) -> np.ndarray:
    """Each row at length 1, as float32."""
    rows = rows.astype(np.float32)
    return rows / np.maximum(np.sqrt((rows * rows).sum(axis=-1, keepdims=True)), 1e-20)


def multiply(matrix: np.ndarray, scales: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """The quantised matrix times a vector whose values lie in -1 to 1."""
    sums = np.empty(len(matrix), np.int32)
    _sum_products(matrix, np.rint(vector * 511).astype(np.int16), sums)
    return sums.astype(np.float32) * scales / 511


@kernel
def _sum_products(matrix: np.ndarray, vector: np.ndarray, sums: np.ndarray) -> None:
    for row in range(matrix.shape[0]):
        total = np.int32(0)
        for column in range(matrix.shape[1]):
            total = np.int32(total + np.int32(matrix[row, column]) * np.int32(vector[column]))
        sums[row] = total
