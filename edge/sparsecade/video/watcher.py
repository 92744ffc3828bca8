"""One camera's detector: it scans what moved, and keeps what stands still."""

import copy
import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from sparsecade.detect.detections import Detection
from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError
from sparsecade.io.arrays import checked_pixels
from sparsecade.video.motion import SQUARE, Motion, Region
from sparsecade.video.regions import ANY_SIZE, are_duplicates, around, scan, suppress_overlaps, sweep, with_resting
from sparsecade.video.tracks import LIFETIME, RECENT, Track, Tracker
from sparsecade.video.zones import Zone, ZoneMap

SWEEP_SECONDS = 4.0  # in which every window is scanned once, whatever moves
SEARCH_SECONDS, SEARCH_FRAMES = 0.09, 3  # between searches of what moved, whichever comes first
FOLLOW_SHARE = 0.5  # of the threshold: a candidate with this score is not reported, but is followed
RECHECK_SECONDS = 0.25  # between scans of an object that is still, or hidden
_USUAL_FRAME = 1 / 30


class _Scene:
    """What depends on the size of the frames."""

    def __init__(self, shape: tuple[int, ...], detector: Detector, zones: tuple[Zone, ...]) -> None:
        self.shape = shape
        self.zones = ZoneMap(zones, shape[1], shape[0])
        smallest = max(detector.min_size or 0, detector.model.window[0])
        side = smallest * min(detector.model.window) // detector.model.window[0]
        step = min(max(side // SQUARE, 4), 16)
        self.motion = Motion(self.zones.mask(SQUARE * step), step)
        self.everything = [*self.zones.bounds(), 0, ANY_SIZE]
        self.sweep = sweep(self.zones.bounds(), smallest)


class Watcher:
    """Finds and follows objects in the frames of one fixed camera. Call it from one thread at a time.

    Without `motion`, every frame is scanned whole. A track ends when its object has not been seen for `lifetime`
    seconds. After each `update`, `entered`, `left` and `tracks` hold tracks, and `regions` what was scanned.
    """

    def __init__(
        self, detector: Detector, *, zones: Iterable[Zone] = (), motion: bool = True, lifetime: float = LIFETIME
    ) -> None:
        if not lifetime > 0:
            raise InputError(f"lifetime must be positive, not {lifetime}")
        self.detector, self.zones, self.motion = detector, tuple(zones), motion
        self.regions: list[Region] = []
        self._low_threshold_detector = copy.copy(detector)
        self._low_threshold_detector.threshold = FOLLOW_SHARE * detector.threshold
        self._tracker = Tracker(detector.threshold, lifetime)
        self._scene: _Scene | None = None
        self._stamp = math.inf
        self._now = self._searched = self._swept = self._rechecked = 0.0
        self._unsearched = 0  # frames

    @property
    def tracks(self) -> list[Track]:
        """The confirmed tracks that have not ended, hidden ones included."""
        return [track for track in self._tracker.all if track.id]

    @property
    def entered(self) -> list[Track]:
        """The tracks that the last frame confirmed."""
        return self._tracker.entered

    @property
    def left(self) -> list[Track]:
        """The confirmed tracks that ended with the last frame."""
        return self._tracker.left

    def update(self, frame: np.ndarray, seconds: float) -> list[Detection]:
        """The objects in a grey or BGR frame, surest first. Their `track` is None until it is confirmed."""
        frame = checked_pixels(frame)
        if frame.size == 0 or not math.isfinite(seconds):
            raise InputError("a frame needs pixels, and a finite time in seconds")
        before = self._now
        self._now += seconds - self._stamp if seconds > self._stamp else _USUAL_FRAME  # a clock may stand or go back
        self._stamp = seconds

        scene = self._scene
        if scene is None or scene.shape != frame.shape:
            scene, jolted = self._start_scene(frame), True
        else:
            jolted = self.motion and scene.motion.update(frame)
        found = self._scan_all(scene, frame) if jolted or not self.motion else self._scan_due(scene, frame, before)
        if self.zones:
            found = [each for each in found if scene.zones.names(each.box) is not None]
        tracks = self._tracker.update(found, self._now, jolted)
        for track in tracks if self.zones else ():
            track.zones = scene.zones.names(track.box) or ()
        least = self.detector.threshold
        label = self.detector.classes[0]
        return [Detection(t.box, t.score, t.id or None, label=label) for t in tracks if t.score >= least]

    def finish(self) -> list[Track]:
        """End all tracks and return them. The next frame is a first frame, and ids go on rising."""
        self._tracker.finish()
        self._scene, self.regions = None, []
        return self.left

    def _start_scene(self, frame: np.ndarray) -> _Scene:
        if self._scene:
            self._tracker.rescale(frame.shape[1] / self._scene.shape[1], frame.shape[0] / self._scene.shape[0])
        self._scene = _Scene(frame.shape, self.detector, self.zones)
        if self.motion:
            self._scene.motion.update(frame)
        self._swept = self._now
        return self._scene

    def _scan_all(self, scene: _Scene, frame: np.ndarray) -> list[Detection]:
        self.regions = [scene.everything]
        return (
            scan(self._low_threshold_detector, frame, self.regions)
            if scene.zones.confined
            else self._low_threshold_detector.detect(frame)
        )

    def _scan_due(self, scene: _Scene, frame: np.ndarray, before: float) -> list[Detection]:
        """Scan known objects, the sweep's next part, and what has moved, each when it is due."""
        self.regions, resting, expected = self._follow(scene, before)
        self.regions += self._sweep(scene)
        self._unsearched += 1
        if searching := self._unsearched >= SEARCH_FRAMES or self._now - self._searched >= SEARCH_SECONDS:
            self.regions += self._search(scene)
        found = scan(self._low_threshold_detector, frame, self.regions)
        if not searching and not all(any(are_duplicates(box, each.box) for each in found) for box in expected):
            moved = self._search(scene)  # one has jumped, or gone
            found = suppress_overlaps(found, scan(self._low_threshold_detector, frame, moved))
            self.regions += moved
        return with_resting(found, resting) if resting else found

    def _follow(self, scene: _Scene, before: float) -> tuple[list[Region], list[Detection], list[Sequence[float]]]:
        """The regions of known objects, the still ones that need no scan now, and where sure ones should be found."""
        now, window = self._now, self.detector.model.window
        regions, resting = [], []
        expected: list[Sequence[float]] = []
        if recheck := now - self._rechecked >= RECHECK_SECONDS:
            self._rechecked = now
        for track in self._tracker.all:
            visible, sure = track.seen == before, track.score >= self.detector.threshold
            if visible and not recheck and (track.id or not sure) and scene.motion.is_still(track.box):
                resting.append(Detection(track.box, track.score))
            elif before - track.seen <= RECENT:
                regions.append(around(box := track.expected(now), window))
                if visible and sure:
                    expected.append(box)
            elif recheck:
                regions.append(around(track.box, window))
        return regions, resting, expected

    def _sweep(self, scene: _Scene) -> list[Region]:
        if self._now - self._swept < (interval := SWEEP_SECONDS / len(scene.sweep)):
            return []
        self._swept = max(self._swept + interval, self._now - interval)
        scene.sweep.append(scene.sweep.pop(0))
        return scene.sweep[-1:]

    def _search(self, scene: _Scene) -> list[Region]:
        self._searched, self._unsearched = self._now, 0
        return scene.motion.take_regions()


def warm_up(detector: Detector) -> None:
    """Compile or load every kernel that watching needs, so that no frame waits for one."""
    frame = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    watcher = Watcher(Detector(replace(detector.model, min_hits=0)))  # so that even no hits are grouped
    for step in range(3):
        frame[:60, :60] = 120 * step
        watcher.update(frame, step)
