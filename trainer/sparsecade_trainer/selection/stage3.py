"""Stage 3: keep one delegate of each group of features that are both near and correlated (section IV-C.1)."""

from collections.abc import Callable

import numpy as np

from sparsecade.model.features import CELLS

DELTA = 8.0
EPSILON = 0.5


def third_stage(
    features: np.ndarray, values: np.ndarray, *, delta: float = DELTA, epsilon: float = EPSILON
) -> np.ndarray:
    """Indices, in order, of the ranked `features` (k, 5) that stay, given their `values` (k, samples)."""
    return delegates(values, lambda i, others: distance(features[i], features[others]) <= delta, epsilon)


def delegates(values: np.ndarray, near: Callable[[int, np.ndarray], np.ndarray], epsilon: float) -> np.ndarray:
    """Go down the rows of `values`; keep each unless a kept one is near and correlated with it by `epsilon` or more.

    `near(i, others)` says which of the rows `others` are near row i. The sign of a correlation does not count.
    """
    ranks = unit_ranks(values)
    kept, remaining = [], np.arange(len(values))
    while len(remaining):
        best, remaining = remaining[0], remaining[1:]
        kept.append(best)
        close = np.flatnonzero(near(best, remaining))
        spearman = np.einsum("ij,j->i", ranks[remaining[close]], ranks[best])  # no BLAS: the same on any thread count
        remaining = np.delete(remaining, close[np.abs(spearman) >= epsilon])
    return np.array(kept, np.intp)


def distance(feature: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The sum of the distances between the four corners of two supports; infinite between kinds."""
    left, top, wider, taller = (others[:, 1:] - feature[1:]).T
    across, down = CELLS[feature[0]]
    total = sum(np.sqrt(x * x + y * y) for x in (left, left + wider * across) for y in (top, top + taller * down))
    return np.where(others[:, 0] == feature[0], total, np.inf)


def unit_ranks(values: np.ndarray) -> np.ndarray:
    """Each row's ranks, centred and of length 1, so that the product of two rows is Spearman's coefficient.

    Ties share their mean rank. A constant row becomes zeros.
    """
    ranks = np.empty(values.shape, np.float32)
    for row, ranked in zip(values, ranks, strict=True):
        _, groups, counts = np.unique(row, return_inverse=True, return_counts=True)
        ranked[:] = (np.cumsum(counts) - (counts + len(row)) / 2)[groups]
    lengths = np.sqrt(np.einsum("ij,ij->i", ranks, ranks))
    return ranks / np.where(lengths > 0, lengths, 1)[:, None]
