"""The frames that the models were least sure of, kept for labelling."""

import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsecade.detect.detector import Detector
from sparsecade.labelling import FrameCollector
from sparsecade.service.config import UncertainFrames
from sparsecade.service.events import Features, Presence
from sparsecade.service.names import slug
from sparsecade.service.outputs.base import Output
from sparsecade.video.sources import Frame

if TYPE_CHECKING:
    from sparsecade.pipeline import Observation

SECONDS_APART = 2.0  # between two of a camera's frames that are looked at, since each costs a full scan


class UncertainFrameOutput(Output):
    """Each camera has a folder, and an equal share of the quota."""

    name = "uncertain_frames"
    paces_recordings = True

    def __init__(self, settings: UncertainFrames) -> None:
        super().__init__()
        self.kept = 0
        self._settings = settings
        self._cameras: frozenset[str] = frozenset()
        self._offered: dict[str, float] = {}  # the time of each camera's last frame
        self._newest: dict[str, tuple[Frame, Sequence[Detector]]] = {}
        self._collectors: dict[str, tuple[object, FrameCollector]] = {}  # each with what it was made for

    def show(self, cameras: Mapping[str, Presence], features: Features) -> None:
        self._cameras = frozenset(cameras)

    def observe(self, camera: str, seen: "Observation", detectors: Sequence[Detector]) -> None:
        since = seen.frame.seconds - self._offered.get(camera, -math.inf)
        if (seen.detections or len(seen.regions)) and not 0 <= since < SECONDS_APART:
            self._offered[camera], self._newest[camera] = seen.frame.seconds, (seen.frame, detectors)
            self._wake.set()

    def waiting(self) -> int:
        return len(self._newest)

    def health(self) -> dict[str, Any]:
        return super().health() | {"kept": self.kept}

    def work(self) -> None:
        while not self._abandoned and (self._newest or not self._closing.is_set()):
            while self._newest and not self._abandoned:
                camera = next(iter(self._newest))
                self._offer(camera, *self._newest.pop(camera))
            for camera in self._collectors.keys() - self._cameras:
                self._release(camera)
            self._sleep(0 if self._closing.is_set() else None)
        for camera in list(self._collectors):
            self._release(camera)

    def _offer(self, camera: str, frame: Frame, detectors: Sequence[Detector]) -> None:
        try:
            collector = self._collector(camera, detectors)
            if collector.offer(frame.image, f"{slug(camera)}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"):
                collector.save()
                self._recover()
            self.kept = sum(len(collector) for _, collector in self._collectors.values())
        except Exception as error:  # no fault may end the thread
            self._fail(error)

    def _collector(self, camera: str, detectors: Sequence[Detector]) -> FrameCollector:
        share = self._settings.megabytes / max(1, len(self._cameras))
        if camera in self._collectors and self._collectors[camera][0] != (detectors, share):
            self._release(camera)
        if camera not in self._collectors:
            folder = Path(self._settings.folder, slug(camera))
            collector = FrameCollector(folder, detectors, max_megabytes=share, private=True)
            self._collectors[camera] = (detectors, share), collector
        return self._collectors[camera][1]

    def _release(self, camera: str) -> None:
        with contextlib.suppress(OSError):  # each frame was saved, or its fault reported, when it was kept
            self._collectors.pop(camera)[1].close()
