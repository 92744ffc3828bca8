"""Regions to scan, and scanning them so that each object gets the answer of a full scan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsecade.detect.boxes import intersection
from sparsecade.detect.detections import NOTHING, Box, Detections
from sparsecade.detect.detector import Detector
from sparsecade.detect.grouping import NESTED_SHARE
from sparsecade.video.motion import Region


class Margin(NamedTuple):
    """How far windows may differ from a box: in place, as a share of its size, and in size, as a factor."""

    shift: float
    factor: float


FINDING = Margin(0.1, 1.35)  # holds the windows that find an object
FOLLOWING = Margin(0.25, 1.7)  # leaves room for it to move and grow
ANY_SIZE = 2**20
_PASSES = 3
_STRIPS, _LARGE = 6, 4  # the sweep takes windows under `_LARGE` times the smallest in this many strips


def around(box: Sequence[float], window: tuple[int, int], margin: Margin = FOLLOWING) -> Region:
    """The windows about a box, which the frame's edge may have cut short."""
    x, y, width, height = box
    size = max(width, height * window[0] / window[1])
    across, down = margin.shift * size, margin.shift * size * window[1] / window[0]
    left, top = int(x + width / 2 - across), int(y + height / 2 - down)
    return [left, top, int(2 * across) + 1, int(2 * down) + 1, int(size / margin.factor), int(size * margin.factor)]


def sweep(bounds: Box, smallest: int) -> list[Region]:
    """Regions of like cost that together hold every window."""
    x, y, width, height = bounds
    parts = []
    for strips, sizes in ((_STRIPS, (0, _LARGE * smallest - 1)), (2, (_LARGE * smallest, ANY_SIZE))):
        tall = -(-height // strips)
        parts += [[x, y + strip * tall, width, tall, *sizes] for strip in range(strips)]
    return parts


def scan(
    detector: Detector, image: np.ndarray, regions: list[Region], threshold: float
) -> tuple[Detections, list[Region]]:
    """The objects in the regions, surest first, and all that was scanned for them.

    An edge that cuts through an object's windows would weaken and shift it, so such an object is scanned for again.
    """
    whole, asked, scanned = NOTHING, regions, list(regions)
    for remaining in reversed(range(_PASSES if regions else 0)):
        found = detector.find(image, np.array(asked), 0.0, threshold)
        boxes = found.boxes.tolist() if remaining else []
        cut = np.array([not _is_covered(around(box, detector.window, FINDING), asked) for box in boxes], bool)
        if not cut.any():
            return suppress_overlaps(whole, found), scanned
        whole = suppress_overlaps(whole, found[~cut])
        asked = [around(box, detector.window) for box in found.boxes[cut].tolist()]
        scanned += asked
    return whole, scanned


def _is_covered(region: Region, regions: list[Region]) -> bool:
    x, y, width, height, small, large = region
    for left, top, across, down, smallest, largest in regions:
        if (
            left <= x <= left + across - width
            and top <= y <= top + down - height
            and smallest <= small <= large <= largest
        ):
            return True
    return False


def suppress_overlaps(earlier: Detections, later: Detections) -> Detections:
    """Two scans' results in one. Of two objects that one scan would not have kept side by side, the weaker goes."""
    if not earlier or not later:
        return earlier or later
    same = duplicates(earlier.boxes, later.boxes)
    wins = (same & (earlier.scores[:, None] >= later.scores)).sum(axis=0) == 0
    return earlier[~same[:, wins].any(axis=1)].merged(later[wins])


def duplicates(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether each of n boxes overlaps each of m so far that the two stand for one object, (n, m)."""
    smaller = np.minimum((first[:, 2] * first[:, 3])[:, None], second[:, 2] * second[:, 3])
    return intersection(first, second) > NESTED_SHARE * smaller
