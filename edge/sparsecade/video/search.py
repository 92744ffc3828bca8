"""What one detector scans in each frame: its known objects, a part of the sweep, and what has moved."""

from collections.abc import Sequence

import numpy as np

from sparsecade.detect.detections import NOTHING, Box, Detection, Detections
from sparsecade.detect.detector import Detector
from sparsecade.video.motion import Motion, Region
from sparsecade.video.regions import ANY_SIZE, around, duplicates, scan, suppress_overlaps, sweep, with_resting
from sparsecade.video.tracks import RECENT, Track

SWEEP_SECONDS = 4.0  # in which every window is scanned once, whatever moves
FOLLOW_SHARE = 0.5  # of the threshold: a candidate with this score is not reported, but is followed
RECHECK_SECONDS = 0.25  # between scans of an object that is still, or hidden


class RegionSearch:
    """One detector's scans within `bounds` of frames of one size. `regions` is what the last frame scanned."""

    def __init__(self, detector: Detector, bounds: Box, confined: bool, now: float) -> None:
        self.regions: list[Region] = []
        self._detector, self._threshold = detector, FOLLOW_SHARE * detector.threshold
        self._everything, self._confined = [*bounds, 0, ANY_SIZE], confined
        self._sweep = sweep(bounds, detector.smallest)
        self._swept, self._rechecked = now, 0.0
        self._found = self._resting = NOTHING
        self._expected: list[Sequence[float]] = []

    @property
    def found(self) -> Detections:
        """The objects in the last frame, those that rest and needed no scan included."""
        return with_resting(self._found, self._resting)

    @property
    def missed_one(self) -> bool:
        """Whether a known object was not where it should have been, and so has jumped or gone."""
        return bool(self._expected) and not duplicates(np.array(self._expected), self._found.boxes).any(axis=1).all()

    def scan_all(self, frame: np.ndarray) -> None:
        """Begin a frame with a full scan."""
        self.regions, self._resting, self._expected = [self._everything], NOTHING, []
        if self._confined:
            self._found, self.regions = scan(self._detector, frame, self.regions, self._threshold)
        else:
            self._found = self._detector.find(frame, threshold=self._threshold)

    def plan(self, tracks: Sequence[Track], motion: Motion, before: float, now: float) -> list[Region]:
        """Begin a frame, and return the regions of known objects and of the sweep that are due in it."""
        self.regions, self._found = [], NOTHING
        return self._follow(tracks, motion, before, now) + self._next_sweep(now)

    def scan(self, frame: np.ndarray, regions: list[Region]) -> None:
        """Add what the regions hold to this frame's objects."""
        if regions:
            found, scanned = scan(self._detector, frame, regions, self._threshold)
            self._found, self.regions = suppress_overlaps(self._found, found), self.regions + scanned

    def _follow(self, tracks: Sequence[Track], motion: Motion, before: float, now: float) -> list[Region]:
        window, regions, resting = self._detector.window, [], []
        self._expected = []
        if recheck := now - self._rechecked >= RECHECK_SECONDS:
            self._rechecked = now
        for track in tracks:
            visible, sure = track.seen == before, track.score >= self._detector.threshold
            if visible and not recheck and (track.id or not sure) and motion.is_still(track.box):
                resting.append(Detection(track.box, track.score, label=track.label))
            elif before - track.seen <= RECENT:
                regions.append(around(box := track.expected(now), window))
                if visible and sure:
                    self._expected.append(box)
            elif recheck:
                regions.append(around(track.box, window))
        self._resting = Detections.of(sorted(resting, key=lambda each: -each.score))
        return regions

    def _next_sweep(self, now: float) -> list[Region]:
        if now - self._swept < (interval := SWEEP_SECONDS / len(self._sweep)):
            return []
        self._swept = max(self._swept + interval, now - interval)
        self._sweep.append(self._sweep.pop(0))
        return self._sweep[-1:]
