"""Stage 2: the solver again, on all that stage 1 left, with tau by Method 2 (section IV-B.2)."""

import numpy as np
from threadpoolctl import threadpool_limits

from sparsecade_trainer.selection.landweber import landweber, norm_bound, ranked
from sparsecade_trainer.selection.system import System
from sparsecade_trainer.selection.tau import TOLERANCE, ValidationSet, method_2


def second_stage(
    system: System, held_values: np.ndarray, held_positive: np.ndarray, *, tolerance: float = TOLERANCE
) -> np.ndarray:
    """Columns of `system`, ranked by weight; the first alone if none has anything to do with the targets.

    `held_values` (features, samples) and the mask `held_positive` are the validation set.
    """
    with threadpool_limits(1, "blas"):
        problem = system.subproblems(np.arange(len(held_values))[None])
        norm = norm_bound(problem)
        validation = ValidationSet(system.scaling.apply(held_values), held_positive)
        weights = landweber(problem, norm, method_2(problem, norm, validation, tolerance=tolerance))[0]
    return ranked(weights) if weights.any() else np.zeros(1, np.intp)
