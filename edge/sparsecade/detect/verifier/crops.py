"""A box with its surroundings, squeezed to a square and normalised, as a network takes it."""

from typing import Any

import numpy as np

from sparsecade.detect.verifier.pyramid import HEIGHT, WIDTH, Pyramid, fill, level_for, level_pixels
from sparsecade.jit import inline
from sparsecade.jit.byte_lanes import NO_BYTE, WINDOW, pick_bytes, store_bytes
from sparsecade.jit.lanes import LANES, QUAD, clamp, load, shift_right, spread, to_float, to_int, total
from sparsecade.model.verifier import INPUT_ZERO, LEVELS_PER_UNIT, MAX_LEVEL

VARIANCE_FLOOR = 36.0  # added to a crop's variance, so that a flat crop stays flat
SUBPIXELS = 16  # samples lie on a grid this much finer than the pixels, so that they are sums of whole numbers
_HALF = SUBPIXELS**2 // 2
# The rows of a crop's table. For each sample across: the bytes to its left and right, its share of each, the start of
# the window that its quad reads, and its picks from that. For each row: those above and below, and the lower's share.
_LEFT, _RIGHT, _SHARES, _STARTS, _PICKS, _UPPER, _LOWER, _DOWN = range(TABLE_ROWS := 8)


@inline
def normalise(crop: np.ndarray, count: int) -> None:
    """Turn `count` samples into levels: less their mean, and divided by their deviation. LANES more are overwritten."""
    store_bytes(crop, count, spread(0))
    sums = squares = spread(0)
    for at in range(0, count, LANES):
        samples = load(crop, at, None)
        sums, squares = sums + samples, squares + samples * samples
    mean = total(sums) / count
    gain = LEVELS_PER_UNIT / np.sqrt(total(squares) / count - mean * mean + VARIANCE_FLOOR)
    for at in range(0, count, LANES):
        levels = to_float(load(crop, at, None)) * spread(gain) + spread(INPUT_ZERO + 0.5 - mean * gain)
        store_bytes(crop, at, to_int(clamp(levels, spread(0.0), spread(float(MAX_LEVEL)))))


@inline
def _place(centre: float, step: float, index: int, side: int, length: int) -> tuple[Any, Any, Any]:
    """The pixels before and after a sample, and the second's share. Beyond the image, its edge is repeated."""
    position = min(max(centre + (index + 0.5 - side / 2) * step - 0.5, 0.0), length - 1.0)
    subpixel = np.uint32(np.int32(position * SUBPIXELS + 0.5))
    before, share = np.int32(subpixel // np.uint32(SUBPIXELS)), np.int32(subpixel % np.uint32(SUBPIXELS))
    return before, before + (share > 0), share


@inline
def _plan_windows(table: np.ndarray, count: int) -> int:
    """Fill in the picks. Return the last byte of a row that the windows read, or -1 if a quad needs a wider one."""
    lefts, rights, picks, reach = table[_LEFT], table[_RIGHT], table[_PICKS], 0
    for at in range(count, count + -count % LANES):
        lefts[at], rights[at] = lefts[count - 1], rights[count - 1]
    for quad in range(np.uint64(0), np.uint64(count + -count % LANES), np.uint64(QUAD)):
        start = min(lefts[quad], lefts[quad + 1], lefts[quad + 2], lefts[quad + 3])
        for at in range(quad, quad + np.uint64(QUAD)):
            picks[at] = lefts[at] - start | NO_BYTE << 8 | rights[at] - start << 16 | NO_BYTE << 24
            reach |= rights[at] - start
        table[_STARTS, quad] = start
    return lefts[count - 1] + WINDOW - 1 if reach < WINDOW else -1


@inline
def _sample_by_windows(pixels: np.ndarray, table: np.ndarray, side: int, count: int, crop: np.ndarray) -> None:
    """A lane holds the left and the right value in its halves, so that one product blends both, and another adds them.

    The last strip comes first: its spare lanes fall on the start of the next row.
    """
    for strip in range((count - 1) // LANES * LANES, -1, -LANES):
        at = table[_STARTS, np.uint64(strip) :]
        windows = (np.intp(at[0]), np.intp(at[QUAD]), np.intp(at[2 * QUAD]), np.intp(at[3 * QUAD]))
        picks, shares = load(table[_PICKS], strip, None), load(table[_SHARES], strip, None)
        for y in range(side):
            upper = pick_bytes(pixels, table[_UPPER, y], windows, picks)
            lower = pick_bytes(pixels, table[_LOWER, y], windows, picks)
            pairs = upper * spread(SUBPIXELS) + (lower - upper) * spread(table[_DOWN, y])
            store_bytes(crop, y * count + strip, shift_right(pairs * shares + spread(_HALF << 16), 24))


@inline
def _sample_singly(pixels: np.ndarray, table: np.ndarray, side: int, count: int, crop: np.ndarray) -> None:
    """For a very wide box, and at the end of the image's memory."""
    for y in range(side):
        upper, lower, down = table[_UPPER, y], table[_LOWER, y], table[_DOWN, y]
        for x in range(count):
            left, right, across = table[_LEFT, x], table[_RIGHT, x], table[_SHARES, x] & 0xFFFF
            first = pixels[upper + left] * (SUBPIXELS - down) + pixels[lower + left] * down
            second = pixels[upper + right] * (SUBPIXELS - down) + pixels[lower + right] * down
            crop[y * count + x] = first * (SUBPIXELS - across) + second * across + _HALF >> 8


@inline
def cut(
    pyramid: Pyramid, box: np.ndarray, context: float, side: int, channels: int, table: np.ndarray, crop: np.ndarray
) -> None:
    """Sample around a box, given by its centre and size, bilinearly into the start of `crop`.

    Up to LANES further bytes are overwritten. `table` is working memory: TABLE_ROWS rows of `3 * side + LANES`.
    """
    across, down, stored = box[2] * context / side, box[3] * context / side, pyramid.channels
    level = level_for(np.sqrt(across * down), len(pyramid.levels) - 1)
    unit, width, height = 1 / (1 << level), pyramid.levels[level, WIDTH], pyramid.levels[level, HEIGHT]
    x, y, across, down = box[0] * unit, box[1] * unit, across * unit, down * unit
    left, right = _place(x, across, 0, side, width)[0], _place(x, across, side - 1, side, width)[1]
    top, bottom = _place(y, down, 0, side, height)[0], _place(y, down, side - 1, side, height)[1]
    fill(pyramid, level, left, top, right + 1, bottom + 1)

    for index in range(side):
        upper, lower, table[_DOWN, index] = _place(y, down, index, side, height)
        table[_UPPER, index], table[_LOWER, index] = upper * width * stored, lower * width * stored
    for index in range(side):
        before, after, share = _place(x, across, index, side, width)
        for channel in range(channels):
            at, offset = np.uint64(index * channels + channel), min(channel, stored - 1)
            table[_LEFT, at], table[_RIGHT, at] = before * stored + offset, after * stored + offset
            table[_SHARES, at] = SUBPIXELS - share << 16 | share
    pixels, start = level_pixels(pyramid, level)
    pixels, count = pixels[start:], side * channels
    if 0 <= _plan_windows(table, count) < len(pixels) - table[_LOWER, side - 1]:
        _sample_by_windows(pixels, table, side, count, crop)
    else:
        _sample_singly(pixels, table, side, count, crop)
    normalise(crop, side * count)
