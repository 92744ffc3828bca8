"""What one detector scans in each frame: its known objects, a part of the sweep, and what has moved."""

import math
from collections.abc import Sequence

import numpy as np

from sparsecade.detect.detections import NOTHING, Detection, Detections, is_person
from sparsecade.detect.detector import Detector
from sparsecade.video.motion import Motion, Region
from sparsecade.video.regions import ANY_SIZE, RegionScanner, sweep
from sparsecade.video.tracks import RECENT, Track
from sparsecade.video.zones import ZoneMap

# Between searches of what moved, whichever comes first. No frame's motion then waits for over 0.1 s.
SEARCH_SECONDS, SEARCH_FRAMES = 0.11, 4
SLIGHT_SECONDS = 0.45  # the same for slight motion
SLOW_FRAME = 0.09  # seconds: with frames this far apart, a doubtful track is scanned for in each
SWEEP_SECONDS = 4.0  # in which every window is scanned once, whatever moves
FOLLOW_SHARE = 0.5  # of the threshold: a candidate with this score is not reported, but carries a track on
RECHECK_SECONDS = 0.25  # between scans of an object that is still, or hidden
RESCAN_SECONDS = 1.0  # between scans of objects that a verifier follows, so that it cannot hold on to background


class RegionSearch:
    """One detector's scans of frames of one size.

    After a frame, `regions` is what it scanned, `found` what was there, and `resting` the tracks that needed no scan.
    Where the verifier alone found all of it, `owners` has the track that it followed to each object.
    """

    def __init__(self, detector: Detector, zones: ZoneMap, now: float) -> None:
        self.regions: list[Region] = []
        self.found = NOTHING
        self.resting: list[Track] = []
        self.owners: list[Track] = []
        self.planned: list[Region] = []
        self.moved: list[Region] = []  # and not searched yet
        self.urgent = self.searching = False  # that motion is more than slight; this frame is to search it
        self._searched, self._unsearched = -math.inf, SEARCH_FRAMES  # when it last did, and the frames since
        self._follows = detector.model.verifier is not None
        self._scanner, self._threshold = RegionScanner(detector, FOLLOW_SHARE * detector.threshold), detector.threshold
        bounds = zones.bounds(by_feet=any(map(is_person, detector.classes)))
        self._everything, self._confined = [*bounds, 0, ANY_SIZE], zones.confined
        self._sweep = sweep(bounds, detector.smallest**2 * detector.window[1] / detector.window[0])
        self._swept, self._rechecked, self._rescanned = now, 0.0, now
        self._expected: list[Sequence[float]] = []
        self._followed: list[Sequence[float]] = []

    @property
    def looked_at(self) -> list[Region]:
        """`regions`, and those that a scan would have needed where the verifier alone followed an object."""
        return [*map(self._scanner.around, self._followed), *self.regions]

    @property
    def missed_one(self) -> bool:
        """Whether a known object was not where it should have been, and so has jumped or gone."""
        if self._follows or not self._expected:
            return False
        centres = [(x + width / 2, y + height / 2) for x, y, width, height in self.found.boxes.tolist()]
        return not all(
            any(0 < u - x < width and 0 < v - y < height for u, v in centres) for x, y, width, height in self._expected
        )

    @property
    def next_sweep(self) -> float:
        """When the sweep's next strip is due."""
        return self._swept + SWEEP_SECONDS / len(self._sweep)

    def scan_all(self, frame: np.ndarray, tracks: Sequence[Track], now: float) -> None:
        """Scan a frame whole, or all that is watched in it and the tracks that may be leaving that."""
        self.regions, self.resting, self.owners, self._expected = [self._everything], [], [], []
        self._followed = []
        if self._confined:
            self.regions += [self._scanner.around(track.expected(now)) for track in tracks if track.id]
            self.found, self.regions = self._scanner.scan(frame, self.regions)
        else:
            self.found = self._scanner.scan_whole(frame)

    def plan(self, frame: np.ndarray, tracks: Sequence[Track], motion: Motion, before: float, now: float) -> None:
        """Begin a frame: find what a verifier can follow, and put regions for the rest and the sweep into `planned`.

        Each scan has a fixed cost. So with a verifier, those that can wait do so until a search of what moved is due,
        and one that cannot takes that search along.
        """
        self.regions, self.found, self.resting, self.owners, self._expected = [], NOTHING, [], [], []
        self._unsearched += 1
        due = self._unsearched >= SEARCH_FRAMES or now - self._searched >= SEARCH_SECONDS
        self.searching = due and (self.urgent or motion.urgent)
        self.searching |= bool(self.moved or motion.pending) and now - self._searched >= SLIGHT_SECONDS
        due |= now - before >= SLOW_FRAME
        scanning = due or not self._follows
        if recheck := scanning and now - self._rechecked >= RECHECK_SECONDS:
            self._rechecked = now
        if rescan := recheck and now - self._rescanned >= RESCAN_SECONDS:
            self._rescanned = now
        following = self._follows and not rescan and now - before <= RECENT
        followed, wanted = {}, []
        for track, box in self._due(tracks, motion, before, now, recheck):
            trusted = track.id and track.seen == before and track.score >= self._scanner.trusted
            if following and (trusted or (not scanning and before - track.seen <= RECENT)):
                followed[track] = box
            elif scanning:
                wanted.append(box)
        self._followed = list(followed.values())
        if followed:
            wanted += self._follow(frame, followed, before)
        self.planned = [self._scanner.around(box) for box in wanted] + (self._take_strip(now) if scanning else [])
        self.searching |= bool(self.planned) and (due or self._follows)

    def take_moved(self, now: float) -> list[Region]:
        """The regions that have moved since this detector last searched."""
        moved, self.moved, self.urgent = self.moved, [], False
        self._searched, self._unsearched = now, 0
        return moved

    def scan(self, frame: np.ndarray, regions: list[Region]) -> None:
        """Add what the regions hold to this frame's objects."""
        if not regions:
            return
        found, scanned = self._scanner.scan(frame, regions, self.found)
        self.found, self.regions = self._scanner.merge(self.found, found), self.regions + scanned
        self.owners = []
        self._wake(found)

    def _follow(self, frame: np.ndarray, boxes: dict[Track, Sequence[float]], before: float) -> list[Sequence[float]]:
        """Find these tracks by the verifier alone. Return the boxes of those that were sure, and now need a scan."""
        tracks = list(boxes)
        sure = [track.seen == before and track.score >= self._scanner.trusted for track in tracks]
        self.found, indices = self._scanner.follow(frame, list(boxes.values()), sure)
        self.owners = [tracks[index] for index in indices]
        self._wake(self.found)
        return [boxes[track] for index, track in enumerate(tracks) if sure[index] and index not in indices]

    def _wake(self, found: Detections) -> None:
        """A resting track whose object was found again goes by that sighting."""
        if found and self.resting:
            known = Detections.of(Detection(track.box, track.score, label=track.label) for track in self.resting)
            anew = self._scanner.duplicates(known, found).any(axis=1)
            self.resting = [self.resting[index] for index in np.flatnonzero(~anew)]

    def _due(
        self, tracks: Sequence[Track], motion: Motion, before: float, now: float, recheck: bool
    ) -> list[tuple[Track, Sequence[float]]]:
        """The tracks to look for, and where."""
        due: list[tuple[Track, Sequence[float]]] = []
        for track in tracks:
            visible, watched = track.seen == before, track.watched == before
            sure = watched and track.score >= self._threshold
            settled = watched if track.id else not sure  # where nothing is watched, no motion is noted
            if visible and settled and not recheck and motion.is_still(track.box):
                self.resting.append(track)
            elif not (visible or track.id or track.credit) and motion.is_still(track.box):
                continue  # a flicker in a still place
            elif before - track.seen <= RECENT:
                due.append((track, box := track.expected(now)))
                if sure:
                    self._expected.append(box)
            elif recheck:
                due.append((track, track.box))
        return due

    def _take_strip(self, now: float) -> list[Region]:
        if now < self.next_sweep:
            return []
        self._swept = max(self.next_sweep, now - SWEEP_SECONDS / len(self._sweep))
        self._sweep.append(self._sweep.pop(0))
        return self._sweep[-1:]
