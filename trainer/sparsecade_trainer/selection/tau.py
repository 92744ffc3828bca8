"""The two ways to choose the threshold tau (section IV-A.2). Each takes a batch of one subproblem."""

from typing import NamedTuple

import numpy as np

from sparsecade_trainer.selection.landweber import landweber, largest_tau
from sparsecade_trainer.selection.system import Subproblems

TOLERANCE = 0.01  # of Method 2: how far the validation error may lie above the best
_SHARES = (*np.linspace(0.9, 0.05, 18), 0.02, 0.01)  # of the largest tau


class ValidationSet(NamedTuple):
    """Samples that the solver does not see."""

    transposed: np.ndarray  # (m, samples): the subproblem's columns on them, scaled as in training
    positive: np.ndarray  # (samples,), bool; both classes occur

    def error(self, weights: np.ndarray) -> float:
        """The mean of the two classes' error rates, when A f calls as many samples positive as there are."""
        scores = weights @ self.transposed
        called = scores > np.quantile(scores, 1 - self.positive.mean())
        return float(1 - called[self.positive].mean() + called[~self.positive].mean()) / 2


def method_1(problem: Subproblems, norm: float, *, zeros: float = 0.9, steps: int = 1000) -> float:
    """The tau that leaves the share `zeros` of the weights at zero after `steps`, to 1% of the number left.

    Where equal columns make that number unreachable, the tau that leaves the fewest more.
    """
    wanted = max(round((1 - zeros) * problem.correlation.size), 1)
    high = largest_tau(problem, norm)
    low = high * 1e-4
    for _ in range(12):
        tau = float(np.sqrt(low * high))
        left = np.count_nonzero(landweber(problem, norm, tau, steps))
        if abs(left - wanted) <= 0.01 * wanted:
            return tau
        low, high = (tau, high) if left > wanted else (low, tau)
    return low


def method_2(
    problem: Subproblems,
    norm: float,
    validation: ValidationSet,
    *,
    tolerance: float = TOLERANCE,
    steps: int | None = None,
) -> float:
    """Among the taus whose validation error is within `tolerance` of the best, the one with the fewest features."""
    taus = largest_tau(problem, norm) * np.array(_SHARES)
    solutions = [landweber(problem, norm, tau, steps)[0] for tau in taus]
    errors = np.array([validation.error(weights) for weights in solutions])
    sizes = np.count_nonzero(solutions, axis=1)
    return float(taus[np.where(errors - errors.min() <= tolerance + 1e-9, sizes, np.inf).argmin()])
