"""Integral images of several octaves, one below another with one row length.

A tap is then the same offset in every octave, and a layer judges the windows of all of them at once. A large image
is cut into strips, which fill one atlas after another.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsecade.detect.cascade.grid import CELL, FIRST_CELL, STEPS
from sparsecade_export.graph.builder import Value, arange, concat, constant, op, repeat, stack_columns, vector, where
from sparsecade_export.graph.pyramid import UNITS, Levels

OVERHANG = -FIRST_CELL * CELL  # lattice points by which a window may leave the image
STRIP_POINTS = 2**20  # an atlas is full with this many, which bounds its memory
MIN_STRIP_BANDS = 32


class Atlas(NamedTuple):
    """Sums wrap round at 32 bits, which leaves the sum over any window right. A window's place indexes its corner.

    A band is CELL rows. The last bands of a strip only complete the windows above them.
    """

    sums: Value  # flat
    squares: Value
    pitch: Value
    bands: Value  # their first y, the octave's width, height, unit and first scale, and the y of the next strip
    shrink: Value  # for each band: 1 / unit ** 2


class Octaves(NamedTuple):
    """What is to be scanned."""

    grey: Value  # the first octave, flat
    means: Value  # the others, from `exact_halvings`
    levels: Levels
    first: Value
    stop: Value
    tallest: int  # the height of the tallest window, in lattice points


def _integral(values: Value, pitch: Value) -> Value:
    integral = values.cast(np.int32).cumsum(0).cumsum(1)
    return op("Pad", integral, vector(0, 0, 0, pitch - integral.size(1).cast(np.int32))).flat()


def _strip(octaves: Octaves, octave: Value, top: Value, count: Value) -> Value:
    """`count` rows with the edge repeated, and a leading row and column whose values cancel in every rectangle."""
    (width, height), start = octaves.levels.sides[octave].columns(2), octaves.levels.starts[octave]
    first, stop = (top - 1).at_least(0), (top - 1 + count).at_most(height)
    low, high, area = start + first * width, start + stop * width, octaves.levels.starts[1]
    pixels, means = octaves.grey[low:high], octaves.means[(low - area).at_least(0) : (high - area).at_least(0)]
    rows = concat(pixels.cast(np.float32), means).reshape(-1, width)  # one of the two is empty
    return op("Pad", rows, vector(first - top + 1, OVERHANG + 1, top - 1 + count - stop, OVERHANG), mode="edge")


def scan_atlases(octaves: Octaves, scan: Callable[[Atlas, Value], Value], hits: Value) -> Value:
    """The result of `hits = scan(atlas, hits)` for each atlas."""
    spare = -(-octaves.tallest // CELL)

    def scan_next(octave: Value, top: Value, hits: Value) -> list[Value]:
        pitch = octaves.levels.sides[octave][0] + (2 * OVERHANG + 1)
        most = (constant(STRIP_POINTS // CELL, np.int32) / pitch).at_least(MIN_STRIP_BANDS)

        def add_strip(octave: Value, top: Value, sums: Value, squares: Value, bands: Value) -> list[Value]:
            (width, height), unit = octaves.levels.sides[octave].columns(2), constant(UNITS, np.int32)[octave]
            remaining = (height - top + (OVERHANG + CELL)) / CELL
            last, count = remaining <= most + spare, remaining.at_most(most + spare)
            means, stop = _strip(octaves, octave, top, count * CELL), top + where(last, count, most) * CELL
            return [
                octave + last.cast(np.int32),
                where(last, constant(-OVERHANG, np.int32), stop),
                concat(sums, _integral(means * (unit * unit).cast(np.float32), pitch)),
                concat(squares, _integral(means * means, pitch)),
                concat(bands, stack_columns(arange(count) * CELL + top, width, height, unit, octave * STEPS, stop)),
            ]

        def has_room(octave: Value, _: Value, sums: Value, *rest: Value) -> Value:
            return (octave < octaves.stop) & (sums.size() < STRIP_POINTS)

        empty = constant([], np.int32), constant([], np.int32), constant(np.empty((0, 6)), np.int32)
        octave, top, sums, squares, bands = repeat("strips", has_room, add_strip, octave, top, *empty)
        unit = bands.along(1, 3).cast(np.float32)
        return [octave, top, scan(Atlas(sums, squares, pitch, bands, op("Reciprocal", unit * unit)), hits)]

    start = octaves.first, constant(-OVERHANG, np.int32), hits
    return repeat("atlases", lambda octave, *_: octave < octaves.stop, scan_next, *start)[2]
