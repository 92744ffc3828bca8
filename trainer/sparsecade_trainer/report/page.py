"""Filling in the report's template."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from sparsecade.io.files import write_atomically
from sparsecade.model.schema import DEFAULT_THRESHOLD, Model
from sparsecade_trainer.evaluation.scoring import pooled_curve
from sparsecade_trainer.evaluation.validation import Scanned, Validation
from sparsecade_trainer.material.photos import Photos, count_objects
from sparsecade_trainer.report import drawings, pictures, verdict

_THRESHOLDS = (0.1, 0.3, DEFAULT_THRESHOLD, 0.7, 0.9)
_FIRST_FEATURES = 18
_MAX_PROBLEMS = 500
_MAX_CONFUSIONS = 20
# How the template starts. Reports of earlier releases must go on matching.
_HEAD = re.compile(
    rb'\s*<!DOCTYPE html>\s*<html lang="en">\s*<head>\s*(<meta [^>]*>\s*)+<title>sparsecade training report<'
)


def is_report(path: Path) -> bool:
    """Whether `write_report` wrote the file, so that it may be replaced."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _HEAD.match(file.read(2000)) is not None


def detect_command(model_file: Path, validation: Validation, photos: Photos) -> str:
    """A command, for the current folder, that draws the model's boxes on a validation picture of an object."""

    def suitability(each: Scanned) -> tuple[bool, bool, bool, float]:
        scores = [outline.score for outline in pictures.outlines_of(each.scene) if outline.kind == "found"]
        return each.photo.picture.frame is None, bool(scores), not each.photo.picture.is_crop, max(scores, default=0)

    with_objects = [each for each in validation.held_out if len(each.photo.objects)]
    picture = (max(with_objects, key=suitability).photo if with_objects else photos.entries[0]).picture.path
    return shlex.join(["sparsecade", "detect", _typed(picture), "--model", _typed(model_file), "--draw", "found"])


def _typed(path: Path) -> str:
    """A path as short as it can be typed, and never like an option."""
    path = path.absolute()
    text = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return f".{os.sep}{text}" if text.startswith("-") else text


def write_report(
    model_file: Path,
    model: Model,
    photos: Photos,
    validation: Validation,
    advice: Sequence[str],
    stages: Sequence[Sequence[Sequence[int]]] = (),
) -> Path:
    """Write the report beside the model. `stages` are the features that a layer had after each selection stage."""
    curve = pooled_curve([each.scene for each in validation.held_out])
    points = {threshold: curve.at_threshold(threshold) for threshold in _THRESHOLDS}
    first_features = np.concatenate([layer.feature_array() for layer in model.views[0].layers])[:_FIRST_FEATURES]
    confusions = [
        (count, name, other) for name, row in validation.figures.confusions.items() for other, count in row.items()
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.jinja").render(
        model=model,
        file=_typed(model_file),
        kilobytes=round(len(model.encode()) / 1000),
        command=detect_command(model_file, validation, photos),
        photos=photos,
        objects=count_objects(photos.entries),
        validation=validation,
        grade=verdict.grade(validation),
        headline=verdict.headline(validation),
        grading=verdict.grading(validation),
        percent=verdict.percent,
        has_crops=len(validation.whole_photos) < len(validation.held_out),
        findings=verdict.findings(validation),
        has_background=not verdict.lacks_background(validation),
        class_rows=verdict.class_rows(validation),
        confusions=sorted(confusions, key=lambda row: -row[0])[:_MAX_CONFUSIONS],
        advice=advice,
        threshold=DEFAULT_THRESHOLD,
        operating={at: (curve.recall[point], curve.false[point]) for at, point in points.items()},
        chart=drawings.chart(curve, DEFAULT_THRESHOLD),
        whole_photos=pictures.whole_photos(photos, validation.whole_photos),
        name_tags=drawings.name_tags,
        misses=pictures.misses(photos, validation.held_out),
        false_detections=pictures.false_detections(photos, validation.held_out),
        training_misses=pictures.misses(photos, validation.training),
        training_false=pictures.false_detections(photos, validation.training),
        examples=pictures.examples(photos),
        mean=pictures.data_url(drawings.mean_object(model, photos)),
        stages=[drawings.stage(np.array(features), model.window) for features in stages if features],
        first_features=[drawings.cells(feature) for feature in first_features],
        problems=sorted(photos.problems, key=lambda problem: not problem.failed)[:_MAX_PROBLEMS],
    )
    write_atomically(path := model_file.with_suffix(".html"), page.encode(errors="replace"))
    return path
