"""The system of rectangle features, without its matrix.

A feature is at most nine taps of the integral image, so A = X M: a row of X is a patch's normalised integral image
and a constant, and M is sparse, with the median and the IQR folded in. Then A'A f = M'(X'X)(M f) takes two sparse
passes and one small dense product, whatever the number of patches.
"""

from typing import NamedTuple

import numpy as np

from sparsecade.jit import kernel
from sparsecade.model.features import MAX_TAPS
from sparsecade_trainer.selection.system import Scaling, Subproblems
from sparsecade_trainer.selection.values import Integrals, flat_taps

_BLOCK = 1 << 18  # feature values held at once while columns are measured


class _SparseColumns(NamedTuple):
    """Columns of M. Each has `gain * weights` at `places`, and `offset` in the last row."""

    places: np.ndarray
    weights: np.ndarray
    gain: np.ndarray
    offset: np.ndarray


class GramSystem:
    """The system of `features` on uint8 `patches` (n, height, width) with `targets` (n,).

    Medians and IQRs come from every patch, or from `measured` patches spread evenly through them.
    """

    def __init__(
        self, patches: np.ndarray, targets: np.ndarray, features: np.ndarray, measured: int | None = None
    ) -> None:
        integrals = sample = Integrals.of(patches)
        if measured is not None and measured < len(patches):
            sample = Integrals.of(patches[np.linspace(0, len(patches) - 1, measured).astype(int)])
        places, weights, area = flat_taps(features, sample.window)
        step = max(_BLOCK // len(sample.gain), 1)
        blocks = [slice(start, start + step) for start in range(0, len(features), step)]
        centre, gain = np.hstack([Scaling.of(sample.tapped(places[b], weights[b], area[b])) for b in blocks])
        self.scaling = Scaling(centre, gain)
        self._sparse = _SparseColumns(places, weights, gain / area, -centre * gain)
        basis = np.ones((len(integrals.sums) + 1, len(patches)))  # the transpose of X
        np.multiply(integrals.sums, integrals.gain, out=basis[:-1])
        self._projected_targets = basis @ targets
        # With a large window and few patches, X is smaller than its Gram matrix.
        self._factors = [basis, basis.T] if len(basis) > 2 * len(patches) else [basis @ basis.T]

    def subproblems(self, columns: np.ndarray) -> Subproblems:
        sparse = _SparseColumns(*(part[columns] for part in self._sparse))
        return _GramSubproblems(sparse, self._factors, self._projected_targets)


class _GramSubproblems:
    def __init__(self, sparse: _SparseColumns, factors: list[np.ndarray], projected_targets: np.ndarray) -> None:
        self._sparse, self._factors = sparse, factors
        self.correlation = _gather(sparse, np.tile(projected_targets, (len(sparse.gain), 1)))

    def normal(self, weights: np.ndarray) -> np.ndarray:
        product = _scatter(self._sparse, weights, len(self._factors[0]))
        for factor in self._factors:
            product = product @ factor
        return _gather(self._sparse, product)


@kernel
def _scatter(sparse: _SparseColumns, vectors: np.ndarray, rows: int) -> np.ndarray:
    """M f for each subproblem. Most of f is zero."""
    places, weights, gain, offset = sparse
    products = np.zeros((len(vectors), rows))
    for problem in range(len(vectors)):
        constant = 0.0
        for column in range(vectors.shape[1]):
            value = vectors[problem, column]
            if value != 0:
                constant += value * offset[problem, column]
                value *= gain[problem, column]
                for tap in range(MAX_TAPS):
                    products[problem, places[problem, column, tap]] += value * weights[problem, column, tap]
        products[problem, -1] = constant
    return products


@kernel
def _gather(sparse: _SparseColumns, vectors: np.ndarray) -> np.ndarray:
    """M'z for each subproblem."""
    places, weights, gain, offset = sparse
    products = np.empty(gain.shape)
    for problem in range(len(vectors)):
        constant = vectors[problem, -1]
        for column in range(gain.shape[1]):
            total = 0.0
            for tap in range(MAX_TAPS):
                total += weights[problem, column, tap] * vectors[problem, places[problem, column, tap]]
            products[problem, column] = total * gain[problem, column] + constant * offset[problem, column]
    return products
