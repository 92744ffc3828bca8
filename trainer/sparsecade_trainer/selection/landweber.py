"""Thresholded Landweber, the iteration that minimises |g - A f|^2 + 2 tau |f|_1 (section II, equation 4)."""

import numpy as np

from sparsecade.jit import kernel
from sparsecade_trainer.selection.system import Subproblems

STABLE_CHANGE = 0.01
STABLE_STEPS = 100
MAX_STEPS = 5000  # a bound on the stopping rule, which fires after a few hundred


def norm_bound(problems: Subproblems) -> float:
    """Just over the largest singular value in the batch, by the power method; 1 if every matrix is zero."""
    start = np.random.default_rng(0).standard_normal(problems.correlation.shape[1])
    vectors = np.tile(start / np.linalg.norm(start), (len(problems.correlation), 1))
    lengths = np.zeros((len(vectors), 1))
    for _ in range(200):
        vectors = problems.normal(vectors)
        before, lengths = lengths, np.linalg.norm(vectors, axis=1, keepdims=True)
        if (lengths <= 1.001 * before).all():
            break
        vectors /= np.where(lengths > 0, lengths, 1)
    return 1.01 * float(np.sqrt(lengths.max())) or 1.0


def largest_tau(problems: Subproblems, norm: float) -> float:
    """The tau at and above which every solution is zero."""
    return float(np.abs(problems.correlation).max() * norm**-2)


def landweber(problems: Subproblems, norm: float, tau: float, steps: int | None = None) -> np.ndarray:
    """The weights (batch, m) after `steps` of `f = soft(f + A'(g - A f), tau)` from zero, A and g divided by `norm`.

    Without `steps` it ends by the paper's rule: f has changed by under 1% in each of the last 100 steps.
    """
    weights = np.zeros(problems.correlation.shape)
    stable = 0
    for _ in range(MAX_STEPS if steps is None else steps):
        before = weights
        weights = _step(before, problems.correlation, problems.normal(before), norm**-2, tau)
        if steps is None:
            change, length = np.linalg.norm(weights - before, axis=1), np.linalg.norm(weights, axis=1)
            stable = stable + 1 if (change <= STABLE_CHANGE * length).all() else 0
            if stable == STABLE_STEPS:
                break
    return weights


def ranked(weights: np.ndarray) -> np.ndarray:
    """The indices of the weights that are not zero, largest magnitude first."""
    return np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)]


@kernel
def _step(weights: np.ndarray, correlation: np.ndarray, normal: np.ndarray, rate: float, tau: float) -> np.ndarray:
    result = np.empty(weights.shape)
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            moved = weights[i, j] + rate * (correlation[i, j] - normal[i, j])
            result[i, j] = moved - min(max(moved, -tau), tau)
    return result
