"""Judging a model on the pictures that training never saw, with the runtime's own detector."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.detect.detector import Detector
from sparsecade.model.schema import Model
from sparsecade.parallel import cores
from sparsecade_trainer.evaluation.scoring import FALSE, Curve, Scene, match
from sparsecade_trainer.material import Material
from sparsecade_trainer.material.window import in_window_shape

SAMPLE_PIXELS = 4_000_000
_MAX_FALSE_IN_SAMPLE = 800
_MARGIN = 0.25  # of a crop's size, on each side


@dataclass(frozen=True)
class Validation:
    """The score of each held-out object, 0 for a miss, and of each false detection on the held-out pictures."""

    objects: np.ndarray  # indices into the material's crops
    object_scores: np.ndarray
    false_scores: np.ndarray
    megapixels: float  # that false detections were counted on
    backgrounds: np.ndarray  # indices of those pictures

    @property
    def pictures(self) -> int:
        """How many pictures were scanned for false detections."""
        return len(self.backgrounds)

    def rescaled(self, old_halfway: float, new_halfway: float) -> "Validation":
        """The scores that the model gives once its `halfway` is changed."""

        def rescale(scores: np.ndarray) -> np.ndarray:
            return scores * old_halfway / (scores * old_halfway + (1 - scores) * new_halfway)

        return replace(self, object_scores=rescale(self.object_scores), false_scores=rescale(self.false_scores))

    def curve(self) -> Curve:
        """Recall against false detections."""
        return Curve.of(self.object_scores[self.object_scores > 0], self.false_scores, len(self.objects))


class Scanned(NamedTuple):
    """What the detector made of one background."""

    box_scores: np.ndarray  # for each labelled box, 0 if it was missed
    false_boxes: np.ndarray
    false_scores: np.ndarray
    pixels: int


def judge(model: Model, material: Material, jobs: int | None = None, like: Validation | None = None) -> Validation:
    """Objects from photos are sought in their photo, and those given as crops in their padded crop.

    With `like`, the backgrounds are those of that judgement, so that the false detections can be compared.
    """
    indices = np.flatnonzero(material.backgrounds.held_out) if like is None else like.backgrounds
    scanned = scan_backgrounds(model, material, indices, jobs, whole=like is not None)

    detector = Detector(model, threshold=0)
    truth = np.array([[0.5, 0.5, 2, 2]]) * np.tile(material.window, 2)

    def score(index: int) -> float:
        origin = material.origins[index]
        if origin.background in scanned:
            return scanned[origin.background].box_scores[origin.row]
        scene = Scene.of(truth, np.array([False]), detector.detect(material.crops[index]))
        return scene.scores[match(scene) == 0].sum()

    objects = np.flatnonzero(material.held_out)
    return Validation(
        objects=objects,
        object_scores=np.array([score(index) for index in objects.tolist()], float),
        false_scores=np.concatenate([np.empty(0), *(each.false_scores for each in scanned.values())]),
        megapixels=sum(each.pixels for each in scanned.values()) / 1e6,
        backgrounds=np.array(list(scanned), int),
    )


def scan_backgrounds(
    model: Model, material: Material, indices: np.ndarray, jobs: int | None, *, whole: bool = False
) -> dict[int, Scanned]:
    """Scan backgrounds at threshold 0. One that is no larger than the given crops is padded as they are.

    A model that fires almost everywhere is slow to scan, and a sample says as much about it. So unless the `whole`
    is asked for, such a model gets only the sample.
    """
    detector = Detector(model, threshold=0)
    crop_sizes = [origin.box[:1:-1] for origin in material.origins if origin.background is None]
    crop_shape = np.median(crop_sizes, axis=0) * (1 + _MARGIN) if crop_sizes else np.zeros(2)

    def scan(index: int) -> Scanned:
        grey, boxes, ignore, _ = material.backgrounds[index]
        down = across = 0
        if not len(boxes) and (grey.shape <= crop_shape).all():
            down, across = (round(side * _MARGIN) for side in grey.shape)
            grey = cv2.copyMakeBorder(grey, down, down, across, across, cv2.BORDER_REFLECT)
        truth = boxes.copy()
        for row in np.flatnonzero(~ignore):
            truth[row] = in_window_shape(boxes[row], material.window)
        scene = Scene.of(truth, ignore, detector.detect(grey))
        outcome = match(scene)
        box_scores = np.zeros(len(boxes))
        box_scores[outcome[outcome >= 0]] = scene.scores[outcome >= 0]
        false = outcome == FALSE
        return Scanned(box_scores, scene.found[false] - (across, down, 0, 0), scene.scores[false], grey.size)

    order = np.random.default_rng(0).permutation(indices).tolist()
    sample = order[: np.searchsorted(np.cumsum(material.backgrounds.pixels[order]), SAMPLE_PIXELS) + 1]
    with ThreadPoolExecutor(jobs or cores()) as pool:
        scanned = list(pool.map(scan, sample))
        if whole or sum(len(each.false_scores) for each in scanned) <= _MAX_FALSE_IN_SAMPLE:
            scanned += pool.map(scan, order[len(sample) :])
    return dict(zip(order, scanned, strict=False))
