"""One camera's detector: it scans what moved, and keeps what stands still."""

from collections.abc import Iterable

import numpy as np

from sparsecade.arrays import checked_pixels
from sparsecade.detection import Detection
from sparsecade.detector import Detector
from sparsecade.video.tracks import LIFETIME, Track, Tracker
from sparsecade.video.zones import Zone, ZoneMap


class Watcher:
    def __init__(
        self, detector: Detector, *, zones: Iterable[Zone] = (), motion: bool = True, lifetime: float = LIFETIME
    ) -> None:
        self.detector, self.zones = detector, tuple(zones)
        self.regions: list[list[int]] = []
        self._tracker = Tracker(detector.threshold, lifetime)

    @property
    def tracks(self) -> list[Track]:
        return [track for track in self._tracker.all if track.id]

    @property
    def entered(self) -> list[Track]:
        return self._tracker.entered

    @property
    def left(self) -> list[Track]:
        return self._tracker.left

    def update(self, frame: np.ndarray, seconds: float) -> list[Detection]:
        frame = checked_pixels(frame)
        zones = ZoneMap(self.zones, frame.shape[1], frame.shape[0])
        found = [each for each in self.detector.detect(frame) if zones.names(each.box) is not None]
        tracks = self._tracker.update(found, seconds)
        for track in tracks:
            track.zones = zones.names(track.box) or ()
        return [Detection(track.box, track.score, track.id or None) for track in tracks]

    def finish(self) -> list[Track]:
        self._tracker.finish()
        return self.left
