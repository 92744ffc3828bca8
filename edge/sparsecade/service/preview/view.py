"""A camera's latest frame, kept as it is until someone asks to see it."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.detect.detections import Detection
from sparsecade.drawing import draw
from sparsecade.video.zones import Zone

WIDEST = 1280


class View(NamedTuple):
    image: np.ndarray
    detections: Sequence[Detection]
    regions: Sequence[Sequence[int]] | np.ndarray
    zones: Sequence[Zone]

    def jpeg(self) -> bytes:
        """The frame with its boxes, scanned regions and zones."""
        picture = draw(self.image, self.detections, self.regions, self.zones)
        if (factor := WIDEST / picture.shape[1]) < 1:
            picture = cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
