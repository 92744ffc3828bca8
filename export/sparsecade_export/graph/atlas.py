"""The integral images of every octave, one below another with one row length.

A tap is then the same offset in every octave, and a layer judges the windows of all octaves at once.
"""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.cascade.grid import CELL, FIRST_CELL, STEPS
from sparsecade_export.graph.builder import Value, arange, concat, constant, loop, op, stack_columns, vector

OVERHANG = -FIRST_CELL * CELL  # lattice points by which a window may leave the image


class Atlas(NamedTuple):
    """Sums wrap round at 32 bits, which leaves the sum over any window right. A window's place indexes its corner."""

    sums: Value  # flat
    squares: Value
    pitch: Value
    bands: Value  # for each CELL rows: their first y, the octave's width and height, its unit and its first scale
    shrink: Value  # for each CELL rows: 1 / unit ** 2


def _halve(blocks: Value) -> Value:
    pairs = blocks[:-1:2] + blocks[1::2]
    return pairs[:, :-1:2] + pairs[:, 1::2]


def _integral(values: Value, rows: Value, pitch: Value) -> Value:
    """With the edge repeated, and a leading row and column whose values cancel in every rectangle."""
    lead = OVERHANG + 1
    padded = op("Pad", values, vector(lead, lead, rows - values.size(0) - lead, OVERHANG), mode="edge")
    integral = padded.cumsum(0).cumsum(1)
    return op("Pad", integral, vector(0, 0, 0, pitch - integral.size(1).cast(np.int32))).flat()


def build_atlas(image: Value, window: tuple[int, int], scales: range) -> Atlas:
    """The octaves of `scales` in which a window fits."""
    first, last = scales[0] // STEPS, scales[-1] // STEPS
    blocks = image.cast(np.int32)
    for _ in range(first):
        blocks = _halve(blocks)
    pitch = blocks.size(1).cast(np.int32) + (2 * OVERHANG + 1)

    def add_octave(turn: Value, blocks: Value, unit: Value, sums: Value, squares: Value, bands: Value) -> list[Value]:
        height, width = blocks.size(0), blocks.size(1)
        count = (height + (2 * OVERHANG + CELL)) / CELL
        means = blocks.cast(np.float32) / (unit * unit).cast(np.float32)
        own = stack_columns(arange(count) * CELL - OVERHANG, width, height, unit, (turn + first) * STEPS)
        return [
            _halve(blocks),
            unit * 2,
            concat(sums, _integral(blocks, count * CELL, pitch)),
            concat(squares, _integral((means * means).cast(np.int32), count * CELL, pitch)),
            concat(bands, own.cast(np.int32)),
        ]

    def window_fits(blocks: Value, *_: Value) -> Value:
        return (blocks.size(1) >= window[0]) & (blocks.size(0) >= window[1])

    nothing, no_bands = constant([], np.int32), constant(np.empty((0, 5)), np.int32)
    start = blocks, constant(2**first, np.int64), nothing, nothing, no_bands
    *_, sums, squares, bands = loop("octaves", last - first + 1, add_octave, *start, proceed=window_fits)
    unit = bands.along(1, 3).cast(np.float32)
    return Atlas(sums, squares, pitch, bands, op("Reciprocal", unit * unit))
