"""From a face's box to its eyes, by a regression that starts from the box or from the eye-pair cascade."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from sparsecade.detect.detections import Detection, Point
from sparsecade.detect.detector import Detector
from sparsecade.eyes.chip import CENTRE, FACE, Chip, cut_chip
from sparsecade.eyes.face import Face
from sparsecade.eyes.landmarks import MEAN_SHAPE, START, refine, shipped_weights

MIN_FACE = 40
LOOSENESS = 1.08  # the shipped face model's boxes against the training labels
PAIR_WIDTH = 2.0  # of an eye pair's box, in eye distances
_EYES = MEAN_SHAPE[:2].mean()
_EYE_DISTANCE = abs(MEAN_SHAPE[1] - MEAN_SHAPE[0])
_MIDDLE = CENTRE + FACE * _EYES
_SEARCH = np.array([[_MIDDLE.real - 7, _MIDDLE.imag - 7, 15, 15, 40, 62]], int)  # a pair's centre and width on a chip
_GOOD_FIT = 0.5


class EyeFinder:
    """Finds the eyes in a face's box. Images are grey or BGR arrays. One finder may serve several threads."""

    def __init__(self, cascade: Detector | None, weights: np.ndarray) -> None:
        self._cascade = cascade
        self._weights = weights

    @classmethod
    @functools.cache
    def load(cls, *, cascade: bool = False) -> Self:
        """The shipped finder. With `cascade`, the paper's eye-pair cascade gives the start, which is slower."""
        return cls(Detector.load("eyes", threshold=0) if cascade else None, shipped_weights())

    def find(self, image: np.ndarray, box: Sequence[float]) -> tuple[Point, Point] | None:
        """Both eyes, image-left first; None if the box is under MIN_FACE pixels wide or shows no pair of eyes."""
        face = self.locate(image, box)
        return face.eyes if face.clear and box[2] >= MIN_FACE else None

    def annotate(self, image: np.ndarray, detections: Iterable[Detection]) -> list[Detection]:
        """The detections with their `eyes`."""
        return [
            dataclasses.replace(found, eyes=self.find(image, found.box) if found.box[2] >= MIN_FACE else None)
            for found in detections
        ]

    def align(self, image: np.ndarray, box: Sequence[float]) -> np.ndarray | None:
        """The face upright, as a 64x64 grey array; None if the box shows no face."""
        face = self.locate(image, box)
        return face.aligned() if face.clear else None

    def locate(self, image: np.ndarray, box: Sequence[float]) -> Face:
        """The best landmarks in a box of any size, however badly they fit."""
        chip = cut_chip(image, box, LOOSENESS)
        start = self._pair(chip) if box[2] >= MIN_FACE else None
        face = self._refine(chip, START if start is None else start)
        if face.fit < _GOOD_FIT:  # a misleading pair, or a start too far off for one pass
            face = max(face, self._refine(chip, face.points if start is None else START), key=lambda tried: tried.fit)
        return face

    def _pair(self, chip: Chip) -> np.ndarray | None:
        """The mean shape, placed on the cascade's best eye pair."""
        pairs = self._cascade.detect(chip.grey, _SEARCH, reach=0) if self._cascade else []
        if not pairs:
            return None
        x, y, width, height = pairs[0].box
        middle = complex(x + (width - 1) / 2, y + (height - 1) / 2)
        return middle + width / PAIR_WIDTH / _EYE_DISTANCE * (MEAN_SHAPE - _EYES)

    def _refine(self, chip: Chip, start: np.ndarray) -> Face:
        return Face(chip, *refine(chip.grey, start, self._weights))
