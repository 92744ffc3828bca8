"""The over-complete dictionary: LBP histograms over rectangles of many sizes and shapes."""

import itertools
from collections.abc import Iterable

import numpy as np

from sparsecade.eyes.face import ALIGNED
from sparsecade.recognition.illumination import normalise
from sparsecade.recognition.lbp import histograms

BAND = (1.2, 4.0)  # the sigmas of the illumination normalisation
RADII = (2, 3)
SIDES = (12, 16, 22, 30)


def dictionary() -> np.ndarray:
    """Groups as rows of radius, x, y, width, height. Neighbours of one shape overlap by about half."""
    spans = [
        (int(start), side)
        for side in SIDES
        for start in np.linspace(0, ALIGNED - side, round(1.7 * (ALIGNED - side) / side) + 1).round()
    ]
    return np.array([(r, x, y, w, h) for r, (x, w), (y, h) in itertools.product(RADII, spans, spans)])


def histogram_matrix(faces: Iterable[np.ndarray], groups: np.ndarray) -> np.ndarray:
    """One row of histograms for each aligned face."""
    return np.array([histograms(normalise(face, BAND), groups) for face in faces])
