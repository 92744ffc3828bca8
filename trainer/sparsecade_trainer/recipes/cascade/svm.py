"""A layer's SVM: a table of weights for each feature, under the squared hinge loss."""

import numpy as np
from joblib import Parallel, delayed

from sparsecade.jit import kernel
from sparsecade.model.schema import BINS
from sparsecade_trainer.progress import bar
from sparsecade_trainer.recipes.cascade.bins import add_table, histograms

_DIFFERENCES = np.diff(np.eye(BINS), axis=0)


class TableSvm:
    """Minimises `sum(cost * max(0, 1 - label * score)^2) + ridge |w|^2 + smooth |w[b + 1] - w[b]|^2`.

    A window's score is `carry * previous + bias`, plus the weight of its bin in each chosen row of `bins`.
    `previous` is its score from the layers before. Before `grow`, there are no rows.
    """

    def __init__(
        self, labels: np.ndarray, costs: np.ndarray, previous: np.ndarray, ridge: float, smooth: float, min_carry: float
    ) -> None:
        self.previous, self._min_carry = previous, min_carry
        self.bins, self._feature_costs = np.empty((0, len(labels)), np.uint8), np.empty(0)
        self._labels, self._costs = labels.astype(np.float32), costs.astype(np.float32)
        self._penalty = ridge * np.eye(BINS) + smooth * _DIFFERENCES.T @ _DIFFERENCES
        self.carry, self.bias = 0.0, 0.0
        self.tables: dict[int, np.ndarray] = {}
        self.scores = np.zeros(len(labels), np.float32)
        self._fit_carry_and_bias()

    def derivatives(self) -> np.ndarray:
        """For each window, the loss's negative gradient (real part) and its second derivative (imaginary part)."""
        return _derivatives(self.scores, self._labels, self._costs)

    def _fit_carry_and_bias(self) -> None:
        """Newton steps on the carry and the bias."""
        for _ in range(3):
            derivatives = self.derivatives().astype(complex)
            weight = derivatives.imag.sum() + 1e-6
            centre = (derivatives.imag * self.previous).sum() / weight
            previous = self.previous - centre
            carry = self.carry + (derivatives.real * previous).sum() / ((derivatives.imag * previous**2).sum() + 1)
            carry = max(carry, self._min_carry)
            shift = derivatives.real.sum() / weight - (carry - self.carry) * centre
            self.scores += (carry - self.carry) * self.previous + shift
            self.carry, self.bias = carry, self.bias + shift

    def grow(self, bins: np.ndarray, feature_costs: np.ndarray, size: int, jobs: int) -> None:
        """Take `size` of the rows of `bins`, or all, by forward selection on gain per cost, with backfitting."""
        self.bins, self._feature_costs = bins, feature_costs
        size = min(size, len(self.bins))
        with Parallel(jobs, require="sharedmem") as parallel, bar("fitting", size) as progress:
            while len(self.tables) < size:
                candidates = np.setdiff1d(np.arange(len(self.bins)), list(self.tables))
                derivatives = self.derivatives()
                parts = parallel(delayed(self._gains)(rows, derivatives) for rows in np.array_split(candidates, jobs))
                gains = np.concatenate(parts)
                count = min(len(self.tables) // 4 + 1, size - len(self.tables))
                order = np.argsort(-gains, kind="stable")
                self._add_best(candidates[order], gains[order], count)
                self.refit(1)
                progress.update(count)
        self.refit(4)

    def refit(self, sweeps: int) -> None:
        """Backfitting: Newton steps on one table after another."""
        for _ in range(sweeps):
            self._fit_carry_and_bias()
            for row in self.tables:
                self._step(row)

    def _add_best(self, rows: np.ndarray, gains: np.ndarray, count: int) -> None:
        """Lazy greedy selection: gains mostly fall as features enter, so only the best old ones are measured again."""
        gains = gains.copy()
        for _ in range(count):
            derivatives, updated = self.derivatives(), np.zeros(len(rows), bool)
            while not updated[gains.argmax()] and updated.sum() < 32:
                top = np.argsort(np.where(updated, np.inf, -gains), kind="stable")[:8]
                top = top[gains[top] > -np.inf]
                gains[top], updated[top] = self._gains(rows[top], derivatives), True
            best = int(np.where(updated, gains, -np.inf).argmax())
            gains[best] = -np.inf
            self.tables[int(rows[best])] = np.zeros(BINS)
            self._step(int(rows[best]))

    def _newton(self, rows: np.ndarray, derivatives: np.ndarray, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = histograms(self.bins, rows, derivatives)
        descent = sums.real - np.einsum("ij,...j->...i", self._penalty, tables)
        return descent, np.linalg.solve(self._penalty + sums.imag[:, None] * np.eye(BINS), descent[..., None])[..., 0]

    def _gains(self, rows: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
        descent, step = self._newton(rows, derivatives, np.zeros(BINS))
        return (descent * step).sum(axis=1) / self._feature_costs[rows]

    def _step(self, row: int) -> None:
        step = self._newton(np.array([row]), self.derivatives(), self.tables[row])[1][0]
        self.tables[row] += step
        add_table(self.bins[row], step.astype(np.float32), self.scores)


@kernel
def _derivatives(scores: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
    derivatives = np.empty(len(scores), np.complex64)
    parts = derivatives.view(np.float32)
    for i in range(len(scores)):
        cost = costs[i] if labels[i] * scores[i] < 1 else np.float32(0)
        parts[2 * i], parts[2 * i + 1] = cost * (labels[i] - scores[i]), cost
    return derivatives
