"""A face and its surroundings at one fixed size, so that later steps cost the same for every face."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.errors import InputError
from sparsecade.io.arrays import as_grey

FACE = 56  # the side of the face's box in a chip
SIDE = 96
CENTRE = complex(SIDE - 1, SIDE - 1) / 2


class Chip(NamedTuple):
    """Points are complex numbers, x + iy. Chip point p is image point `origin + step * p`.

    A chip's points are whole at pixel centres. An image's are whole at pixel corners, as boxes and COCO's points are.
    """

    grey: np.ndarray  # (SIDE, SIDE), with the box in the middle
    origin: complex
    step: float

    def to_image(self, points: np.ndarray) -> np.ndarray:
        return self.origin + self.step * points

    def from_image(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / self.step


def cut_chip(image: np.ndarray, box: Sequence[float], looseness: float = 1.0) -> Chip:
    """The chip of the face in `box` (x, y, width, height). The image's edge is repeated where the chip passes it.

    `looseness` is the box's size against that of a training label.
    """
    as_grey(image[:1, :1] if isinstance(image, np.ndarray) and image.ndim > 1 else image)  # checks, converts nothing
    x, y, width, height = box
    rows, columns = image.shape[:2]
    if not (0 < width <= 4 * columns and 0 < height <= 4 * rows and -width < x < columns and -height < y < rows):
        raise InputError(f"the box {tuple(box)} does not lie on the {columns}x{rows} image")
    step = max(width, height) / looseness / FACE  # a box that the image's edge has cut keeps its longer side
    origin = complex(x + width / 2, y + height / 2) - step * CENTRE
    samples = 1 if step <= 1.25 else 2 if step <= 5 else 4  # each way, averaged into one pixel of the chip
    fine = step / samples
    first = origin - (step - fine + 1) / 2 * (1 + 1j)  # the first sample, whole at pixel centres
    left, top = max(int(first.real), 0), max(int(first.imag), 0)
    reach = int(step * SIDE) + 2
    part = image[top : top + reach, left : left + reach]
    if step <= 5:  # convert whichever has fewer pixels
        part = as_grey(part)
    matrix = np.array([[fine, 0, first.real - left], [0, fine, first.imag - top]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    grey = as_grey(cv2.warpAffine(part, matrix, (SIDE * samples,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE))
    return Chip(cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA), origin, step)
