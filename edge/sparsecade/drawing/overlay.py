"""What is drawn over a picture, and in which colours."""

import colorsys
import zlib
from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from sparsecade.detect.detections import FACE, PERSON, Detection
from sparsecade.drawing.text import ink
from sparsecade.io.arrays import checked_pixels
from sparsecade.model.schema import UNNAMED
from sparsecade.video.lines import Line
from sparsecade.video.zones import Zone

Colour = tuple[int, int, int]  # blue, green, red

SCANNED, WATCHED, IGNORED = (255, 170, 40), (0, 215, 255), (90, 90, 255)
EYE, LINE = (255, 255, 0), (255, 255, 255)
_USUAL_CLASSES = (FACE, PERSON)
_FIRST_HUE, _HUE_STEP = 0.35, 0.382  # green, and then the golden angle, which keeps any number of hues apart
_TINT = 0.25


def draw(
    image: np.ndarray,
    detections: Iterable[Detection],
    regions: Sequence[Sequence[int]] | np.ndarray = (),
    zones: Iterable[Zone] = (),
    lines: Iterable[Line] = (),
    counts: Mapping[tuple, int] | None = None,
    classes: Sequence[str] = (),
) -> np.ndarray:
    """A BGR copy of the image. Scanned regions are tinted, and each class has its colour.

    A line shows the sums of the `counts` whose keys start with its name and a direction. `classes`, such as a
    detector's, get colours that are far apart; other labels get theirs from their spelling.
    """
    image = checked_pixels(image)
    canvas = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
    height, width = canvas.shape[:2]
    pen = max(1, round(max(width, height) / 700))
    _tint(canvas, regions)
    for zone in zones:
        corners, colour = zone.corners(width, height).astype(np.int32), IGNORED if zone.ignore else WATCHED
        cv2.polylines(canvas, [corners], True, colour, pen, cv2.LINE_AA)
        x, y = corners[corners.sum(axis=1).argmin()].tolist()
        _caption(canvas, zone.name, x, y, colour, pen)
    for line in lines:
        _line(canvas, line, counts, pen)
    for found in reversed(list(detections)):  # the surest on top
        _detection(canvas, found, class_colour(found.label, classes), pen)
    return canvas


def class_colour(label: str | None, classes: Sequence[str] = ()) -> Colour:
    """A light colour, on which black text can be read."""
    order = classes or _USUAL_CLASSES
    if label is None or label in (*order, *UNNAMED):
        number = order.index(label) if label in order else 0
    else:
        number = zlib.crc32(label.encode(errors="replace"))
    red, green, blue = colorsys.hsv_to_rgb((_FIRST_HUE + number * _HUE_STEP) % 1, 0.6 - 0.25 * (number // 5 % 2), 250)
    return round(blue), round(green), round(red)


def _detection(canvas: np.ndarray, found: Detection, colour: Colour, pen: int) -> None:
    x, y, width, height = found.box
    cv2.rectangle(canvas, (x, y), (x + width - 1, y + height - 1), colour, pen + 1)
    label = None if found.label in UNNAMED else found.label
    words = [found.track is not None and f"#{found.track}", found.name or label, f"{found.score:.2f}"]
    _caption(canvas, " ".join(word for word in words if word), x, y, colour, pen)
    for across, down in found.eyes or ():
        cv2.circle(canvas, (round(across), round(down)), max(1, width // 40), EYE, -1, cv2.LINE_AA)


def _line(canvas: np.ndarray, line: Line, counts: Mapping[tuple, int] | None, pen: int) -> None:
    first, second = sorted((round(x), round(y)) for x, y in line.ends(canvas.shape[1], canvas.shape[0]))
    cv2.line(canvas, first, second, (0, 0, 0), 2 * pen + 2, cv2.LINE_AA)  # a dark rim, for light floors
    cv2.line(canvas, first, second, LINE, 2 * pen, cv2.LINE_AA)
    text = line.name
    if counts is not None:
        totals = ((way, sum(n for key, n in counts.items() if key[:2] == (line.name, way))) for way in line.directions)
        text += ": " + ", ".join(f"{total} {way}" for way, total in totals)
    _caption(canvas, text, *min(first, second, key=lambda end: end[1]), LINE, pen)


def _tint(canvas: np.ndarray, regions: Sequence[Sequence[int]] | np.ndarray) -> None:
    """A region that is the whole frame gets an outline only, or a full scan would flash."""
    height, width = canvas.shape[:2]
    layer = canvas.copy() if len(regions) else canvas
    for x, y, across, down, *_ in np.asarray(regions, int).tolist():
        whole = across >= width and down >= height
        cv2.rectangle(layer, (x, y), (x + across - 1, y + down - 1), SCANNED, 8 if whole else cv2.FILLED)
    if len(regions):
        cv2.addWeighted(layer, _TINT, canvas, 1 - _TINT, 0, canvas)


def _caption(canvas: np.ndarray, text: str, x: int, y: int, colour: Colour, pen: int) -> None:
    """Black text on a plate that stands on (x, y), moved into the picture."""
    covered = ink(text, pen)[: canvas.shape[0], : canvas.shape[1]]
    height, width = covered.shape
    left, top = max(min(x, canvas.shape[1] - width), 0), max(min(y, canvas.shape[0]) - height, 0)
    canvas[top : top + height, left : left + width] = (1 - covered[:, :, None] / 255) * colour
