"""A face whose landmarks are known, and its alignment."""

from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.detect.detections import Point
from sparsecade.eyes.chip import Chip
from sparsecade.eyes.landmarks import fit_box

ALIGNED = 64  # the side of an aligned face
MIN_FIT = 0.35
_SPAN = 1.3  # of the face's box: an aligned face reaches from the hairline to the chin
_RAISE = 0.05  # of the box


class Face(NamedTuple):
    """`points` are the eyes, the nose and the mouth on the chip. `fit` is near 1 on a face and near 0 elsewhere."""

    chip: Chip
    points: np.ndarray
    fit: float

    @property
    def clear(self) -> bool:
        """Whether the points can be trusted."""
        return self.fit >= MIN_FIT

    @property
    def eyes(self) -> tuple[Point, Point]:
        """In pixels of the image, image-left first."""
        left, right = sorted((round(p.real, 2), round(p.imag, 2)) for p in self.chip.to_image(self.points[:2]).tolist())
        return left, right

    def aligned(self) -> np.ndarray:
        """The face in grey, ALIGNED pixels square, with its eyes and mouth as near their mean places as can be."""
        corner, step = aligned_grid(self.points)
        matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self.chip.grey, matrix, (ALIGNED, ALIGNED), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def aligned_grid(points: np.ndarray) -> tuple[complex, complex]:
    """Pixel p of the aligned face lies at `corner + step * p` on the chip. People files depend on this geometry."""
    centre, edge = fit_box(points)
    step = edge * _SPAN / ALIGNED
    return centre - 1j * _RAISE * edge - step * (ALIGNED - 1) / 2 * (1 + 1j), step
