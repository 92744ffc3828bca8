"""Stage 1 at the paper's size, beside the same iteration on the dense matrix with BLAS. One thread each.

python benchmarks/selection.py DATA_FOLDER
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from common import parser_for
from face_patches import WINDOW, background_patches, face_patches
from sparsecade_trainer.selection.dictionary import dictionary
from sparsecade_trainer.selection.gram import GramSystem
from sparsecade_trainer.selection.landweber import landweber, norm_bound
from sparsecade_trainer.selection.stage1 import draw, first_stage
from sparsecade_trainer.selection.system import Scaling
from sparsecade_trainer.selection.tau import method_1
from sparsecade_trainer.selection.values import Integrals

SUBPROBLEMS, STEPS = 200, 1000
DENSE_SUBPROBLEMS = 2


def dense_landweber(matrix: np.ndarray, targets: np.ndarray, tau: float) -> np.ndarray:
    """Table I of the paper, in its single precision."""
    weights = np.zeros(matrix.shape[1], np.float32)
    for _ in range(STEPS):
        weights += matrix.T @ (targets - matrix @ weights)
        weights -= np.clip(weights, -tau, tau)
    return weights


def main() -> None:
    data, rng = parser_for(__doc__).parse_args().data, np.random.default_rng(0)
    patches = np.concatenate([face_patches(data, 2000, rng), background_patches(data, 2000, rng)])
    targets, features = np.repeat([1.0, -1.0], 2000), dictionary(WINDOW)

    first_stage(patches[::100], targets[::100], features[::100], subproblems=2, steps=2)  # compile
    start = time.process_time()
    selected = first_stage(patches, targets, features, subproblems=SUBPROBLEMS, steps=STEPS)
    ours = time.process_time() - start

    dense, differences = 0.0, []
    for columns in draw(len(features), DENSE_SUBPROBLEMS, rng):
        problem = GramSystem(patches, targets, features[columns]).subproblems(np.arange(len(columns))[None])
        norm = norm_bound(problem)
        tau = method_1(problem, norm, steps=STEPS)
        values = Integrals.of(patches).values(features[columns])
        matrix = (Scaling.of(values).apply(values).T / norm).astype(np.float32)
        start = time.process_time()
        weights = dense_landweber(matrix, (targets / norm).astype(np.float32), tau)
        dense += (time.process_time() - start) * SUBPROBLEMS / DENSE_SUBPROBLEMS
        differences.append(np.linalg.norm(weights - landweber(problem, norm, tau, STEPS)) / np.linalg.norm(weights))

    print(f"{len(patches):,} patches, {len(features):,} features, {SUBPROBLEMS} subproblems of {STEPS:,} steps.\n")
    print("| solver | CPU seconds | against dense |\n|---|---|---|")
    print(f"| dense BLAS, float32: the iteration alone, from {DENSE_SUBPROBLEMS} subproblems | {dense:,.0f} | 1x |")
    print(f"| Gram matrix: patches in, {len(selected):,} ranked features out | {ours:.1f} | {dense / ours:.0f}x |")
    print(f"\nThe two solvers' weights differ by {max(differences):.0e} of their length.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
