"""One camera's detectors: they scan what moved, and keep what stands still."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from sparsecade.detect.detections import Detection, Detections, is_person
from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError
from sparsecade.io.arrays import checked_pixels
from sparsecade.video.lines import Crossing, Line, LineCounter
from sparsecade.video.motion import SQUARE, Motion, Region, sample_step
from sparsecade.video.regions import RegionScanner
from sparsecade.video.search import RegionSearch
from sparsecade.video.tracks import LIFETIME, Track, Tracker, TrackIds
from sparsecade.video.tracks.appearance import describe, look_distance
from sparsecade.video.zones import Zone, ZoneMap

_USUAL_FRAME = 1 / 30


class _CameraView:
    """What depends on the size of the frames: the zones, the motion that all detectors share, and their searches."""

    def __init__(
        self, shape: tuple[int, ...], detectors: Sequence[Detector], zones: Sequence[Zone], now: float
    ) -> None:
        self.shape = shape
        self.zones = ZoneMap(zones, shape[1], shape[0])
        step = sample_step(min(each.smallest * min(each.window) // each.window[0] for each in detectors))
        by_feet = any(is_person(label) for each in detectors for label in each.classes)
        self.motion = Motion(self.zones.mask(SQUARE * step, by_feet), step)
        self.searches = [RegionSearch(each, self.zones, now) for each in detectors]

    def share_motion(self) -> None:
        """Hand what has moved to every search. Each scans it in its own time."""
        urgent, regions = self.motion.urgent, self.motion.take_regions()
        for search in self.searches:
            search.moved += regions
            search.urgent |= urgent


class Watcher:
    """Finds and follows objects in the frames of one fixed camera. Call it from one thread at a time.

    `detector` is one detector or several. Without `motion`, every frame is scanned whole. A track ends when its object
    has not been seen for `lifetime` seconds. After each `update`, `entered`, `left` and `tracks` hold tracks,
    `crossings` the lines that they crossed, and `regions` what was scanned.
    """

    def __init__(
        self,
        detector: Detector | Sequence[Detector],
        *,
        zones: Iterable[Zone] = (),
        lines: Iterable[Line] = (),
        motion: bool = True,
        lifetime: float = LIFETIME,
    ) -> None:
        self.detectors = tuple(detector) if isinstance(detector, Sequence) else (detector,)
        if not self.detectors:
            raise InputError("a watcher needs a detector")
        if not lifetime > 0:
            raise InputError(f"lifetime must be positive, not {lifetime}")
        self.zones, self.motion = tuple(zones), motion
        self._counter = LineCounter(lines)
        ids = TrackIds()
        self._trackers = [Tracker(each.threshold, ids, lifetime) for each in self.detectors]
        self._view: _CameraView | None = None
        self._stamp = math.inf
        self._now = self._idle_until = 0.0

    @property
    def tracks(self) -> list[Track]:
        """The confirmed tracks that have not ended, hidden ones included."""
        return [track for tracker in self._trackers for track in tracker.all if track.id]

    @property
    def entered(self) -> list[Track]:
        """The tracks that the last frame confirmed."""
        return [track for tracker in self._trackers for track in tracker.entered]

    @property
    def left(self) -> list[Track]:
        """The confirmed tracks that ended with the last frame."""
        return [track for tracker in self._trackers for track in tracker.left]

    @property
    def crossings(self) -> list[Crossing]:
        """The crossings of lines that the last frame completed."""
        return self._counter.crossings

    @property
    def counts(self) -> Counter[tuple[str, str, str | None]]:
        """All crossings so far, by line, direction and label."""
        return self._counter.counts

    @property
    def regions(self) -> list[Region]:
        """What the last frame scanned, or where a verifier followed an object."""
        return [region for search in self._view.searches for region in search.looked_at] if self._view else []

    def update(self, frame: np.ndarray, seconds: float) -> list[Detection]:
        """The objects in a grey or BGR frame, surest first. Their `track` is None until it is confirmed."""
        frame = checked_pixels(frame)
        if frame.size == 0 or not math.isfinite(seconds):
            raise InputError("a frame needs pixels, and a finite time in seconds")
        before = self._now
        self._now += seconds - self._stamp if seconds > self._stamp else _USUAL_FRAME  # a clock may stand or go back
        self._stamp = seconds

        view = self._view
        if view is None or view.shape != frame.shape:
            view, jolted = self._start_view(frame), True
        else:
            jolted = self.motion and view.motion.update(frame, self._now)
        if self._now < self._idle_until and not (jolted or view.motion.pending):  # as in most frames of most cameras
            for tracker in self._trackers:
                tracker.skip(self._now)
            return []
        if jolted or not self.motion:
            for search, tracker in zip(view.searches, self._trackers, strict=True):
                search.scan_all(frame, tracker.all, self._now)
        else:
            self._scan_due(view, frame, before)
        detections = []
        for search, tracker in zip(view.searches, self._trackers, strict=True):
            shown = tracker.update(
                frame,
                search.found,
                self._now,
                owners=search.owners,
                resting=search.resting,
                zones=view.zones,
                jolted=jolted,
            )
            detections += [Detection(track.box, track.score, track.id or None, label=track.label) for track in shown]
        if self._counter.lines:
            tracks = [track for tracker in self._trackers for track in tracker.all]
            self._counter.update(tracks, self.left, frame.shape[1], frame.shape[0])
        busy = any(search.regions or search.moved for search in view.searches) or any(
            tracker.all or tracker.left for tracker in self._trackers
        )
        self._idle_until = 0.0 if busy else min(search.next_sweep for search in view.searches)
        return sorted(detections, key=lambda found: -found.score)

    def finish(self) -> list[Track]:
        """End all tracks and return them. The next frame is a first frame, and ids go on rising."""
        for tracker in self._trackers:
            tracker.finish()
        self._view, self._counter.crossings = None, []
        return self.left

    def _start_view(self, frame: np.ndarray) -> _CameraView:
        if self._view:
            for tracker in self._trackers:
                tracker.rescale(frame.shape[1] / self._view.shape[1], frame.shape[0] / self._view.shape[0])
        self._view = _CameraView(frame.shape, self.detectors, self.zones, self._now)
        if self.motion:
            self._view.motion.update(frame, self._now)
        return self._view

    def _scan_due(self, view: _CameraView, frame: np.ndarray, before: float) -> None:
        """Scan known objects, the sweep's next part, and what has moved, each when it is due."""
        for search, tracker in zip(view.searches, self._trackers, strict=True):
            search.plan(frame, tracker.all, view.motion, before, self._now)
        for search in view.searches:
            if not search.searching:
                search.scan(frame, search.planned)
                if not search.missed_one:
                    continue
                search.planned = []
            view.share_motion()
            search.scan(frame, search.planned + search.take_moved(self._now))


def warm_up(detector: Detector) -> None:
    """Compile or load every kernel that watching needs, so that no frame waits for one."""
    detector.warm_up()
    frame, motion = np.zeros((48, 48), np.uint8), Motion(np.ones((4, 4), np.uint8), 4)
    frame[:12, :12] = 255
    motion.update(frame, 0.0)
    motion.take_regions()
    found = Detections.of([Detection((0, 0, 12, 12), 1.0)])
    (look,) = describe(frame, found)
    look_distance(look, look, 0.0)
    scanner = RegionScanner(detector, 0)
    scanner.duplicates(found, found)
    scanner.follow(frame, [(0, 0, 12, 12)], [True])
