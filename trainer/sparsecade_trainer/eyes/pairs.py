"""Training labels for the eye-pair cascade, from the faces' key points."""

import cmath
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sparsecade.eyes.finder import PAIR_WIDTH
from sparsecade_trainer.datasets import Dataset, Label, read_dataset
from sparsecade_trainer.eyes.faces import has_landmarks

WINDOW = (40, 20)
_MIN_FACE = 48
_MAX_TILT = np.radians(10)
_MIN_SPREAD = 0.38  # of the face's box: nearer eyes belong to a turned head


def read_pairs(paths: Sequence[Path], pictures: int, seed: int = 0) -> Dataset:
    """A random choice of the pictures that show a level pair of eyes. The rest of each face gives negatives."""
    dataset = read_dataset(paths)
    paired = [dataclasses.replace(each, labels=tuple(map(pair_label, each.labels))) for each in dataset.pictures]
    usable = [picture for picture in paired if any(not label.ignore for label in picture.labels)]
    chosen = np.sort(np.random.default_rng(seed).permutation(len(usable))[:pictures])
    return dataclasses.replace(dataset, pictures=[usable[index] for index in chosen])


def pair_label(face: Label) -> Label:
    """The box around a face's eyes. A face that is small, tilted or turned is ignored whole."""
    if face.points and has_landmarks(face, _MIN_FACE):
        left, right = (complex(*point) for point in face.points[:2])
        distance, tilt = cmath.polar(right - left)
        if abs(tilt) <= _MAX_TILT and distance >= _MIN_SPREAD * face.box[2]:
            width, height = PAIR_WIDTH * distance, PAIR_WIDTH * distance * WINDOW[1] / WINDOW[0]
            corner = (left + right) / 2 - complex(width - 1, height - 1) / 2
            return Label((corner.real, corner.imag, width, height), where=face.where)
    return Label(face.box, ignore=True, where=face.where)
