"""Histograms of uniform local binary patterns (LBP) over rectangles of an aligned face.

An array of groups has one row each: radius, x, y, width, height. A group's BINS values are selected together.
"""

import cv2
import numpy as np

from sparsecade.jit import kernel
from sparsecade.recognition.illumination import normalise

BINS = 59
MAX_RADIUS = 4


def _bins_of_patterns() -> np.ndarray:
    """Each of the 58 patterns with at most two changes around the circle has a bin, and the rest share the last.

    The second row has the bin of each pattern's mirror image.
    """
    uniform = np.array([(code ^ (code >> 1 | (code & 1) << 7)).bit_count() <= 2 for code in range(256)])
    bins = np.where(uniform, uniform.cumsum() - 1, BINS - 1).astype(np.uint8)
    mirrored = [sum((code >> bit & 1) << (4 - bit) % 8 for bit in range(8)) for code in range(256)]
    return np.array([bins, bins[mirrored]])


_BINS = _bins_of_patterns()


def histograms(face: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The square roots of each group's shares, as (groups * BINS,). The face's edge is repeated."""
    out = np.zeros((1, len(groups), BINS), np.float32)
    for radius in set(groups[:, 0].tolist()):
        codes, contrasts = _patterns(face.astype(np.float32), radius)
        _count(codes, np.ones_like(contrasts), radius, groups, _BINS, out)
    return np.sqrt(out).reshape(-1)


def paired_histograms(face: np.ndarray, groups: np.ndarray, band: tuple[float, float]) -> np.ndarray:
    """The same in normalised light, for the face and for its mirror image: (2, groups * BINS).

    A pixel's vote is its pattern's contrast against the face's mean, so the patterns that noise makes count little.
    """
    out = np.zeros((2, len(groups), BINS), np.float32)
    for radius in set(groups[:, 0].tolist()):
        codes, contrasts = _patterns(normalise(face, band, radius), radius)
        _count(codes, contrasts / np.float32(cv2.mean(contrasts)[0] + 1e-6), radius, groups, _BINS, out)
    return np.sqrt(np.minimum(out, 1)).reshape(2, -1)


def _patterns(face: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's pattern, and the sum of its differences from the neighbours."""
    padded = cv2.copyMakeBorder(face, radius, radius + 1, radius, radius, cv2.BORDER_REPLICATE)
    shape = len(face), padded.shape[1]
    codes, contrasts = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)
    _compare(padded.reshape(-1), shape[1], radius, codes.reshape(-1), contrasts.reshape(-1))
    return codes, contrasts[:, : face.shape[1]]


@kernel
def _compare(pixels: np.ndarray, stride: int, radius: int, codes: np.ndarray, contrasts: np.ndarray) -> None:
    """One bit for each of 8 neighbours that is brighter. The image is one long row, so that the loop vectorises."""
    first = radius * (stride + 1)
    centres = pixels[first:]
    for bit in range(8):
        angle = bit * np.pi / 4
        dx, dy = int(np.floor(radius * np.cos(angle) + 0.5)), int(np.floor(radius * np.sin(angle) + 0.5))
        neighbours, mask = pixels[first + dy * stride + dx :], np.uint8(1 << bit)
        for at in range(len(codes)):
            difference = neighbours[at] - centres[at]
            codes[at] |= mask if difference > 0 else np.uint8(0)
            contrasts[at] += abs(difference)


@kernel
def _count(
    codes: np.ndarray, votes: np.ndarray, radius: int, groups: np.ndarray, bins: np.ndarray, out: np.ndarray
) -> None:
    """Fill the groups of one radius in `out[0]` and, if it is there, their mirror images in `out[1]`."""
    for group in np.flatnonzero(groups[:, 0] == radius):
        _, x, y, width, height = groups[group]
        share = np.float32(1 / (width * height))
        for row in range(np.uint32(y), np.uint32(y + height)):
            for column in range(np.uint32(x), np.uint32(x + width)):
                out[0, group, bins[0, codes[row, column]]] += share * votes[row, column]
                if len(out) > 1:
                    opposite = np.uint32(votes.shape[1] - 1 - column)
                    out[1, group, bins[1, codes[row, opposite]]] += share * votes[row, opposite]
