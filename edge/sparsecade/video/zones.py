"""Zones: parts of the picture to watch or to ignore."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from sparsecade.detect.detections import Box, Point, is_person
from sparsecade.errors import InputError

if TYPE_CHECKING:
    from sparsecade.video.tracks import Track

GRACE = 1.0  # seconds outside a zone, after which it is left...
MARGIN, MIN_MARGIN = 0.2, 8  # ...if the object is this far out: a share of its box's shorter side, and in pixels


def anchor(box: Sequence[float], label: str | None) -> Point:
    """The point by which zones and lines go: a person's feet, and the centre of anything else."""
    x, y, width, height = box
    return x + width / 2, y + (height if is_person(label) else height / 2)


def fractions(points: Sequence[Sequence[float]]) -> tuple[Point, ...]:
    """The points as pairs of floats, or none unless all are pairs of numbers from 0 to 1."""
    try:
        pairs = tuple((float(x), float(y)) for x, y in points)
    except (TypeError, ValueError):
        return ()
    return pairs if all(0 <= value <= 1 for pair in pairs for value in pair) else ()


@dataclass(frozen=True)
class Zone:
    """A polygon of (x, y) corners in fractions of the frame. An object is in it when its `anchor` is."""

    name: str
    polygon: Sequence[Sequence[float]]
    ignore: bool = False

    def __post_init__(self) -> None:
        if len(corners := fractions(self.polygon)) < 3:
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

    def __bool__(self) -> bool:
        return bool(self._watched or self._ignored)

    def follow(self, track: "Track", now: float) -> bool:
        """Bring a track's zones up to date, and say whether it was seen in a watched place in this frame.

        A zone is entered at once and left late, so that an object on its border stays in it. A hidden object is taken
        to be where it is expected. A sighting just outside still counts as `watched`, which keeps the track alive.
        """
        seen, inside, times = track.seen == now, False, track.zone_times
        margin = max(MARGIN * min(track.box[2:]), MIN_MARGIN)
        for name, depth in self._depths(anchor(track.box if seen else track.expected(now), track.label)).items():
            if seen and depth >= 0:
                times[name], inside = now, True
            elif seen and depth >= -margin and name in times:
                track.watched = now
            elif depth < -margin and now - times.get(name, now) >= GRACE - 1e-6:
                del times[name]
        track.zones = tuple(name for name, _ in self._watched if name in times)
        return inside

    def bounds(self, by_feet: bool) -> Box:
        """The rectangle that holds the centres of all watched objects. `by_feet`, they may be far above a zone."""
        if not self._watched:
            return 0, 0, *self._size
        x, y, width, height = cv2.boundingRect(np.concatenate([corners for _, corners in self._watched]))
        return (x, 0, width, y + height) if by_feet else (x, y, width, height)

    def mask(self, step: int, by_feet: bool) -> np.ndarray:
        """1 for each square of `step` pixels in which, or next to which, a watched object can have its centre."""
        mask = np.full([-(-side // step) for side in self._size[::-1]], not self._watched, np.uint8)
        for value, polygons in ((1, [corners for _, corners in self._watched]), (0, self._ignored)):
            for corners in polygons:
                cv2.fillPoly(mask, [(corners // step).astype(np.int32)], (value,))
        if by_feet:
            mask = np.maximum.accumulate(mask[::-1])[::-1]
        return cv2.dilate(mask, np.ones((3, 3), np.uint8))

    def _depths(self, point: Point) -> dict[str | None, float]:
        """The pixels by which a point lies inside each watched zone; without any, under None, outside the ignored."""
        point = min(max(point[0], 0), self._size[0] - 1), min(max(point[1], 0), self._size[1] - 1)
        free = min((-cv2.pointPolygonTest(each, point, True) - 1e-6 for each in self._ignored), default=math.inf)
        depths: dict[str | None, float] = {}
        for name, corners in self._watched:
            depths[name] = max(min(cv2.pointPolygonTest(corners, point, True), free), depths.get(name, -math.inf))
        return depths or {None: free}
