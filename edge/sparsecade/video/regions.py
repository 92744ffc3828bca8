"""Regions to scan, and scanning them so that each object gets the answer of a full scan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsecade.detect.detections import Box, Detection
from sparsecade.detect.detector import Detector
from sparsecade.detect.grouping import NESTED_SHARE
from sparsecade.video.motion import Region


class Margin(NamedTuple):
    """How far windows may differ from a box: in place, as a share of its size, and in size, as a factor."""

    shift: float
    factor: float


NEEDED = Margin(0.1, 1.35)  # holds the windows that find an object
ROOMY = Margin(0.25, 1.7)  # leaves room for it to move and grow
ANY_SIZE = 2**20
_PASSES = 3
_STRIPS, _LARGE = 6, 4  # the sweep takes windows under `_LARGE` times the smallest in this many strips


def around(box: Sequence[float], window: tuple[int, int], margin: Margin = ROOMY) -> Region:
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


def scan(detector: Detector, image: np.ndarray, regions: list[Region]) -> list[Detection]:
    """The objects in the regions, surest first.

    An edge that cuts through an object's windows would weaken and shift it. Such an object is scanned for again,
    and `regions` gains the region around it.
    """
    whole: list[Detection] = []
    asked, window = regions, detector.model.window
    for remaining in reversed(range(_PASSES if regions else 0)):
        found = detector.detect(image, np.array(asked), 0.0)
        cut = [each for each in found if remaining and not _is_covered(around(each.box, window, NEEDED), asked)]
        fresh = [each for each in found if each not in cut] if cut else found
        whole = suppress_overlaps(whole, fresh) if whole else fresh
        if not cut:
            break
        asked = [around(each.box, window) for each in cut]
        regions += asked
    return whole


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


def suppress_overlaps(earlier: list[Detection], later: list[Detection]) -> list[Detection]:
    """Both lists in one. Of two that a single scan would not have kept side by side, the weaker goes."""
    for found in later:
        rivals = [other for other in earlier if are_duplicates(found.box, other.box)]
        if all(found.score > rival.score for rival in rivals):
            earlier = [*(other for other in earlier if other not in rivals), found]
    return sorted(earlier, key=lambda found: -found.score)


def with_resting(found: list[Detection], resting: list[Detection]) -> list[Detection]:
    """What a scan found, and the earlier detections that it did not find anew."""
    kept = [old for old in resting if not any(are_duplicates(old.box, new.box) for new in found)] if found else resting
    return sorted(found + kept, key=lambda each: -each.score)


def are_duplicates(a: Sequence[float], b: Sequence[float]) -> bool:
    """Whether two boxes overlap so far that they stand for one object."""
    across, down = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0]), min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    return across > 0 and across * down > NESTED_SHARE * min(a[2] * a[3], b[2] * b[3])
