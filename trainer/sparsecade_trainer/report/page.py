"""Filling in the report's template."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from sparsecade.io.files import write_atomically
from sparsecade.model.schema import DEFAULT_THRESHOLD, Model
from sparsecade_trainer.evaluation.validation import Validation
from sparsecade_trainer.material import Material
from sparsecade_trainer.report import drawings, pictures

_THRESHOLDS = (0.1, 0.3, DEFAULT_THRESHOLD, 0.7, 0.9)
_FIRST_FEATURES = 20
_MAX_PROBLEMS = 500
_TILE_AREA = 96 * 96  # on the page, in CSS pixels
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


def write_report(
    path: Path,
    model: Model,
    material: Material,
    held_out: Validation,
    stages: Sequence[np.ndarray],
    advice: Sequence[str],
    jobs: int | None = None,
) -> None:
    """Write the report. `stages` are the feature rows that one layer had left after each selection stage."""
    curve = held_out.curve()
    first_features = np.concatenate([layer.feature_array() for layer in model.views[0].layers])[:_FIRST_FEATURES]
    points = {threshold: curve.at_threshold(threshold) for threshold in _THRESHOLDS}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.jinja").render(
        model=model,
        material=material,
        held_out=held_out,
        advice=advice,
        threshold=DEFAULT_THRESHOLD,
        operating={threshold: (curve.recall[at], curve.false[at]) for threshold, at in points.items()},
        features=sum(len(layer.features) for view in model.views for layer in view.layers),
        tile_width=round(math.sqrt(_TILE_AREA * material.window[0] / material.window[1])),
        chart=drawings.chart(curve, DEFAULT_THRESHOLD),
        sheet=pictures.sheet(material),
        unusual=pictures.unusual(material),
        mean=pictures.data_url(pictures.mean_object(material)),
        stages=[drawings.stage(features, material.window) for features in stages if len(features)],
        first_features=[drawings.cells(feature) for feature in first_features],
        misses=pictures.misses(material, held_out, DEFAULT_THRESHOLD),
        negatives=pictures.strongest_negatives(model, material, jobs),
        problems=sorted(material.problems, key=lambda problem: not problem.failed)[:_MAX_PROBLEMS],
    )
    write_atomically(path, page.encode(errors="replace"))
