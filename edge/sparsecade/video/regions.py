"""Regions to scan, and scanning them so that each object gets the answer of a full scan."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsecade.detect import grouping
from sparsecade.detect.detections import NOTHING, Box, Detections
from sparsecade.detect.detector import Detector
from sparsecade.detect.grouping import shared_area
from sparsecade.detect.verifier import suppression
from sparsecade.jit import inline, kernel
from sparsecade.model.schema import DEFAULT_THRESHOLD
from sparsecade.video.motion import Region

ANY_SIZE = 2**20
MAX_PASSES = 3
FOLLOWED_OVERLAP = 0.6  # of a box and where it was expected: with less, the verifier alone is not trusted
STRIP_WINDOWS = 600  # the area of a strip of the sweep, in smallest windows: a little over 640x480 for 24x24


class Margin(NamedTuple):
    """How far windows may differ from a box: in place, as a share of its size, and in size, as a factor."""

    shift: float
    factor: float


VOTING = Margin(shift=0.1, factor=1.35)  # holds the windows that vote for an object where there is no verifier


class RegionScanner:
    """Scans parts of an image with one detector, and merges the results as that detector's suppression would."""

    def __init__(self, detector: Detector, threshold: float) -> None:
        self._detector, self._threshold = detector, threshold
        self.trusted = max(detector.threshold, DEFAULT_THRESHOLD)  # the least score that needs no scan to bear it out
        self._aspect = detector.window[0] / detector.window[1]
        if verifier := detector.model.verifier:
            self._following, self._passes = Margin(shift=0.3, factor=1.3), 1  # its proposer widens the sizes itself
            self._overlap, self._nested_share = verifier.overlap, suppression.NESTED_SHARE
        else:
            self._following, self._passes = Margin(shift=0.25, factor=1.7), MAX_PASSES
            self._overlap, self._nested_share = 1.0, grouping.NESTED_SHARE
        self._free_shapes = verifier is not None

    def around(self, box: Sequence[float], margin: Margin | None = None) -> Region:
        """The windows about a box, by default with room for its object to move and grow."""
        (x, y, width, height), (shift, factor) = box, margin or self._following
        if self._free_shapes:  # its window has its area, and the model's shape or about its own
            same_area = math.sqrt(width * height * self._aspect)
            narrowest, widest, tall = (
                min(same_area, width),
                max(same_area, width),
                max(same_area / self._aspect, height),
            )
        else:  # it has the window's shape, unless the frame's edge has cut it short
            narrowest = widest = max(width, height * self._aspect)
            tall = widest / self._aspect
        across, down = shift * widest, shift * tall
        left, top = int(x + width / 2 - across), int(y + height / 2 - down)
        return [left, top, int(2 * across) + 1, int(2 * down) + 1, int(narrowest / factor), int(widest * factor)]

    def scan_whole(self, image: np.ndarray) -> Detections:
        return self._detector.find(image, threshold=self._threshold)

    def follow(self, image: np.ndarray, boxes: list[Sequence[float]], sure: list[bool]) -> tuple[Detections, list[int]]:
        """The objects that the verifier alone sees at these boxes, and the index of each one's box.

        An object that was `sure` must still have a `trusted` score.
        """
        expected = np.array(boxes, float)
        found = self._detector.refine(image, expected, self._threshold)
        owners = zip(_owners(found.boxes, expected).tolist(), found.scores.tolist(), strict=True)
        held = {
            row: index
            for row, (index, score) in enumerate(owners)
            if index >= 0 and (score >= self.trusted or not sure[index])
        }
        return found if len(held) == len(found) else found[np.array(list(held), int)], list(held.values())

    def scan(
        self, image: np.ndarray, regions: list[Region], known: Detections = NOTHING
    ) -> tuple[Detections, list[Region]]:
        """The objects in the regions, surest first, and all that was scanned for them. `known` ones may be left out.

        An edge that cuts through an object's windows would weaken and shift it, so such an object is scanned for again.
        A verifier needs no second pass, since it moves a badly placed window onto its object.
        """
        whole, asked, scanned = NOTHING, regions, list(regions)
        for remaining in reversed(range(self._passes if regions else 0)):
            found = self._detector.find(
                image, np.array(asked), 0.0, self._threshold, known=known.boxes if known else None
            )
            boxes = found.boxes.tolist() if remaining else []
            cut = [not _is_covered(self.around(box, VOTING), asked) for box in boxes]
            if not any(cut):
                return self.merge(whole, found), scanned
            whole = self.merge(whole, found[np.flatnonzero(np.logical_not(cut))])
            asked = [self.around(box) for box, is_cut in zip(boxes, cut, strict=True) if is_cut]
            scanned += asked
        return whole, scanned

    def merge(self, earlier: Detections, later: Detections) -> Detections:
        """Two scans' results in one. Of two objects that one scan would not have kept side by side, the weaker goes."""
        if not earlier or not later:
            return earlier or later
        same = self.duplicates(earlier, later)
        if not same.any():
            return earlier.merged(later)
        wins = (same & (earlier.scores[:, None] >= later.scores)).sum(axis=0) == 0
        return earlier[same[:, wins].sum(axis=1) == 0].merged(later[wins])

    def duplicates(self, first: Detections, second: Detections) -> np.ndarray:
        """Whether each of n detections and each of m stand for one object, (n, m)."""
        return _duplicates(
            first.boxes, second.boxes, first.labels[:, None] == second.labels, self._overlap, self._nested_share
        )


def sweep(bounds: Box, window_area: float) -> list[Region]:
    """Strips that together hold every window: few, as each scan has a fixed cost, but none that holds up a frame."""
    x, y, width, height = bounds
    strips = math.ceil(width * height / (STRIP_WINDOWS * window_area))
    tall = math.ceil(height / strips)
    return [[x, y + strip * tall, width, tall, 0, ANY_SIZE] for strip in range(strips)]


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


@inline
def _areas(one: np.ndarray, other: np.ndarray) -> tuple[float, float, float]:
    """The area that two boxes share, and that of each."""
    return shared_area(one, other), one[2] * one[3], other[2] * other[3]


@kernel
def _owners(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each found box, the free expected one that it overlaps most, or -1 if that is too little."""
    owners, taken = np.full(len(found), -1), np.zeros(len(expected), np.bool_)
    for i in range(len(found)):
        best = FOLLOWED_OVERLAP
        for j in range(len(expected)):
            shared, one, other = _areas(found[i], expected[j])
            if not taken[j] and shared > best * (one + other - shared):
                owners[i], best = j, shared / (one + other - shared)
        if owners[i] >= 0:
            taken[owners[i]] = True
    return owners


@kernel
def _duplicates(first: np.ndarray, second: np.ndarray, same: np.ndarray, overlap: float, nested: float) -> np.ndarray:
    """Turn `same` from "of one class" to "overlapping by more than `overlap`, or of one class and nested"."""
    for i in range(len(first)):
        for j in range(len(second)):
            shared, one, other = _areas(first[i], second[j])
            same[i, j] = shared > overlap * (one + other - shared) or (same[i, j] and shared > nested * min(one, other))
    return same
