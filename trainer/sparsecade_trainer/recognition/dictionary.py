"""The over-complete dictionary: LBP histograms over rectangles of many sizes and shapes."""

import itertools
from collections.abc import Iterable

import numpy as np

from sparsecade.eyes.face import ALIGNED
from sparsecade.recognition.lbp import paired_histograms

BAND = (0.45, 1.25)  # the sigmas of the illumination normalisation, in radii
RADII = (2, 4)
SIDES = (12, 20, 30)


def dictionary() -> np.ndarray:
    """Groups as rows of radius, x, y, width, height. Neighbours of one shape overlap by about half.

    Their centres lie in the face's left half, since each is also counted in the mirror image.
    """
    spans = [
        (int(start), side)
        for side in SIDES
        for start in np.linspace(0, ALIGNED - side, round(1.7 * (ALIGNED - side) / side) + 1).round()
    ]
    left = [(x, width) for x, width in spans if 2 * x + width <= ALIGNED]
    return np.array([(r, x, y, w, h) for r, (x, w), (y, h) in itertools.product(RADII, left, spans)])


def histogram_matrix(faces: Iterable[np.ndarray], groups: np.ndarray) -> np.ndarray:
    """One row of histograms for each aligned face: the mean of its own and its mirror image's."""
    return np.array([paired_histograms(face, groups, BAND).mean(axis=0) for face in faces])
