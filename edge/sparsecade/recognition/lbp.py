"""Histograms of uniform local binary patterns (LBP) over rectangles of an aligned face.

An array of groups has one row each: radius, x, y, width, height. A group's BINS values are selected together.
"""

import numpy as np

from sparsecade.jit import kernel

BINS = 59
MAX_RADIUS = 4


def _bin_of_pattern() -> np.ndarray:
    """Each of the 58 patterns with at most two changes around the circle has a bin, and the rest share the last."""
    uniform = np.array([(code ^ (code >> 1 | (code & 1) << 7)).bit_count() <= 2 for code in range(256)])
    return np.where(uniform, uniform.cumsum() - 1, BINS - 1).astype(np.uint8)


_BIN = _bin_of_pattern()


def histograms(face: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The square roots of each group's shares, as (groups * BINS,). The face's edge is repeated."""
    rows, columns = face.shape
    padded = np.empty((rows + 2 * MAX_RADIUS, columns + 2 * MAX_RADIUS), np.uint8)
    patterns = np.zeros((MAX_RADIUS, *padded.shape), np.uint8)
    out = np.zeros((len(groups), BINS), np.float32)
    _pad(face, padded)
    _patterns(padded.reshape(-1), padded.shape[1], patterns.reshape(MAX_RADIUS, -1))
    _count(patterns, groups, _BIN, out)
    return np.sqrt(out, out=out).reshape(-1)


@kernel
def _pad(face: np.ndarray, padded: np.ndarray) -> None:
    for row in range(padded.shape[0]):
        source = face[min(max(row - MAX_RADIUS, 0), face.shape[0] - 1)]
        for column in range(padded.shape[1]):
            padded[row, column] = source[min(max(column - MAX_RADIUS, 0), face.shape[1] - 1)]


@kernel
def _patterns(pixels: np.ndarray, stride: int, patterns: np.ndarray) -> None:
    """One bit for each of 8 neighbours that is brighter. The image is one long row, so that the loop vectorises."""
    first = MAX_RADIUS * (stride + 1)
    centres = pixels[first:]
    for radius in range(1, MAX_RADIUS + 1):
        codes = patterns[radius - 1]
        for bit in range(8):
            angle = bit * np.pi / 4
            dx, dy = int(np.floor(radius * np.cos(angle) + 0.5)), int(np.floor(radius * np.sin(angle) + 0.5))
            neighbours, mask = pixels[first + dy * stride + dx :], np.uint8(1 << bit)
            for at in range(len(pixels) - 2 * first):
                codes[at] |= mask if neighbours[at] > centres[at] else np.uint8(0)


@kernel
def _count(patterns: np.ndarray, groups: np.ndarray, bin_of: np.ndarray, out: np.ndarray) -> None:
    for group in range(len(groups)):
        radius, x, y, width, height = groups[group]
        share = np.float32(1 / (width * height))
        for row in range(y, y + height):
            for column in range(x, x + width):
                out[group, bin_of[patterns[radius - 1, np.uint32(row), np.uint32(column)]]] += share
