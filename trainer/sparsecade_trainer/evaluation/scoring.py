"""Matching detections to labelled boxes, and the figures that follow from the matches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsecade.detect.boxes import iou
from sparsecade.detect.detections import Detection

OVERLAP = 0.5  # intersection over union that makes a hit
OVERLAP_TO_IGNORE = 0.25
OVERLAP_TO_FIT = 0.2
FALSE, IGNORED = -1, -2


class Scene(NamedTuple):
    """One picture's labelled boxes and its detections, best first. Boxes are rows of x, y, w, h."""

    truth: np.ndarray
    ignore: np.ndarray
    found: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, ignore: np.ndarray, detections: Sequence[Detection]) -> "Scene":
        """The scene for what `Detector.detect` returned."""
        found = np.array([detection.box for detection in detections], float).reshape(-1, 4)
        return cls(truth, ignore, found, np.array([detection.score for detection in detections], float))


def match(scene: Scene, overlap: float = OVERLAP) -> np.ndarray:
    """For each detection, the row of the object that it is the first to hit, or FALSE, or IGNORED."""
    outcome = np.full(len(scene.found), FALSE)
    if len(scene.found) and len(scene.truth):
        overlaps = iou(scene.found, scene.truth)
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

    def average_precision(self) -> float:
        """The area under the precision-recall curve, each precision raised to the best at a higher recall."""
        precision = self.hits / np.maximum(self.hits + self.false, 1)
        return float(np.diff(self.recall) @ np.maximum.accumulate(precision[::-1])[::-1][1:])

    def equal_error_rate(self) -> float:
        """Where the miss rate meets the false rate, for a curve that ends by keeping every object and negative."""
        false_rate = self.false / self.false[-1]
        return float(np.interp(0, false_rate - (1 - self.recall), false_rate))
