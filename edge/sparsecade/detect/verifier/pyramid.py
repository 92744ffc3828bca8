"""An image and its halvings, in colour if both it and the networks are. Only what a crop reads is computed."""

from typing import NamedTuple

import numpy as np

from sparsecade.jit import inline
from sparsecade.jit.pixels import grey_row

MAX_STEP = 1.8  # pixels of its level between two of a crop's samples
START, WIDTH, HEIGHT, FIRST_ROW = range(4)  # the columns of `Pyramid.levels`


class Pyramid(NamedTuple):
    """`pixels` holds the levels one after another. `spans` has, for each of their rows, the columns that are filled.

    Where the channels agree, the first level is `source` itself.
    """

    source: np.ndarray  # the image, flat
    source_channels: int
    channels: int
    levels: np.ndarray
    pixels: np.ndarray
    spans: np.ndarray


def level_table(height: int, width: int, channels: int) -> np.ndarray:
    """A row for each level down to a side of one pixel, and a last one that gives the totals."""
    rows, start, first_row = [], 0, 0
    for level in range(min(height, width).bit_length() + 1):
        rows.append((start, width >> level, height >> level, first_row))
        start, first_row = start + (width >> level) * (height >> level) * channels, first_row + (height >> level)
    return np.array(rows, np.int64)


@inline
def level_for(step: float, levels: int) -> int:
    """The level to sample at this distance in the image's pixels."""
    level = 0
    while step > MAX_STEP * (1 << level) and level < levels - 1:
        level += 1
    return level


@inline
def _first_own(pyramid: Pyramid) -> int:
    return int(pyramid.channels == pyramid.source_channels)


@inline
def level_pixels(pyramid: Pyramid, level: int) -> tuple[np.ndarray, int]:
    """The memory that holds a level, and the place of its first pixel."""
    return pyramid.source if level < _first_own(pyramid) else pyramid.pixels, pyramid.levels[level, START]


@inline
def _halve_row(upper: np.ndarray, lower: np.ndarray, channels: int, target: np.ndarray) -> None:
    for x in range(len(target) // channels):
        for channel in range(channels):
            at = 2 * x * channels + channel
            total = np.uint16(upper[at] + upper[at + channels] + lower[at] + lower[at + channels] + 2)
            target[x * channels + channel] = total >> 2


@inline
def halve_row(upper: np.ndarray, lower: np.ndarray, channels: int, target: np.ndarray) -> None:
    """The rounded means of 2x2 pixels."""
    if channels == 1:  # the loop is vectorised only for a constant
        _halve_row(upper, lower, 1, target)
    else:
        _halve_row(upper, lower, 3, target)


@inline
def _fill_part(pyramid: Pyramid, level: int, y: int, left: int, right: int) -> None:
    channels, width = pyramid.channels, pyramid.levels[level, WIDTH]
    start = pyramid.levels[level, START] + y * width * channels
    target = pyramid.pixels[start + left * channels : start + right * channels]
    if level:
        pitch = pyramid.levels[level - 1, WIDTH] * channels
        finer, at = level_pixels(pyramid, level - 1)
        at += 2 * (y * pitch + left * channels)
        halve_row(finer[at:], finer[at + pitch :], channels, target)
    else:
        grey_row(pyramid.source[(y * width + left) * 3 :], target)


@inline
def _is_filled(pyramid: Pyramid, level: int, left: int, top: int, right: int, bottom: int) -> bool:
    spans, lacking = pyramid.spans[pyramid.levels[level, FIRST_ROW] :], 0
    for y in range(top, bottom):
        lacking += (spans[np.uint64(y), 0] > left) | (spans[np.uint64(y), 1] < right)
    return lacking == 0


@inline
def fill(pyramid: Pyramid, level: int, left: int, top: int, right: int, bottom: int) -> None:
    """Make a rectangle of a level ready. A row's span only grows, so that no pixel is computed twice."""
    if level < _first_own(pyramid) or _is_filled(pyramid, level, left, top, right, bottom):
        return
    left, right = left & -16, min((right + 15) & -16, pyramid.levels[level, WIDTH])
    for y in range(top, bottom):
        span = pyramid.spans[pyramid.levels[level, FIRST_ROW] + y]
        if span[0] <= left and right <= span[1]:
            continue
        low, high = (min(left, span[0]), max(right, span[1])) if span[1] else (left, right)
        for finer in range(_first_own(pyramid), level + 1):
            shift = level - finer
            for row in range(y << shift, (y + 1) << shift):
                done = pyramid.spans[pyramid.levels[finer, FIRST_ROW] + row]
                if done[1] == 0:
                    done[0] = done[1] = low << shift
                for start, stop in ((low << shift, np.int64(done[0])), (np.int64(done[1]), high << shift)):
                    if start < stop:
                        _fill_part(pyramid, finer, row, int(start), int(stop))
                done[0], done[1] = min(done[0], low << shift), max(done[1], high << shift)
