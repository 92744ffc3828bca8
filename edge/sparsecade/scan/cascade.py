"""Sixteen windows through a cascade's layers at once: a row of anchors, or the 4x4 windows of one cell.

`pitch` tells the two apart, as it does for `load`.
"""

from typing import Any

import numpy as np

from sparsecade.jit import inline
from sparsecade.scan.grid import FLAT_VARIANCE, VARIANCE_FLOOR
from sparsecade.scan.lanes import Lanes, at_least, clamp, load, look_up, spread, square_root, to_float, to_int
from sparsecade.scan.program import Program


@inline
def window_sum(integral: np.ndarray, at: int, pitch: int | None, corners: np.ndarray) -> Lanes:
    """The sum over each whole window."""
    upper = load(integral, at + corners[0], pitch) - load(integral, at + corners[1], pitch)
    return upper - load(integral, at + corners[2], pitch) + load(integral, at + corners[3], pitch)


@inline
def normalise(sums: Lanes, squares: Lanes, points: int, octave: int) -> tuple[Lanes, int]:
    """The factor that divides by each window's deviation and the block's area, and the bits of those not flat."""
    per_point, per_pixel = spread(1 / points), spread(1 / (1 << 2 * octave))
    mean = to_float(sums) * per_pixel * per_point
    variance = to_float(squares) * per_point - mean * mean
    deviation = square_root(clamp(variance, spread(VARIANCE_FLOOR), spread(1e9)))
    return per_pixel / deviation, at_least(variance, spread(FLAT_VARIANCE))


@inline
def _two_cells(integral: np.ndarray, at: int, pitch: int | None, taps: np.ndarray) -> Lanes:
    first = load(integral, at + taps[0], pitch) - load(integral, at + taps[3], pitch)
    middle = load(integral, at + taps[1], pitch) - load(integral, at + taps[4], pitch)
    last = load(integral, at + taps[2], pitch) - load(integral, at + taps[5], pitch)
    return first + last - (middle + middle)


@inline
def _three_cells(integral: np.ndarray, at: int, pitch: int | None, taps: np.ndarray) -> Lanes:
    first = load(integral, at + taps[0], pitch) - load(integral, at + taps[4], pitch)
    second = load(integral, at + taps[1], pitch) - load(integral, at + taps[5], pitch)
    third = load(integral, at + taps[2], pitch) - load(integral, at + taps[6], pitch)
    last = load(integral, at + taps[3], pitch) - load(integral, at + taps[7], pitch)
    inner = third - second
    return first - last + inner + (inner + inner)


@inline
def _four_cells(integral: np.ndarray, at: int, pitch: int | None, taps: np.ndarray) -> Lanes:
    corners = load(integral, at + taps[0], pitch) + load(integral, at + taps[2], pitch)
    corners = corners + load(integral, at + taps[6], pitch) + load(integral, at + taps[8], pitch)
    edges = load(integral, at + taps[1], pitch) + load(integral, at + taps[3], pitch)
    edges = edges + load(integral, at + taps[5], pitch) + load(integral, at + taps[7], pitch)
    centre = load(integral, at + taps[4], pitch)
    inner = centre + centre - edges
    return corners + inner + inner


@inline
def _term(value: Lanes, inverse: Lanes, feature: Any, layer: Any) -> Lanes:
    scaled = to_float(value) * inverse * spread(feature.gain) + spread(feature.offset)
    level = to_int(clamp(scaled, spread(layer.low), spread(layer.high)))
    return look_up(feature.table, level) if layer.table else level


@inline
def run_layers(
    program: Program,
    span: tuple[int, int],
    integral: np.ndarray,
    at: int,
    pitch: int | None,
    inverse: Lanes,
    score: Lanes,
    alive: int,
) -> tuple[Lanes, int]:
    """The scores after the layers in `span`, and the bits of the windows that passed them all."""
    for index in range(np.uint32(span[0]), np.uint32(span[1])):
        if alive == 0:
            break
        layer = program.layers[index]
        total = spread(-layer.zero)
        for i in range(np.uint32(layer.bounds[0]), np.uint32(layer.bounds[1])):
            feature = program.features[i]
            total = total + _term(_two_cells(integral, at, pitch, feature.taps), inverse, feature, layer)
        for i in range(np.uint32(layer.bounds[1]), np.uint32(layer.bounds[2])):
            feature = program.features[i]
            total = total + _term(_three_cells(integral, at, pitch, feature.taps), inverse, feature, layer)
        for i in range(np.uint32(layer.bounds[2]), np.uint32(layer.bounds[3])):
            feature = program.features[i]
            total = total + _term(_four_cells(integral, at, pitch, feature.taps), inverse, feature, layer)
        score = score * spread(layer.carry) + to_float(total) * spread(layer.scale) + spread(layer.bias)
        alive &= at_least(score, spread(layer.threshold))
    return score, alive
