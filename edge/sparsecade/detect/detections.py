"""What a detector, a watcher and a recogniser hand back."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

Box = tuple[int, int, int, int]
Point = tuple[float, float]

FACE, PERSON = "face", "person"  # the labels of the shipped models


def is_person(label: str | None) -> bool:
    """Whether a label is that of whole people, in any letter case."""
    return label is not None and label.lower() == PERSON


@dataclass(frozen=True, slots=True)
class Detection:
    """One object. `box` is x, y, width and height, inside the image; `score` lies in 0 to 1."""

    box: Box
    score: float
    track: int | None = None
    eyes: tuple[Point, Point] | None = None
    name: str | None = None
    label: str | None = None


def may_be_face(found: Detection) -> bool:
    """Whether to look for eyes and a name. One's own face model can have any label, so only people are left out."""
    return not is_person(found.label)


@dataclass(frozen=True, slots=True)
class Detections:
    """The objects of one image as arrays with a row for each, which is how the steps of the pipeline pass them on."""

    boxes: np.ndarray  # (n, 4) integers: x, y, width and height
    scores: np.ndarray  # (n,)
    labels: np.ndarray  # (n,) class names, as objects

    @classmethod
    def of(cls, detections: Iterable[Detection]) -> "Detections":
        """The arrays for a list of detections."""
        rows = list(detections)
        if not rows:
            return NOTHING
        boxes, scores, labels = zip(*((found.box, found.score, found.label) for found in rows), strict=True)
        return cls(np.array(boxes, np.int64), np.array(scores, float), np.array(labels, object))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> "Detections":
        """The rows that a mask, a slice or an array of indices selects."""
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows])

    def merged(self, other: "Detections") -> "Detections":
        """Both sets in one, surest first. Each must be in that order already."""
        if not self or not other:
            return self or other
        scores = np.concatenate([self.scores, other.scores])
        both = Detections(
            np.concatenate([self.boxes, other.boxes]), scores, np.concatenate([self.labels, other.labels])
        )
        return both[np.argsort(-scores, kind="stable")]

    def as_list(self) -> list[Detection]:
        """The form that users get."""
        rows = zip(self.boxes.tolist(), self.scores.tolist(), self.labels.tolist(), strict=True)
        return [Detection((x, y, width, height), score, label=label) for (x, y, width, height), score, label in rows]


NOTHING = Detections(np.empty((0, 4), np.int64), np.empty(0), np.empty(0, object))
