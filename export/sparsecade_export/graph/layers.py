"""Layers with early exit: each sees only the windows that passed the one before."""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.cascade.grid import CELL, FLAT_VARIANCE, VARIANCE_FLOOR
from sparsecade.model.features import MAX_TAPS
from sparsecade_export.graph.atlas import Atlas
from sparsecade_export.graph.builder import Value, constant, loop, only_if, op, vector
from sparsecade_export.graph.weights import Weights

TAPS_AT_ONCE = 2**18  # features are taken in batches of about this many taps, which stay in the CPU's cache


class Scaled(NamedTuple):
    """The window and the features at one step of the octave, perhaps mirrored."""

    width: Value
    height: Value
    taps: Value  # (features, taps, 1): offsets from a window's place
    gain: Value  # (features, 1)


class Survivors(NamedTuple):
    """Vectors with an entry for each window that is still in the running."""

    place: Value
    score: Value
    inverse: Value  # the normalising factor

    def kept(self, condition: Value) -> "Survivors":
        """Those for which the condition holds."""
        indices = condition.nonzero()
        return Survivors(*(part.take(indices) for part in self))


def normalise(atlas: Atlas, scaled: Scaled, place: Value, score: Value) -> Survivors:
    """The windows that are not flat."""
    below = place + scaled.height * atlas.pitch
    corners = place, place + scaled.width, below, below + scaled.width

    def total(integral: Value) -> Value:
        a, b, c, d = map(integral.take, corners)
        return a - b - c + d

    shrink = atlas.shrink.take(place / (atlas.pitch * CELL))
    share = (constant(1, np.float64) / (scaled.width * scaled.height).cast(np.float64)).cast(np.float32)
    mean = total(atlas.sums).cast(np.float32) * shrink * share
    variance = total(atlas.squares).cast(np.float32) * share - mean * mean
    inverse = shrink / op("Sqrt", variance.at_least(VARIANCE_FLOOR))
    return Survivors(place, score, inverse).kept(variance >= FLAT_VARIANCE)


def _feature_sums(atlas: Atlas, weights: Weights, scaled: Scaled, batch: slice, place: Value) -> Value:
    """The weighted taps, (features, windows). The batch's last feature has the most taps."""
    used = slice(weights.tap_counts[batch.stop - 1])
    indices = scaled.taps[batch, used] + place
    points = op("Reshape", atlas.sums.take(indices.flat()), op("Shape", indices, dtype=np.int64))
    return op("Squeeze", weights.tap_weights[batch, :, used] @ points, vector(1))


def _judge(atlas: Atlas, weights: Weights, scaled: Scaled, layer: Value, windows: Survivors) -> Survivors:
    first, stop = weights.spans[layer].columns(2)
    low, high, scale, carry, bias, threshold = weights.numbers[layer].columns(6)
    is_table = weights.is_table[layer]
    size = constant(TAPS_AT_ONCE // MAX_TAPS, np.int64) / windows.place.size() + 1

    def add_features(turn: Value, total: Value) -> list[Value]:
        start = turn * size + first
        batch = slice(start, (start + size).at_most(stop))
        sums = _feature_sums(atlas, weights, scaled, batch, windows.place).cast(np.float32)
        levels = (sums * windows.inverse * scaled.gain[batch] + weights.offset[batch]).clip(low, high)
        levels = levels.cast(np.int32)
        terms = only_if("tables", is_table, lambda: op("GatherElements", weights.tables[batch], levels, axis=1), levels)
        ones = op("Expand", constant(1, np.int32), vector(1, terms.size()))
        return [total + ones @ terms]  # faster than ReduceSum

    (total,) = loop("features", (stop - first + size - 1) / size, add_features, constant([[0]], np.int32))
    score = windows.score * carry + total.flat().cast(np.float32) * scale + bias
    return windows._replace(score=score).kept(score >= threshold)


def run_layers(
    atlas: Atlas, weights: Weights, scaled: Scaled, first: Value, stop: Value, windows: Survivors
) -> Survivors:
    """The windows that pass the layers from `first` to before `stop`."""

    def turn(index: Value, *state: Value) -> Survivors:
        return _judge(atlas, weights, scaled, first + index, Survivors(*state))

    return Survivors(*loop("layers", stop - first, turn, *windows, proceed=lambda place, *_: place.size() > 0))
