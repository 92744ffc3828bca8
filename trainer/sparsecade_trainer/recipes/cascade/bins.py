"""Features as bin numbers, computed with the taps and rounding of each window's own scale."""

import numpy as np
from joblib import Parallel, delayed

from sparsecade.detect.cascade.grid import RATIOS
from sparsecade.detect.cascade.terms import bin_factors
from sparsecade.jit import kernel
from sparsecade.model.schema import BINS
from sparsecade_trainer.sampling.windows import Windows
from sparsecade_trainer.selection.values import Integrals, flat_taps

RANGE_QUANTILES = (0.02, 0.98)
_BATCH = 512  # windows whose integral images are worked on together


def feature_ranges(values: np.ndarray) -> np.ndarray:
    """The (low, high) that each feature's bins span, rounded as the model file keeps them."""
    places = [round(quantile * (values.shape[1] - 1)) for quantile in RANGE_QUANTILES]
    low, high = np.sort(values, axis=1)[:, places].astype(float).round(2).T
    return np.column_stack([low, np.maximum(high, low + 0.05).round(2)])


def binned(
    windows: Windows, window: tuple[int, int], features: np.ndarray, ranges: np.ndarray, jobs: int
) -> np.ndarray:
    """The bin of each feature on each window, (features, windows), uint8."""
    bins = np.empty((len(features), windows.size), np.uint8)

    def fill(patches: np.ndarray, taps: tuple[np.ndarray, ...], start: int) -> None:
        integrals = Integrals.of(patches)
        for first in range(0, len(features), 256):
            rows = slice(first, first + 256)
            values = integrals.tapped(*(part[rows] for part in taps))
            _cut_into_bins(values, gain[rows], offset[rows], bins[rows], start)

    gain, offset = bin_factors(ranges, np.ones(len(ranges)))
    tasks, start = [], 0
    for patches, ratio in zip(windows.patches, RATIOS, strict=True):
        taps = flat_taps(features, window, ratio)
        tasks += [delayed(fill)(patches[at : at + _BATCH], taps, start + at) for at in range(0, len(patches), _BATCH)]
        start += len(patches)
    Parallel(jobs, require="sharedmem")(tasks)
    return bins


@kernel
def _cut_into_bins(values: np.ndarray, gain: np.ndarray, offset: np.ndarray, bins: np.ndarray, start: int) -> None:
    for feature in range(len(values)):
        source, target, slope, shift = values[feature], bins[feature, start:], gain[feature], offset[feature]
        for i in range(len(source)):
            target[i] = np.int32(min(max(source[i] * slope + shift, np.float32(0)), np.float32(BINS - 1)))


@kernel
def histograms(bins: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each of the rows of `bins`, the sum of the windows' weights in each bin.

    Complex weights give two histograms for the price of one.
    """
    parts = np.zeros((4, BINS), weights.dtype)  # so that neighbours in one bin do not wait for each other
    sums = np.zeros((len(rows), BINS), weights.dtype)
    whole = len(weights) // 4 * 4
    for n in range(len(rows)):
        row = bins[rows[n]]
        for i in range(np.uint64(0), np.uint64(whole), np.uint64(4)):
            for k in range(4):
                parts[k, row[i + np.uint64(k)]] += weights[i + np.uint64(k)]
        for i in range(whole, len(weights)):
            parts[0, row[i]] += weights[i]
        for k in range(4):
            for b in range(BINS):
                sums[n, b] += parts[k, b]
                parts[k, b] = 0
    return sums


@kernel
def add_table(row: np.ndarray, table: np.ndarray, scores: np.ndarray) -> None:
    """`scores += table[row]`."""
    for i in range(len(scores)):
        scores[i] += table[row[i]]


class BinDesign:
    """Binned features as the group Lasso's matrix: a group for each feature, a column of length 1 for each bin."""

    def __init__(self, bins: np.ndarray) -> None:
        self._bins, self._rows = bins, np.arange(len(bins))
        counts = histograms(bins, self._rows, np.ones(bins.shape[1], np.float32))
        self._scales = 1 / np.sqrt(counts + np.float32(1 + bins.shape[1] / BINS / 8))  # thin bins count for less

    def correlate(self, group: int, residual: np.ndarray) -> np.ndarray:
        return histograms(self._bins, self._rows[group : group + 1], residual)[0] * self._scales[group]

    def subtract(self, group: int, change: np.ndarray, residual: np.ndarray) -> None:
        add_table(self._bins[group], -change * self._scales[group], residual)

    def curvature(self, group: int) -> float:
        return 1.0

    def correlation_norms(self, residual: np.ndarray) -> np.ndarray:
        return np.linalg.norm(histograms(self._bins, self._rows, residual) * self._scales, axis=1)
