"""A box with its surroundings, squeezed to a square and normalised, as a network takes it."""

import numpy as np

from sparsecade.detect.verifier.pyramid import HEIGHT, START, WIDTH, Pyramid, fill, level_for
from sparsecade.jit import inline
from sparsecade.jit.lanes import LANES, load, spread, store, total

VARIANCE_FLOOR = 36.0  # added to a crop's variance, so that a flat crop stays flat


@inline
def normalise(crop: np.ndarray) -> None:
    """Take the mean of all channels off a flat crop, and divide by their deviation."""
    whole, middle = len(crop) // LANES * LANES, crop[len(crop) // 2]
    sums = squares = spread(0.0)
    for at in range(0, whole, LANES):
        values = load(crop, at, None) - spread(middle)  # which keeps the squares small
        sums, squares = sums + values, squares + values * values
    mean, square = total(sums), total(squares)
    for at in range(whole, len(crop)):
        mean, square = mean + (crop[at] - middle), square + (crop[at] - middle) ** 2
    mean, square = mean / len(crop), square / len(crop)
    gain, shift = np.float32(1 / np.sqrt(square - mean * mean + VARIANCE_FLOOR)), np.float32(mean + middle)
    for at in range(len(crop)):
        crop[at] = (crop[at] - shift) * gain


@inline
def _place(centre: float, step: float, index: int, side: int, length: int) -> tuple[int, np.float32]:
    """The pixel before a sample, and the share of the next. Beyond the image, its edge is repeated."""
    position = min(max(centre + (index + 0.5 - side / 2) * step - 0.5, 0.0), length - 1.0)
    return int(position), np.float32(position - int(position))


@inline
def _spread_colour(line: np.ndarray, taps: np.ndarray, shares: np.ndarray, side: int, row: np.ndarray) -> None:
    """Four pixels at once, each with a spare lane that the next pixel overwrites."""
    for x in range(0, side, 4):
        at = taps[np.uint64(x) :]
        places = (np.intp(at[0]), np.intp(at[1]), np.intp(at[2]), np.intp(at[3]))
        before = load(line, 0, places)
        store(row, 3 * x, (0, 3, 6, 9), before + (load(line, 3, places) - before) * load(shares, 4 * x, None))


@inline
def _spread_grey(line: np.ndarray, taps: np.ndarray, shares: np.ndarray, side: int, row: np.ndarray) -> None:
    for x in range(side):
        before = line[taps[x]]
        row[x] = before + (line[taps[x] + np.uint32(1)] - before) * shares[4 * x]


@inline
def cut(
    pyramid: Pyramid,
    box: np.ndarray,
    context: float,
    side: int,
    taps: np.ndarray,
    shares: np.ndarray,
    line: np.ndarray,
    crop: np.ndarray,
) -> None:
    """Sample around a box, given by its centre and size, bilinearly into the start of `crop`.

    Up to LANES further numbers of `crop` are overwritten. `taps`, `shares` and `line` are working memory.
    """
    across, down, channels = box[2] * context / side, box[3] * context / side, pyramid.channels
    level = level_for(np.sqrt(across * down), len(pyramid.levels) - 1)
    unit, width, height = 1 / (1 << level), pyramid.levels[level, WIDTH], pyramid.levels[level, HEIGHT]
    x, y, across, down = box[0] * unit, box[1] * unit, across * unit, down * unit
    left, right = _place(x, across, 0, side, width)[0], min(_place(x, across, side - 1, side, width)[0] + 2, width)
    top, bottom = _place(y, down, 0, side, height)[0], min(_place(y, down, side - 1, side, height)[0] + 2, height)
    fill(pyramid, level, left, top, right, bottom)

    for index in range(side + 3):
        column, share = _place(x, across, min(index, side - 1), side, width)
        taps[index] = (column - left) * channels
        for lane in range(4):
            shares[4 * index + lane] = share
    count, pitch = (right - left) * channels, width * channels
    for index in range(side):
        row, share = _place(y, down, index, side, height)
        upper = pyramid.pixels[np.uint64(pyramid.levels[level, START] + row * pitch + left * channels) :]
        lower = upper[np.uint64(pitch if row + 1 < height else 0) :]
        for at in range(0, count, LANES):  # reads a little past the span, into pixels that no tap gives weight to
            above = load(upper, at, None)
            store(line, at, None, above + (load(lower, at, None) - above) * spread(share))
        if channels == 1:
            _spread_grey(line, taps, shares, side, crop[np.uint64(index * side) :])
        else:
            _spread_colour(line, taps, shares, side, crop[np.uint64(index * side * 3) :])
    normalise(crop[: side * side * channels])
