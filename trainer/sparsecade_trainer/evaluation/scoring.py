"""Matching detections to labelled boxes, and the figures that follow from the matches."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sparsecade.detect.boxes import iou
from sparsecade.detect.detections import Detection

OVERLAP = 0.5  # intersection over union that makes a hit
TIGHT_OVERLAP = 0.75
OVERLAP_TO_IGNORE = 0.25
OVERLAP_TO_FIT = 0.2
FALSE, IGNORED = -1, -2
_NO_CLASSES = np.empty(0, object)

Class = TypeVar("Class", bound=Hashable)


class Scene(NamedTuple):
    """One picture's labelled boxes and its detections, best first. Boxes are rows of x, y, w, h.

    The two arrays of classes hold names or numbers. They can be left out where there is one class.
    """

    truth: np.ndarray
    ignore: np.ndarray
    found: np.ndarray
    scores: np.ndarray
    truth_classes: np.ndarray = _NO_CLASSES  # None for a box to ignore that excuses detections of every class
    found_classes: np.ndarray = _NO_CLASSES

    @classmethod
    def of(cls, truth: np.ndarray, ignore: np.ndarray, detections: Sequence[Detection]) -> "Scene":
        """The scene of one class, for what `Detector.detect` returned."""
        found = np.array([detection.box for detection in detections], float).reshape(-1, 4)
        return cls(truth, ignore, found, np.array([detection.score for detection in detections], float))

    def of_class(self, name: Hashable) -> "Scene":
        """The labelled boxes and the detections that count for one class."""
        labelled = np.array([each is None or each == name for each in self.truth_classes], bool)
        detected = self.found_classes == name
        return Scene(self.truth[labelled], self.ignore[labelled], self.found[detected], self.scores[detected])

    def with_detections(self, rows: np.ndarray) -> "Scene":
        """The scene with only the detections that a mask selects."""
        classes = self.found_classes[rows] if len(self.found_classes) else _NO_CLASSES
        return self._replace(found=self.found[rows], scores=self.scores[rows], found_classes=classes)


def match(scene: Scene, overlap: float = OVERLAP) -> np.ndarray:
    """For each detection, the row of the object that it is the first to hit, or FALSE, or IGNORED.

    Only an object of the detection's own class can be hit.
    """
    outcome = np.full(len(scene.found), FALSE)
    if len(scene.found) and len(scene.truth):
        overlaps = iou(scene.found, scene.truth)
        if len(scene.truth_classes):
            for_all = np.array([each is None for each in scene.truth_classes])
            overlaps *= (scene.found_classes[:, None] == scene.truth_classes) | for_all
        outcome[(overlaps[:, scene.ignore] >= OVERLAP_TO_IGNORE).any(axis=1)] = IGNORED
        overlaps[:, scene.ignore] = 0
        for index in np.flatnonzero(overlaps.max(axis=1) >= overlap):
            if overlaps[index, row := overlaps[index].argmax()] >= overlap:
                outcome[index] = row
                overlaps[:, row] = 0
    return outcome


def fit_style(scenes: Sequence[Scene]) -> np.ndarray:
    """The median shift and stretch (dx, dy, sx, sy), in box sizes, from a detection to the object under it."""
    moves = []
    for scene in scenes:
        if len(scene.found) and len(objects := scene.truth[~scene.ignore]):
            near = iou(objects, scene.found) > OVERLAP_TO_FIT
            targets, boxes = objects[near.any(axis=1)], scene.found[near.argmax(axis=1)[near.any(axis=1)]]
            moves += list(np.hstack([targets[:, :2] - boxes[:, :2], targets[:, 2:]]) / np.tile(boxes[:, 2:], 2))
    return np.median(moves, axis=0) if moves else np.array([0.0, 0, 1, 1])


def restyled(scene: Scene, style: np.ndarray) -> Scene:
    """The scene with its detections shifted and stretched."""
    corners, sizes = scene.found[:, :2], scene.found[:, 2:]
    return scene._replace(found=np.hstack([corners + sizes * style[:2], sizes * style[2:]]))


class Curve(NamedTuple):
    """How many hits and false detections each threshold keeps. Thresholds fall, and the first keeps nothing."""

    thresholds: np.ndarray
    hits: np.ndarray
    false: np.ndarray
    objects: int

    @classmethod
    def of(cls, hit_scores: np.ndarray, false_scores: np.ndarray, objects: int) -> "Curve":
        """The curve with a point at each distinct score."""
        thresholds = np.append(np.inf, np.unique(np.concatenate([hit_scores, false_scores]))[::-1])
        hits, false = (len(s) - np.searchsorted(np.sort(s), thresholds) for s in (hit_scores, false_scores))
        return cls(thresholds, hits, false, objects)

    @property
    def recall(self) -> np.ndarray:
        """The share of the objects found at each threshold."""
        return self.hits / max(self.objects, 1)

    @property
    def precision(self) -> np.ndarray:
        """The share of the detections that are hits at each threshold; 0 where there is none."""
        return self.hits / np.maximum(self.hits + self.false, 1)

    @property
    def f1(self) -> np.ndarray:
        """The harmonic mean of recall and precision at each threshold."""
        return 2 * self.hits / np.maximum(self.hits + self.false + self.objects, 1)

    def at_threshold(self, threshold: float) -> int:
        """The point that keeps the scores from `threshold` up."""
        return int((self.thresholds >= threshold).sum()) - 1

    def at_false(self, most: int) -> int:
        """The point with the best recall among those with at most this many false detections."""
        return int(self.hits[self.false <= most].argmax())

    def threshold_for(self, most: int) -> float | None:
        """The middle of the range of thresholds that give the best recall at this many false; None if that is 0."""
        if not (point := self.at_false(most)):
            return None
        return float(self.thresholds[point] + self.thresholds[self.false > most].max(initial=0)) / 2

    def best_f1(self) -> tuple[float, float | None]:
        """The highest F1, and the middle of the range of thresholds that give it; None if nothing is found."""
        if not (point := int(self.f1.argmax())):
            return 0.0, None
        return float(self.f1[point]), float(self.thresholds[point] + self.thresholds[point + 1 :].max(initial=0)) / 2

    def average_precision(self) -> float:
        """The area under the precision-recall curve, each precision raised to the best at a higher recall."""
        return float(np.diff(self.recall) @ np.maximum.accumulate(self.precision[::-1])[::-1][1:])

    def equal_error_rate(self) -> float:
        """Where the miss rate meets the false rate, for a curve that ends by keeping every object and negative."""
        false_rate = self.false / self.false[-1]
        return float(np.interp(0, false_rate - (1 - self.recall), false_rate))


def pooled_curve(scenes: Sequence[Scene], overlap: float = OVERLAP) -> Curve:
    """The curve of all the detections together, each matched within its class."""
    outcomes = np.concatenate([np.empty(0), *(match(scene, overlap) for scene in scenes)])
    scores = np.concatenate([np.empty(0), *(scene.scores for scene in scenes)])
    objects = sum(int((~scene.ignore).sum()) for scene in scenes)
    return Curve.of(scores[outcomes >= 0], scores[outcomes == FALSE], objects)


def class_curves(scenes: Sequence[Scene], classes: Sequence[Class], overlap: float = OVERLAP) -> dict[Class, Curve]:
    """Each class's curve."""
    parts: dict[Class, list[Scene]] = {name: [] for name in classes}
    for scene in scenes:
        present = {*scene.truth_classes.tolist(), *scene.found_classes.tolist()}
        for name in present.intersection(parts):
            parts[name].append(scene.of_class(name))
    return {name: pooled_curve(part, overlap) for name, part in parts.items()}


def mean_average_precision(curves: Iterable[Curve]) -> float:
    """The mean AP of the classes that have objects."""
    values = [curve.average_precision() for curve in curves if curve.objects]
    return sum(values) / max(len(values), 1)


def confusions(scenes: Sequence[Scene], threshold: float, overlap: float = OVERLAP) -> Counter[tuple[Any, Any]]:
    """How often a missed object lies under a detection of another class, by (its class, the detection's)."""
    counts: Counter[tuple[Any, Any]] = Counter()
    for scene in scenes:
        scene = scene.with_detections(scene.scores >= threshold)
        outcome = match(scene, overlap)
        missed = np.setdiff1d(np.flatnonzero(~scene.ignore), outcome)
        false = scene.with_detections(outcome == FALSE)
        mistaken = match(Scene(scene.truth[missed], scene.ignore[missed], false.found, false.scores), overlap)
        rows = missed[mistaken[mistaken >= 0]]
        if len(rows):
            pairs = zip(scene.truth_classes[rows].tolist(), false.found_classes[mistaken >= 0].tolist(), strict=True)
            counts.update(pairs)
    return counts
