"""A layer's SVM: a table of weights for each feature, under the squared hinge loss."""

import numpy as np
from joblib import Parallel, delayed

from sparsecade.jit import kernel
from sparsecade.model.schema import BINS
from sparsecade_trainer.progress import bar
from sparsecade_trainer.recipes.cascade.bins import add_table, histograms

_NEIGHBOURS = np.diff(np.eye(BINS), axis=0)


class TableSvm:
    """Minimises `sum(cost * max(0, 1 - label * score)^2) + ridge |w|^2 + smooth |w[b + 1] - w[b]|^2`.

    A window's score is `carry * prior + bias`, plus the weight of its bin in each chosen row of `bins`.
    Before `grow`, there are no rows.
    """

    def __init__(
        self, labels: np.ndarray, costs: np.ndarray, prior: np.ndarray, ridge: float, smooth: float, least_carry: float
    ) -> None:
        self.prior, self._least_carry = prior, least_carry
        self.bins, self._prices = np.empty((0, len(labels)), np.uint8), np.empty(0)
        self._labels, self._costs = labels.astype(np.float32), costs.astype(np.float32)
        self._penalty = ridge * np.eye(BINS) + smooth * _NEIGHBOURS.T @ _NEIGHBOURS
        self.carry, self.bias = 0.0, 0.0
        self.tables: dict[int, np.ndarray] = {}
        self.scores = np.zeros(len(labels), np.float32)
        self._fit_prior()

    def slopes(self) -> np.ndarray:
        """For each window, how hard the loss pulls its score up (real part), and its curvature (imaginary part)."""
        return _slopes(self.scores, self._labels, self._costs)

    def _fit_prior(self) -> None:
        """Newton steps on the carry and the bias."""
        for _ in range(3):
            slopes = self.slopes().astype(complex)
            weight = slopes.imag.sum() + 1e-6
            centre = (slopes.imag * self.prior).sum() / weight
            prior = self.prior - centre
            carry = self.carry + (slopes.real * prior).sum() / ((slopes.imag * prior**2).sum() + 1)
            carry = max(carry, self._least_carry)
            shift = slopes.real.sum() / weight - (carry - self.carry) * centre
            self.scores += (carry - self.carry) * self.prior + shift
            self.carry, self.bias = carry, self.bias + shift

    def grow(self, bins: np.ndarray, prices: np.ndarray, size: int, jobs: int) -> None:
        """Take `size` of the rows of `bins`, or all, by best gain for their price, refitting along the way."""
        self.bins, self._prices = bins, prices
        size = min(size, len(self.bins))
        with Parallel(jobs, require="sharedmem") as parallel, bar("fitting", size) as progress:
            while len(self.tables) < size:
                waiting = np.setdiff1d(np.arange(len(self.bins)), list(self.tables))
                slopes = self.slopes()
                parts = parallel(delayed(self._gains)(rows, slopes) for rows in np.array_split(waiting, jobs))
                gains = np.concatenate(parts)
                count = min(len(self.tables) // 4 + 1, size - len(self.tables))
                order = np.argsort(-gains, kind="stable")
                self._add_best(waiting[order], gains[order], count)
                self.refit(1)
                progress.update(count)
        self.refit(4)

    def refit(self, sweeps: int) -> None:
        """Newton steps on one table after another."""
        for _ in range(sweeps):
            self._fit_prior()
            for row in self.tables:
                self._step(row)

    def _add_best(self, rows: np.ndarray, gains: np.ndarray, count: int) -> None:
        """Gains mostly fall as features enter, so only those that still lead on their old gain are measured again."""
        gains = gains.copy()
        for _ in range(count):
            slopes, fresh = self.slopes(), np.zeros(len(rows), bool)
            while not fresh[gains.argmax()] and fresh.sum() < 32:
                leaders = np.argsort(np.where(fresh, np.inf, -gains), kind="stable")[:8]
                leaders = leaders[gains[leaders] > -np.inf]
                gains[leaders], fresh[leaders] = self._gains(rows[leaders], slopes), True
            best = int(np.where(fresh, gains, -np.inf).argmax())
            gains[best] = -np.inf
            self.tables[int(rows[best])] = np.zeros(BINS)
            self._step(int(rows[best]))

    def _newton(self, rows: np.ndarray, slopes: np.ndarray, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = histograms(self.bins, rows, slopes)
        pull = sums.real - np.einsum("ij,...j->...i", self._penalty, tables)
        return pull, np.linalg.solve(self._penalty + sums.imag[:, None] * np.eye(BINS), pull[..., None])[..., 0]

    def _gains(self, rows: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        pull, step = self._newton(rows, slopes, np.zeros(BINS))
        return (pull * step).sum(axis=1) / self._prices[rows]

    def _step(self, row: int) -> None:
        step = self._newton(np.array([row]), self.slopes(), self.tables[row])[1][0]
        self.tables[row] += step
        add_table(self.bins[row], step.astype(np.float32), self.scores)


@kernel
def _slopes(scores: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
    slopes = np.empty(len(scores), np.complex64)
    parts = slopes.view(np.float32)
    for i in range(len(scores)):
        cost = costs[i] if labels[i] * scores[i] < 1 else np.float32(0)
        parts[2 * i], parts[2 * i + 1] = cost * (labels[i] - scores[i]), cost
    return slopes
