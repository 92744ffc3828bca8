"""Naming single faces."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from sparsecade.detect.detections import Detection
from sparsecade.errors import InputError
from sparsecade.eyes import EyeFinder, Face
from sparsecade.eyes.crops import locate_in_crop
from sparsecade.recognition.people import People, read_people
from sparsecade.recognition.symmetry import gain_of_face, gain_of_person
from sparsecade.recognition.templates import fit_templates

DEFAULT_THRESHOLD = 0.5
HALFWAY = 0.25  # similarities are scaled so that this one scores 0.5, whatever the describer
_SPREAD = 0.05  # the similarity that multiplies a score's odds by e


class Match(NamedTuple):
    """`name` is None for a stranger. `score`, in 0 to 1, is that of the `nearest` person, named or not."""

    name: str | None
    nearest: str | None
    score: float


class Recogniser:
    """Names the faces of enrolled people. Images are grey or BGR arrays. One recogniser may serve several threads.

    A face gets the nearest person's name if its score reaches `threshold`: 0 always names, and 1 never does.
    """

    def __init__(self, people: People, threshold: float | None = None) -> None:
        self.threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        if not 0 <= self.threshold <= 1:
            raise InputError(f"the naming threshold must lie in 0 to 1, not {threshold}")
        self.names = people.names
        self.describer = people.describer
        self.finder = EyeFinder.load()
        self._templates = fit_templates(map(people.descriptors, people.people), self.describer.dimensions)
        symmetries = (self.describer.symmetry(people.descriptors(person).mean(axis=0)) for person in people.people)
        gains = np.array([gain_of_person(symmetry) for symmetry in symmetries], np.float32)
        self._scales = gains * HALFWAY / max(self.describer.halfway_among(len(self.names)), 0.01)

    @classmethod
    def load(cls, people_path: str | Path, threshold: float | None = None) -> Self:
        """A recogniser for the people in a file that `sparsecade enroll` wrote."""
        return cls(read_people(people_path), threshold)

    def identify(self, image: np.ndarray, box: Sequence[float] | None = None) -> Match:
        """Who the face in `box` is. Without a box, the image is a crop that shows one face."""
        similarities = self.compare(
            locate_in_crop(self.finder, image) if box is None else self.finder.locate(image, box)
        )
        return Match(None, None, 0.0) if similarities is None else self.decide(similarities)

    def annotate(self, image: np.ndarray, detections: Iterable[Detection]) -> list[Detection]:
        """The detections with their `name`."""
        return [dataclasses.replace(found, name=self.identify(image, found.box).name) for found in detections]

    def compare(self, face: Face) -> np.ndarray | None:
        """The face's similarity to each person; None for an unclear face, unless every face is to be named."""
        return self.similarities(face.aligned()) if face.clear or self.threshold == 0 else None

    def similarities(self, aligned: np.ndarray) -> np.ndarray:
        """How like each person an aligned face is, in the order of `names`."""
        descriptor = self.describer.describe(aligned)
        gain = gain_of_face(self.describer.symmetry(descriptor))
        return gain * self._scales * self._templates.similarities(descriptor)

    def decide(self, similarities: np.ndarray) -> Match:
        """The match for a similarity to each person."""
        if not self.names:
            return Match(None, None, 0.0)
        best = int(similarities.argmax())
        score = float(1 / (1 + np.exp((HALFWAY - float(similarities[best])) / _SPREAD)))
        return Match(self.names[best] if score >= self.threshold else None, self.names[best], score)

    def warm_up(self) -> None:
        """Compile the kernels now, so that the first face does not wait for them."""
        self.similarities(self.finder.locate(np.zeros((64, 64), np.uint8), (8, 8, 48, 48)).aligned())
