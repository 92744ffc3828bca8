"""A camera's table of the config, made ready to run: its models, zones, lines and source."""

import os
import re
from pathlib import Path

from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError, SparsecadeError
from sparsecade.io.folders import is_image
from sparsecade.pipeline import Observation, Pipeline
from sparsecade.service.config import Camera, CommandLineCamera
from sparsecade.service.logs import describe
from sparsecade.service.preview.latest import LatestFrame
from sparsecade.service.secrets import redact
from sparsecade.video.lines import Line
from sparsecade.video.sources import Options, Source, is_live, open_source, public_name
from sparsecade.video.zones import Zone

_SOURCE_KEYS = ("width", "height", "fps", "rotation", "exposure", "ev", "ca_file", "fingerprint", "hardware")


class CameraSetup:
    """Making one checks the settings and loads the models, but leaves the source alone."""

    def __init__(self, name: str, settings: Camera, device: str) -> None:
        self.name, self.settings, self.device = name, settings, device
        self.live = is_live(settings.source)
        if not self.live:
            _check_recording(settings.source)
        self._options = {key: getattr(settings, key) for key in _SOURCE_KEYS}
        self._options |= {"max_fps": settings.fps, "stall_seconds": settings.timeout}
        Options(**self._options)
        scanning = {key: getattr(settings, key) for key in ("min_size", "max_size", "threshold", "threads")}
        detectors = [Detector.load(model, **scanning) for model in settings.models]
        digests = [detector.model.digest() for detector in detectors]
        self.model = "+".join(digests)
        self._models = {
            label: digest for detector, digest in zip(detectors, digests, strict=True) for label in detector.classes
        }
        self.zones = [Zone(name, zone.polygon, zone.ignore) for name, zone in settings.zones.items()]
        self.lines = [Line(name, line.points) for name, line in settings.lines.items()]
        self.pipeline = Pipeline(
            detectors, zones=self.zones, lines=self.lines, motion=settings.motion, lifetime=settings.lifetime
        )

    def is_like(self, other: "CameraSetup") -> bool:
        return (self.settings, self.model, self.device) == (other.settings, other.model, other.device)

    def model_of(self, label: str | None) -> str:
        """The hash of the model that finds this label, or else those of all."""
        return self._models.get(label or "", self.model)

    def open(self) -> Source:
        return open_source(self.settings.source, **self._options)

    def explain(self, error: Exception) -> str:
        """Why the source failed. Of a stream's address only the host is shown, since some have a key in the path."""
        if not isinstance(error, SparsecadeError | OSError):
            return f"{type(error).__name__}: {describe(error)}"
        address = public_name(self.settings.source)
        host = re.sub(r"(?s)(://[^/?#;]*).*", r"\1", address) if self.live else address
        return redact((getattr(error, "strerror", None) or str(error)).replace(address, host))

    def latest_frame(self, seen: Observation) -> LatestFrame:
        unsaved = self.settings if isinstance(self.settings, CommandLineCamera) else None
        return LatestFrame(seen.frame.image, seen.detections, seen.regions, self.zones, self.lines, unsaved)


def _check_recording(source: str) -> None:
    if not os.path.exists(source):  # noqa: PTH110 (Path raises on a long, mistyped URL)
        raise InputError(f"{public_name(source)}: no such file. A camera is `pi`, /dev/videoN or a URL")
    if Path(source).is_dir() or is_image(Path(source)):
        raise InputError(f"{source}: not a video. For photos and folders, use `sparsecade detect`")
