"""The image in grey, and its halvings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsecade.io.arrays import MAX_SIDE
from sparsecade_export.graph.builder import Value, concat, constant, in_blocks, loop, only_if, op

UNITS = 2 ** np.arange(MAX_SIDE.bit_length())  # for each level, the side of its pixels in the image's
ROWS_AT_ONCE = 512  # of the image that are held as floats
GREY_WEIGHTS = np.array([3735, 19235, 9798]) / 2**15  # OpenCV's for blue, green and red; exact in 32-bit floats


class Levels(NamedTuple):
    """Where the levels of a pyramid lie in one vector, down to a side of one pixel."""

    sides: Value  # (len(UNITS), 2): width and height
    starts: Value
    depth: Value  # the number of levels that have pixels


def levels_of(image: Value) -> Levels:
    """For an image whose first axes are its height and width."""
    sides = op("Shape", image, dtype=np.int64)[[1, 0]].cast(np.int32) / UNITS[:, None]
    areas = sides.along(1, 0) * sides.along(1, 1)
    return Levels(sides, areas.cumsum(0) - areas, (areas > 0).count())


def grey_of(planes: Value) -> Value:
    """From the bytes of blue, green and red, (3, height, width)."""

    def convert(rows: slice) -> Value:
        strip = planes[:, rows]
        blue, green, red = (strip[channel].cast(np.float32) * weight for channel, weight in enumerate(GREY_WEIGHTS))
        return (blue + green + red + 0.5).cast(np.uint8)

    return in_blocks("grey", planes.size(1), ROWS_AT_ONCE, convert, planes[:, :0][0])


def _halvings(plane: Value, depth: Value, stored: Callable[[Value], Value], dtype: type) -> Value:
    """The levels after the first, in one vector."""
    nothing = constant([], dtype)

    def halve(level: Value) -> Value:
        return stored(op("AveragePool", level.cast(np.float32), kernel_shape=[2, 2], strides=[2, 2]))

    def add_level(_: Value, level: Value, earlier: Value) -> list[Value]:
        return [half := halve(level), concat(earlier, half.flat())]

    def halve_strip(rows: slice) -> Value:
        return halve(plane[rows].unsqueeze(0, 1)).flat()

    def all_levels() -> Value:
        height = plane.size() / 2
        half = in_blocks("first halving", height * 2, ROWS_AT_ONCE, halve_strip, nothing)
        return concat(half, loop("halvings", depth - 2, add_level, half.reshape(1, 1, height, -1), nothing)[1])

    return only_if("pyramid", depth > 1, all_levels, nothing)


def exact_halvings(grey: Value, depth: Value) -> Value:
    """The means of the blocks of each octave but the first. They are exact in every octave that a window can use."""
    return _halvings(grey, depth, lambda means: means, np.float32)


def rounded_pyramid(plane: Value, depth: Value) -> Value:
    """Bytes, each level the rounded means of the one before."""
    return concat(plane.flat(), _halvings(plane, depth, lambda means: (means + 0.5).cast(np.uint8), np.uint8))
