"""A camera's latest frame, kept as it is until someone asks to see it."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.detect.detections import Detection
from sparsecade.drawing import draw
from sparsecade.io.arrays import checked_pixels
from sparsecade.service import config
from sparsecade.service.preview.starter import starter_config
from sparsecade.video.lines import Line
from sparsecade.video.zones import Zone

MAX_WIDTH = 1280


class LatestFrame(NamedTuple):
    """`unsaved` holds the camera's settings if no config file has them, as after `sparsecade run SOURCE`."""

    image: np.ndarray
    detections: Sequence[Detection]
    regions: Sequence[Sequence[int]] | np.ndarray
    zones: Sequence[Zone]
    lines: Sequence[Line] = ()
    unsaved: config.Camera | None = None

    def jpeg(self) -> bytes:
        """The frame with its boxes, scanned regions, zones and counting lines drawn in."""
        return _encode(draw(self.image, self.detections, self.regions, self.zones, self.lines))

    def for_page(self) -> dict[str, object]:
        """The bare frame and what lies on it. The page draws that itself, sharp at any size and in any script."""
        return {
            "jpeg": _encode(checked_pixels(self.image)),
            "size": self.image.shape[1::-1],
            "detections": list(self.detections),
            "regions": [region[:4] for region in np.asarray(self.regions, int).tolist()],
            "zones": [{"name": zone.name, "points": zone.polygon, "ignore": zone.ignore} for zone in self.zones],
            "lines": [{"name": line.name, "points": line.points} for line in self.lines],
            "starter": self.unsaved and starter_config(self.unsaved),
        }


def _encode(image: np.ndarray) -> bytes:
    if (factor := MAX_WIDTH / image.shape[1]) < 1:
        image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
