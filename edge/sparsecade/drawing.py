"""Boxes, labels, scanned regions and zones, drawn on a copy of the picture."""

import unicodedata
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from sparsecade.detect.detections import Detection
from sparsecade.io.arrays import checked_pixels
from sparsecade.video.zones import Zone
from sparsecade.wording import printable

Colour = tuple[int, int, int]  # blue, green, red

FOUND, SCANNED = (80, 220, 60), (255, 170, 40)
WATCHED, IGNORED, EYE = (0, 215, 255), (90, 90, 255), (255, 255, 0)
_TRACKS = (FOUND, (0, 165, 255), (255, 130, 230), (230, 230, 60), (90, 240, 240), (160, 160, 255))
_TINT = 0.25
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw(
    image: np.ndarray,
    detections: Iterable[Detection],
    regions: Sequence[Sequence[int]] | np.ndarray = (),
    zones: Iterable[Zone] = (),
) -> np.ndarray:
    """A BGR copy of the image. Scanned regions are tinted, and each track has its colour."""
    image = checked_pixels(image)
    canvas = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
    height, width = canvas.shape[:2]
    pen = max(1, round(max(width, height) / 700))
    _tint(canvas, regions)
    for zone in zones:
        corners, colour = zone.corners(width, height).astype(np.int32), IGNORED if zone.ignore else WATCHED
        cv2.polylines(canvas, [corners], True, colour, pen, cv2.LINE_AA)
        x, y = corners[corners.sum(axis=1).argmin()].tolist()
        _label(canvas, zone.name, x, y, colour, pen)
    for found in detections:
        x, y, box_width, box_height = found.box
        colour = FOUND if found.track is None else _TRACKS[found.track % len(_TRACKS)]
        cv2.rectangle(canvas, (x, y), (x + box_width - 1, y + box_height - 1), colour, pen + 1)
        words = [found.track is not None and f"#{found.track}", found.name, f"{found.score:.2f}"]
        _label(canvas, " ".join(word for word in words if word), x, y, colour, pen)
        for across, down in found.eyes or ():
            cv2.circle(canvas, (round(across), round(down)), max(1, box_width // 40), EYE, -1, cv2.LINE_AA)
    return canvas


def _tint(canvas: np.ndarray, regions: Sequence[Sequence[int]] | np.ndarray) -> None:
    """A region that is the whole frame gets an outline only, or a full scan would flash."""
    height, width = canvas.shape[:2]
    layer = canvas.copy() if len(regions) else canvas
    for x, y, across, down, *_ in np.asarray(regions, int).tolist():
        whole = across >= width and down >= height
        cv2.rectangle(layer, (x, y), (x + across - 1, y + down - 1), SCANNED, 8 if whole else cv2.FILLED)
    if len(regions):
        cv2.addWeighted(layer, _TINT, canvas, 1 - _TINT, 0, canvas)


def _label(canvas: np.ndarray, text: str, x: int, y: int, colour: Colour, pen: int) -> None:
    """Text on a plate that stands on (x, y), moved into the picture."""
    if cv2.__version__.startswith("4."):  # its font has no accents
        text = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    text = printable(text)
    (width, height), below = cv2.getTextSize(text, _FONT, 0.45 * pen, pen)
    width, height = width + 4 * pen, height + below + 2 * pen
    x, y = max(min(x, canvas.shape[1] - width), 0), max(y, height)
    cv2.rectangle(canvas, (x, y - height), (x + width, y), colour, cv2.FILLED)
    cv2.putText(canvas, text, (x + 2 * pen, y - below), _FONT, 0.45 * pen, (0, 0, 0), pen, cv2.LINE_AA)
