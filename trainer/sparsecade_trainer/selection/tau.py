"""The two ways to choose the threshold tau (section IV-A.2). Each takes a batch of one subproblem."""

import numpy as np

from sparsecade_trainer.selection.landweber import landweber, largest_tau
from sparsecade_trainer.selection.system import Subproblems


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
