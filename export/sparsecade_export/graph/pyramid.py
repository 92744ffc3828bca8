"""The image in grey, and its halvings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsecade.io.arrays import MAX_SIDE
from sparsecade_export.graph.builder import Value, concat, constant, loop, op

UNITS = 2 ** np.arange(MAX_SIDE.bit_length())  # for each level, the side of its pixels in the image's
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
    """From the bytes of blue, green and red, (3, height, width), to whole floats."""
    grey = planes[0].cast(np.float32) * GREY_WEIGHTS[0] + 0.5
    for channel in (1, 2):
        grey = grey + planes[channel].cast(np.float32) * GREY_WEIGHTS[channel]
    return op("Floor", grey)


def _halvings(plane: Value, depth: Value, stored: Callable[[Value], Value]) -> Value:
    def halve(_: Value, level: Value, earlier: Value) -> list[Value]:
        level = stored(op("AveragePool", level.cast(np.float32), kernel_shape=[2, 2], strides=[2, 2]))
        return [level, concat(earlier, level.flat())]

    _, smaller = loop("halvings", depth - 1, halve, plane.unsqueeze(0, 1), constant([], plane.dtype))
    return concat(plane.flat(), smaller)


def exact_pyramid(grey: Value, depth: Value) -> Value:
    """The means of each octave's blocks. They are exact in every octave that a window can use."""
    return _halvings(grey.cast(np.float32), depth, lambda means: means)


def rounded_pyramid(plane: Value, depth: Value) -> Value:
    """Bytes, each level the rounded means of the one before."""
    return _halvings(plane, depth, lambda means: (means + 0.5).cast(np.uint8))
