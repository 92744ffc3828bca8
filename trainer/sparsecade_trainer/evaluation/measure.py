"""Measuring a model on labelled pictures. docs/evaluation.md defines the figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError
from sparsecade_trainer.datasets import Picture, Problem, read_backgrounds, read_dataset
from sparsecade_trainer.datasets.classes import require_one_class
from sparsecade_trainer.datasets.loading import map_pictures
from sparsecade_trainer.evaluation.scoring import FALSE, OVERLAP, Curve, Scene, fit_style, match, restyled

FALSE_COUNTS = (0, 1, 2, 5, 10, 20, 50, 100)
_TILE_BEYOND = 1.5  # times the largest crop's side; a larger background is cut into crop-sized windows


@dataclass(frozen=True)
class SceneFigures:
    """`recall`, `precision` and `false` hold at `threshold`; the rest is over all thresholds."""

    pictures: int
    objects: int
    threshold: float
    recall: float
    precision: float | None  # None if nothing was detected
    false: int
    average_precision: float
    recall_at_false: dict[int, float]
    threshold_at_false: dict[int, float | None]  # None where even the best detection is one too many
    box_style: list[float] | None  # the shift and stretch that was applied, if one was asked for
    recall_if_fitted: float  # at `threshold`, had the boxes' style been fitted
    curve: list[tuple[float, float, int]]  # threshold, recall, false


@dataclass(frozen=True)
class CropFigures:
    """Each crop is one window. Without backgrounds there is no false rate and no equal error rate."""

    objects: int
    backgrounds: int
    hit_rate: float
    false_rate: float | None
    equal_error_rate: float | None


def evaluate(
    detector: Detector,
    data: Sequence[str | Path],
    backgrounds: Sequence[str | Path] = (),
    *,
    class_name: str | None = None,
    false_counts: Sequence[int] = FALSE_COUNTS,
    overlap: float = OVERLAP,
    fit_boxes: bool = False,
    jobs: int | None = None,
) -> tuple[SceneFigures | CropFigures, list[Problem]]:
    """The figures for annotated scenes or for crops, and the problems met. Unreadable pictures do not count."""
    labelled = read_dataset(data, class_name or ())
    require_one_class(labelled.pictures)
    plain = read_backgrounds(backgrounds, apart_from=labelled)
    pictures, problems = labelled.pictures + plain.pictures, labelled.problems + plain.problems
    kinds = {picture.is_crop for picture in labelled.pictures if picture.labels}
    if len(kinds) > 1:
        raise InputError("Crops and annotated scenes have different figures: evaluate them one after the other")

    figures: SceneFigures | CropFigures | None
    if kinds == {True}:
        figures = _on_crops(detector, pictures, problems, jobs)
    else:
        scenes = _scan(detector, pictures, problems, jobs)
        figures = score_scenes(scenes, detector.threshold, false_counts, overlap, fit_boxes)
    if figures is None or not figures.objects:
        cause = f" The first problem: {problems[0]}" if problems else ""
        raise InputError(f"{', '.join(labelled.names)}: no labelled object to measure on.{cause}")
    return figures, problems


def score_scenes(
    scenes: Sequence[Scene],
    threshold: float,
    false_counts: Sequence[int] = FALSE_COUNTS,
    overlap: float = OVERLAP,
    fit_boxes: bool = False,
) -> SceneFigures:
    """The figures for any detector's output."""
    style = fit_style(scenes)
    fitted = _curve([restyled(scene, style) for scene in scenes], overlap)
    curve = fitted if fit_boxes else _curve(scenes, overlap)
    point, recall = curve.at_threshold(threshold), curve.recall.tolist()
    hits, false = int(curve.hits[point]), int(curve.false[point])
    best = {count: curve.at_false(count) for count in sorted(false_counts)}
    return SceneFigures(
        pictures=len(scenes),
        objects=curve.objects,
        threshold=threshold,
        recall=recall[point],
        precision=hits / (hits + false) if hits + false else None,
        false=false,
        average_precision=curve.average_precision(),
        recall_at_false={count: recall[at] for count, at in best.items()},
        threshold_at_false={count: curve.threshold_for(count) for count in best},
        box_style=style.tolist() if fit_boxes else None,
        recall_if_fitted=float(fitted.recall[fitted.at_threshold(threshold)]),
        curve=list(zip(curve.thresholds.tolist(), recall, curve.false.tolist(), strict=True))[1:],
    )


def _curve(scenes: Sequence[Scene], overlap: float) -> Curve:
    outcomes = np.concatenate([np.empty(0), *(match(scene, overlap) for scene in scenes)])
    scores = np.concatenate([np.empty(0), *(scene.scores for scene in scenes)])
    objects = sum(int((~scene.ignore).sum()) for scene in scenes)
    return Curve.of(scores[outcomes >= 0], scores[outcomes == FALSE], objects)


def _scan(detector: Detector, pictures: list[Picture], problems: list[Problem], jobs: int | None) -> list[Scene]:
    keen = Detector(detector.model, min_size=detector.min_size, max_size=detector.max_size, threshold=0)

    def scan(picture: Picture, grey: np.ndarray) -> Scene:
        truth = np.array([label.box for label in picture.labels], float).reshape(-1, 4)
        ignore = np.array([label.ignore for label in picture.labels], bool)
        return Scene.of(truth, ignore | (truth[:, 2:] == 0).any(axis=1), keen.detect(grey))

    scenes, unread = map_pictures(scan, pictures, jobs, "Scanning")
    problems += unread
    return scenes


def _on_crops(
    detector: Detector, pictures: list[Picture], problems: list[Problem], jobs: int | None
) -> CropFigures | None:
    sizes = np.array([picture.size for picture in pictures if picture.is_crop])
    (width, height), largest = np.median(sizes, axis=0).astype(int), sizes.max(axis=0)

    def grade(picture: Picture, grey: np.ndarray) -> tuple[bool, np.ndarray]:
        windows = [grey]
        if not picture.is_crop and (grey.shape[::-1] > _TILE_BEYOND * largest).any():
            rows, columns = range(0, grey.shape[0] - height + 1, height), range(0, grey.shape[1] - width + 1, width)
            windows = [grey[y : y + height, x : x + width] for y in rows for x in columns] or windows
        return picture.is_crop, detector.grade(windows)

    graded, unread = map_pictures(grade, pictures, jobs, "Classifying")
    problems += unread
    objects, others = (
        np.concatenate([np.empty(0), *(grades for is_crop, grades in graded if is_crop == wanted)])
        for wanted in (True, False)
    )
    if not len(objects):
        return None
    return CropFigures(
        objects=len(objects),
        backgrounds=len(others),
        hit_rate=float((objects >= 0).mean()),
        false_rate=float((others >= 0).mean()) if len(others) else None,
        equal_error_rate=Curve.of(objects, others, len(objects)).equal_error_rate() if len(others) else None,
    )
