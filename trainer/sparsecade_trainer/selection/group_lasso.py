"""The group Lasso, which keeps or drops whole groups of weights:

    minimise  |Y - X B|^2 / 2  +  ridge |B|^2 / 2  +  tau * sum over groups g of |B_g|

It is solved by proximal steps on one group at a time, over a working set that grows while other groups violate
the optimality conditions.
"""

from typing import Protocol

import numpy as np


class Design(Protocol):
    """The matrix X, by groups of columns."""

    def correlate(self, group: int, residual: np.ndarray) -> np.ndarray:
        """`X_g' residual`."""

    def subtract(self, group: int, change: np.ndarray, residual: np.ndarray) -> None:
        """`residual -= X_g change`, in place."""

    def curvature(self, group: int) -> float:
        """The square of X_g's largest singular value, or more."""

    def correlation_norms(self, residual: np.ndarray) -> np.ndarray:
        """The norm of `X_g' residual`, for every group."""


class GroupLasso:
    """A solution that moves along a path of taus, each solved from the one before."""

    def __init__(self, design: Design, targets: np.ndarray, ridge: float = 0.0) -> None:
        self.design, self.ridge = design, ridge
        self.residual = targets.copy()
        self.weights: dict[int, np.ndarray] = {}  # of the groups that are not zero
        self._correlation_norms = design.correlation_norms(self.residual)
        self.largest_tau = float(self._correlation_norms.max())  # from here up, every group is zero

    def solve(self, tau: float, *, tolerance: float = 1e-3, rounds: int = 100, sweeps: int = 10) -> bool:
        """Move to the solution at `tau`. Return whether its optimality conditions hold within `tolerance * tau`."""
        error = np.inf
        for _ in range(rounds):
            violating = np.flatnonzero(self._correlation_norms > tau * (1 + tolerance))
            violating = violating[~np.isin(violating, list(self.weights))]
            if not len(violating) and error <= tolerance * tau:
                return True
            worst_first = violating[np.argsort(-self._correlation_norms[violating], kind="stable")]
            working = [*self.weights, *worst_first[: max(2 * len(self.weights), 100)].tolist()]
            for _ in range(sweeps):
                error = max((self._step(group, tau) for group in working), default=0.0)
                working = list(self.weights)
                if error <= tolerance * tau:
                    break
            self._correlation_norms = self.design.correlation_norms(self.residual)
        return False

    def select(self, count: int, *, decay: float = 0.75, rounds: int = 1, sweeps: int = 3) -> np.ndarray:
        """Lower tau until `count` groups are active, or no more enter. Return at most that many, largest first."""
        tau = self.largest_tau
        while len(self.weights) < min(count, len(self._correlation_norms)) and tau > 1e-3 * self.largest_tau:
            tau *= decay
            self.solve(tau, tolerance=0.01, rounds=rounds, sweeps=sweeps)
        return np.array(sorted(self.weights, key=lambda group: -np.linalg.norm(self.weights[group]))[:count], np.intp)

    def _step(self, group: int, tau: float) -> float:
        """One proximal step. Return the size of the gradient that it removed."""
        curvature = self.design.curvature(group)
        target = self.design.correlate(group, self.residual)
        before = self.weights.get(group)
        if before is not None:
            target = target + curvature * before
        length = float(np.vdot(target, target)) ** 0.5
        if length > tau:
            self.weights[group] = after = target * ((1 - tau / length) / (curvature + self.ridge))
            change = after if before is None else after - before
        elif before is not None:
            change = -self.weights.pop(group)
        else:
            return 0.0
        self.design.subtract(group, change, self.residual)
        return (curvature + self.ridge) * float(np.vdot(change, change)) ** 0.5
