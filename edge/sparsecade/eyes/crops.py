"""Finding the face in a picture that is known to show exactly one, however it was cropped."""

import functools

import cv2
import numpy as np

from sparsecade.detect.detector import Detector
from sparsecade.eyes.face import Face
from sparsecade.eyes.finder import LOOSENESS, EyeFinder
from sparsecade.eyes.landmarks import fit_box
from sparsecade.io.arrays import as_grey

_SIDE = 96  # the shorter side of the copy that is scanned
_BORDER = 24  # around it, so that a tight crop has room for a window
_SHARES = (0.9, 1.2, 0.65)  # of the shorter side, for boxes in the middle


@functools.cache
def _detector() -> Detector:
    return Detector.load("face", threshold=0)


def locate_in_crop(finder: EyeFinder, image: np.ndarray) -> Face:
    """The face that fits best, from the detector's best box and from boxes in the middle of the picture."""
    grey = as_grey(image)
    rows, columns = grey.shape
    middle = complex(columns, rows) / 2 + 0.07j * rows
    boxes = [_square(middle, share * min(rows, columns), grey) for share in _SHARES]
    best = max((finder.locate(grey, box) for box in [*_detected(grey), *boxes]), key=lambda face: face.fit)
    centre, edge = fit_box(best.chip.to_image(best.points))
    return finder.locate(grey, _square(centre, LOOSENESS * abs(edge), grey)) if best.clear else best


def _detected(grey: np.ndarray) -> list[tuple[float, ...]]:
    ratio = min(_SIDE / min(grey.shape), 4 * _SIDE / max(grey.shape))
    size = [max(round(length * ratio), 1) for length in grey.shape[::-1]]
    small = np.pad(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), _BORDER, mode="edge")
    boxes = [found.box for found in _detector().detect(small)[:1]]
    return [_square(complex(x + w / 2 - _BORDER, y + h / 2 - _BORDER) / ratio, w / ratio, grey) for x, y, w, h in boxes]


def _square(centre: complex, side: float, grey: np.ndarray) -> tuple[float, ...]:
    """A box whose centre lies on the image."""
    rows, columns = grey.shape
    side = min(max(side, 1), 2 * min(rows, columns))
    x, y = min(max(centre.real, 0), columns), min(max(centre.imag, 0), rows)
    return x - side / 2, y - side / 2, side, side
