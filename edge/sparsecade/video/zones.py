"""Zones: parts of the picture to watch or to ignore."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sparsecade.detect.detections import Box
from sparsecade.errors import InputError


@dataclass(frozen=True)
class Zone:
    """A polygon of (x, y) corners in fractions of the frame. An object is in it when its box's centre is."""

    name: str
    polygon: Sequence[Sequence[float]]
    ignore: bool = False

    def __post_init__(self) -> None:
        try:
            corners = tuple((float(x), float(y)) for x, y in self.polygon)
        except (TypeError, ValueError):
            corners = ()
        if len(corners) < 3 or not all(0 <= value <= 1 for corner in corners for value in corner):
            raise InputError(
                f"zone {self.name!r} needs 3 or more corners (x, y), in fractions of the frame from 0 to 1"
            )
        if cv2.contourArea(cv2.convexHull(np.array(corners, np.float32))) < 1e-7:
            raise InputError(f"zone {self.name!r} has no area: its corners lie on one line")
        object.__setattr__(self, "polygon", corners)

    def corners(self, width: int, height: int) -> np.ndarray:
        """In pixels, (n, 2)."""
        return (np.array(self.polygon) * (width, height)).astype(np.float32)


class ZoneMap:
    """Zones laid over frames of one size. With a zone to watch, all else is ignored; a zone to ignore always wins."""

    def __init__(self, zones: Iterable[Zone], width: int, height: int) -> None:
        self._size = width, height
        self._watched = [(zone.name, zone.corners(width, height)) for zone in zones if not zone.ignore]
        self._ignored = [zone.corners(width, height) for zone in zones if zone.ignore]
        self.confined = bool(self._watched)

    def names(self, box: Box) -> tuple[str, ...] | None:
        """The watched zones that the box is in, or None if it is to be ignored."""
        if not self._watched and not self._ignored:
            return ()
        centre = box[0] + box[2] / 2, box[1] + box[3] / 2
        if any(cv2.pointPolygonTest(corners, centre, False) >= 0 for corners in self._ignored):
            return None
        names = tuple(name for name, corners in self._watched if cv2.pointPolygonTest(corners, centre, False) >= 0)
        return names if names or not self._watched else None

    def bounds(self) -> Box:
        """The rectangle around all that is watched."""
        if not self._watched:
            return 0, 0, *self._size
        x, y, width, height = cv2.boundingRect(np.concatenate([corners for _, corners in self._watched]))
        return x, y, width, height

    def mask(self, step: int) -> np.ndarray:
        """1 for each square of `step` pixels that is watched or next to a watched one, else 0."""
        mask = np.full([-(-side // step) for side in self._size[::-1]], not self._watched, np.uint8)
        for value, polygons in ((1, [corners for _, corners in self._watched]), (0, self._ignored)):
            for corners in polygons:
                cv2.fillPoly(mask, [(corners // step).astype(np.int32)], (value,))
        return cv2.dilate(mask, np.ones((3, 3), np.uint8))
