"""Windows through a cascade's layers, sixteen at a time.

They wait in a queue by quads: four windows whose taps lie side by side. Each layer goes through the whole queue and
packs what is left, so no branch depends on a window's fate.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsecade.detect.cascade.grid import FLAT_VARIANCE, VARIANCE_FLOOR
from sparsecade.detect.cascade.program import Program
from sparsecade.jit import inline
from sparsecade.jit.byte_lanes import look_up
from sparsecade.jit.lanes import (
    QUAD,
    Lanes,
    at_least,
    clamp,
    load,
    only,
    spread,
    square_root,
    store,
    to_float,
    to_int,
)

Quads = tuple[Any, ...] | None  # as `load` takes them


class Queue(NamedTuple):
    """For each quad its place in the integral image; for each window its normalising factor, and its score or NaN."""

    places: np.ndarray
    inverses: np.ndarray
    scores: np.ndarray


@inline
def window_sum(integral: np.ndarray, at: int, quads: Quads, corners: np.ndarray) -> Lanes:
    """The sum over each whole window."""
    upper = load(integral, at + corners[0], quads) - load(integral, at + corners[1], quads)
    return upper - load(integral, at + corners[2], quads) + load(integral, at + corners[3], quads)


@inline
def normalise(sums: Lanes, squares: Lanes, points: int, octave: int) -> tuple[Lanes, int]:
    """The factor that divides by each window's deviation and the block's area, and the bits of those not flat."""
    per_point, per_pixel = spread(1 / points), spread(1 / (1 << 2 * octave))
    mean = to_float(sums) * per_pixel * per_point
    variance = to_float(squares) * per_point - mean * mean
    deviation = square_root(clamp(variance, spread(VARIANCE_FLOOR), spread(1e9)))
    return per_pixel / deviation, at_least(variance, spread(FLAT_VARIANCE))


@inline
def _two_cells(integral: np.ndarray, quads: Quads, taps: np.ndarray) -> Lanes:
    first = load(integral, taps[0], quads) - load(integral, taps[3], quads)
    middle = load(integral, taps[1], quads) - load(integral, taps[4], quads)
    last = load(integral, taps[2], quads) - load(integral, taps[5], quads)
    return first + last - (middle + middle)


@inline
def _three_cells(integral: np.ndarray, quads: Quads, taps: np.ndarray) -> Lanes:
    first = load(integral, taps[0], quads) - load(integral, taps[4], quads)
    second = load(integral, taps[1], quads) - load(integral, taps[5], quads)
    third = load(integral, taps[2], quads) - load(integral, taps[6], quads)
    last = load(integral, taps[3], quads) - load(integral, taps[7], quads)
    inner = third - second
    return first - last + inner + (inner + inner)


@inline
def _four_cells(integral: np.ndarray, quads: Quads, taps: np.ndarray) -> Lanes:
    corners = load(integral, taps[0], quads) + load(integral, taps[2], quads)
    corners = corners + load(integral, taps[6], quads) + load(integral, taps[8], quads)
    edges = load(integral, taps[1], quads) + load(integral, taps[3], quads)
    edges = edges + load(integral, taps[5], quads) + load(integral, taps[7], quads)
    centre = load(integral, taps[4], quads)
    inner = centre + centre - edges
    return corners + inner + inner


@inline
def _term(value: Lanes, inverse: Lanes, feature: Any, layer: Any) -> Lanes:
    scaled = to_float(value) * inverse * spread(feature.gain) + spread(feature.offset)
    level = to_int(clamp(scaled, spread(layer.low), spread(layer.high)))
    return look_up(feature.table, level) if layer.table else level


@inline
def layer_score(
    program: Program, layer: Any, integral: np.ndarray, quads: Quads, inverse: Lanes, score: Lanes
) -> Lanes:
    total = spread(-layer.zero)
    for i in range(np.uint32(layer.bounds[0]), np.uint32(layer.bounds[1])):
        feature = program.features[i]
        total = total + _term(_two_cells(integral, quads, feature.taps), inverse, feature, layer)
    for i in range(np.uint32(layer.bounds[1]), np.uint32(layer.bounds[2])):
        feature = program.features[i]
        total = total + _term(_three_cells(integral, quads, feature.taps), inverse, feature, layer)
    for i in range(np.uint32(layer.bounds[2]), np.uint32(layer.bounds[3])):
        feature = program.features[i]
        total = total + _term(_four_cells(integral, quads, feature.taps), inverse, feature, layer)
    return score * spread(layer.carry) + to_float(total) * spread(layer.scale) + spread(layer.bias)


@inline
def enqueue(queue: Queue, count: int, places: tuple, inverse: Lanes, score: Lanes, alive: int) -> int:
    """Append the quads that have a window alive to the `count` there are. Return the new count."""
    second = count + (alive & 0x000F != 0)
    third = second + (alive & 0x00F0 != 0)
    fourth = third + (alive & 0x0F00 != 0)
    slots = (count, second, third, fourth)
    for n in range(4):
        queue.places[np.uint64(slots[n])] = places[n]
    quads = (count * QUAD, second * QUAD, third * QUAD, fourth * QUAD)
    store(queue.inverses, 0, quads, inverse)
    store(queue.scores, 0, quads, only(score, alive))
    return fourth + (alive & 0xF000 != 0)


@inline
def run_layers(program: Program, span: tuple[int, int], integral: np.ndarray, queue: Queue, count: int) -> int:
    """Leave the quads in the queue that have a window which passes the layers in `span`, and return their number."""
    for index in range(span[0], span[1]):
        layer = program.layers[np.uint32(index)]
        store(queue.scores, count * QUAD, None, spread(np.nan))
        for spare in range(count, count + 3):
            queue.places[np.uint64(spare)] = 0
        waiting, count = count, 0
        for first in range(0, waiting, 4):
            at = queue.places[np.uint64(first) :]
            places = (np.intp(at[0]), np.intp(at[1]), np.intp(at[2]), np.intp(at[3]))
            inverse, score = load(queue.inverses, first * QUAD, None), load(queue.scores, first * QUAD, None)
            score = layer_score(program, layer, integral, places, inverse, score)
            count = enqueue(queue, count, places, inverse, score, at_least(score, spread(layer.threshold)))
    return count
