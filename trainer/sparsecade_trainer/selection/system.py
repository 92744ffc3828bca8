"""The linear system g = A f, whose columns are centred by their median and scaled by their IQR (Table I)."""

from typing import NamedTuple, Protocol

import numpy as np

from sparsecade.jit import kernel


class Subproblems(Protocol):
    """A batch of systems that share g, each with m of the columns of A. Arrays are (batch, m)."""

    correlation: np.ndarray  # A'g

    def normal(self, weights: np.ndarray) -> np.ndarray:
        """A'A f, for each system's own f."""


class System(Protocol):
    """What the selection stages need of a feature matrix."""

    @property
    def scaling(self) -> "Scaling":
        """How the features' values became the columns."""

    def subproblems(self, columns: np.ndarray) -> Subproblems:
        """One subproblem for each row of column numbers in `columns` (batch, m)."""


class Scaling(NamedTuple):
    """Column j of A is `(values[j] - centre[j]) * gain[j]`."""

    centre: np.ndarray
    gain: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Scaling":
        """Measure values (features, samples).

        A feature that is the same on most samples has no IQR to speak of, and is scaled by its range.
        A constant one becomes a column of zeros.
        """
        ordered = np.sort(values, axis=1)  # several times quicker than np.quantile's partitions
        place = np.linspace(0, values.shape[1] - 1, 5)
        below, above = (ordered[:, side(place).astype(int)].astype(np.float64) for side in (np.floor, np.ceil))
        minimum, lower, median, upper, maximum = (below + (above - below) * (place % 1)).T
        spread = np.where(upper - lower > 1e-3 * (maximum - minimum), upper - lower, maximum - minimum)
        return cls(median, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-150))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """The transpose of A for values (features, samples)."""
        return (values - self.centre[:, None]) * self.gain[:, None]


def class_targets(positive: np.ndarray) -> np.ndarray:
    """g for a mask of positives: +1 and -1, less their mean, since the system has no intercept."""
    signs = np.where(positive, 1.0, -1.0)
    return signs - signs.mean()


class DenseSystem:
    """The system of any matrix of values (features, samples), held in memory."""

    def __init__(self, values: np.ndarray, targets: np.ndarray) -> None:
        self.scaling = Scaling.of(values)
        self._transposed = self.scaling.apply(values)
        self._targets = targets

    def subproblems(self, columns: np.ndarray) -> Subproblems:
        return _DenseSubproblems(self._transposed[columns], self._targets)


class _DenseSubproblems:
    def __init__(self, transposed: np.ndarray, targets: np.ndarray) -> None:
        self.correlation = transposed @ targets
        _, columns, samples = transposed.shape
        self._transposed = transposed
        self._gram = transposed @ transposed.mT if columns <= 4 * samples else None

    def normal(self, weights: np.ndarray) -> np.ndarray:
        if self._gram is not None:
            return _combine_rows(self._gram, weights)
        return (self._transposed @ _combine_rows(self._transposed, weights)[:, :, None])[:, :, 0]


@kernel
def _combine_rows(matrices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights[i] @ matrices[i]` for each i, reading only the rows whose weight is not zero."""
    products = np.zeros((len(matrices), matrices.shape[2]))
    for i in range(len(matrices)):
        for row in range(matrices.shape[1]):
            weight = weights[i, row]
            if weight != 0:
                for column in range(matrices.shape[2]):
                    products[i, column] += weight * matrices[i, row, column]
    return products
