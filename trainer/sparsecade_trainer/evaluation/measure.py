"""Running a model over labelled pictures to measure it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError
from sparsecade_trainer.datasets import Dataset, Picture, Problem, read_backgrounds, read_dataset
from sparsecade_trainer.datasets.loading import map_pictures
from sparsecade_trainer.evaluation.figures import FALSE_COUNTS, CropFigures, SceneFigures, score_scenes
from sparsecade_trainer.evaluation.pairing import Pairing, pair_classes
from sparsecade_trainer.evaluation.scoring import OVERLAP, Curve, Scene

_TILE_BEYOND = 1.5  # times the largest crop's side; a larger background is cut into crop-sized windows


def evaluate(
    detector: Detector,
    data: str | Path | Sequence[str | Path],
    backgrounds: str | Path | Sequence[str | Path] = (),
    *,
    class_name: str | Sequence[str] | None = None,
    false_counts: Sequence[int] = FALSE_COUNTS,
    overlap: float = OVERLAP,
    fit_boxes: bool = False,
    jobs: int | None = None,
) -> tuple[SceneFigures | CropFigures, list[Problem]]:
    """The figures for annotated scenes or for crops, and the problems met. Unreadable pictures do not count.

    `class_name` holds the values of `--class`. A set with splits is measured on its test split, else its valid one.
    """
    choices = [class_name] if isinstance(class_name, str) else class_name or []
    labelled = read_dataset([data] if isinstance(data, str | Path) else data, choices)
    plain = read_backgrounds([backgrounds] if isinstance(backgrounds, str | Path) else backgrounds, labelled)
    split = _keep_unseen_split(labelled)
    kinds = {picture.is_crop for picture in labelled.pictures if picture.labels}
    if len(kinds) > 1:
        raise InputError("Crops and annotated scenes have different figures: evaluate them one after the other")
    pairing = pair_classes(detector.classes, labelled, choices)
    pictures, problems = labelled.pictures + plain.pictures, labelled.problems + plain.problems

    figures: SceneFigures | CropFigures | None
    if kinds == {True}:
        figures = _on_crops(detector, pictures, problems, jobs)
    else:
        scenes = _scan(detector, pictures, pairing, problems, jobs)
        figures = score_scenes(scenes, detector.threshold, false_counts, overlap, fit_boxes, pairing.measured)
        figures = replace(figures, split=split)
    if figures is None or not figures.objects:
        failures = [problem for problem in problems if problem.failed]
        cause = f" The first problem: {failures[0]}" if failures else ""
        raise InputError(f"{', '.join(labelled.names)}: no labelled object to measure on.{cause}")
    return figures, problems


def _keep_unseen_split(dataset: Dataset) -> str | None:
    """Keep of each input the split that is fairest to measure on, and say which. Return the splits' names."""
    chosen: dict[int, str] = {}
    for source, name in enumerate(dataset.names):
        pictures = [picture for picture in dataset.pictures if picture.source == source]
        splits = {picture.split for picture in pictures if picture.labels}
        if split := next((split for split in ("test", "valid") if split in splits), None):
            chosen[source] = split
            if (count := sum(picture.split == split for picture in pictures)) == len(pictures):
                continue
            caveat = "" if split == "test" else ". Training set its thresholds on these, so they flatter it a little"
            dataset.note(name, f"measured on the {split} split, {count} of {len(pictures)} pictures{caveat}")
        elif "train" in splits:
            dataset.note(name, "these are training pictures, so the figures flatter a model that has learnt them")
    dataset.pictures = [each for each in dataset.pictures if each.split == chosen.get(each.source, each.split)]
    if len(chosen) == len(dataset.names):
        dataset.problems = [problem for problem in dataset.problems if problem.split in (None, *chosen.values())]
    kept = {class_name for picture in dataset.pictures for label in picture.labels if (class_name := label.name)}
    dataset.classes = tuple(name for name in dataset.classes if name in kept) or dataset.classes
    return ", ".join(sorted(set(chosen.values()))) or None


def _scan(
    detector: Detector, pictures: list[Picture], pairing: Pairing, problems: list[Problem], jobs: int | None
) -> list[Scene]:
    def scan(picture: Picture, image: np.ndarray) -> Scene:
        labels = [label for label in picture.labels if label.name is None or label.name in pairing.measured]
        truth = np.array([label.box for label in labels], float).reshape(-1, 4)
        ignore = np.array([label.ignore for label in labels], bool) | (truth[:, 2:] == 0).any(axis=1)
        found = detector.find(image, threshold=0)
        return Scene(
            truth,
            ignore,
            found.boxes.astype(float),
            found.scores.astype(float),
            truth_classes=np.array([label.name for label in labels], object),
            found_classes=np.array([pairing.counts_as[name] for name in found.labels], object),
        )

    scenes, unread = map_pictures(scan, pictures, jobs, "Scanning", colour=detector.needs_colour)
    problems += unread
    return scenes


def _on_crops(
    detector: Detector, pictures: list[Picture], problems: list[Problem], jobs: int | None
) -> CropFigures | None:
    sizes = np.array([picture.size for picture in pictures if picture.is_crop])
    (width, height), largest = np.median(sizes, axis=0).astype(int), sizes.max(axis=0)

    def grade(picture: Picture, image: np.ndarray) -> tuple[bool, np.ndarray]:
        windows = [image]
        if not picture.is_crop and (image.shape[1::-1] > _TILE_BEYOND * largest).any():
            rows, columns = range(0, image.shape[0] - height + 1, height), range(0, image.shape[1] - width + 1, width)
            windows = [image[y : y + height, x : x + width] for y in rows for x in columns] or windows
        return picture.is_crop, detector.grade(windows)

    graded, unread = map_pictures(grade, pictures, jobs, "Classifying", colour=detector.needs_colour)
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
