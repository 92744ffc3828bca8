"""The figures that `sparsecade eval` reports. docs/evaluation.md defines them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsecade_trainer.evaluation.scoring import (
    OVERLAP,
    TIGHT_OVERLAP,
    Curve,
    Scene,
    class_curves,
    confusions,
    fit_style,
    mean_average_precision,
    pooled_curve,
    restyled,
)

FALSE_COUNTS = (0, 1, 2, 5, 10, 20, 50, 100)


@dataclass(frozen=True)
class ClassFigures:
    """`recall`, `precision`, `false` and `f1` hold at the detector's threshold; the rest is over all thresholds."""

    objects: int
    recall: float
    precision: float | None  # None if nothing was detected
    false: int
    f1: float
    best_f1: float
    best_threshold: float | None  # None if no threshold finds anything
    ap50: float
    ap75: float


@dataclass(frozen=True)
class SceneFigures(ClassFigures):
    """All classes together. Each AP is the mean of the classes'; the other figures count every object alike."""

    pictures: int
    threshold: float
    average_precision: float  # at the overlap that was asked for
    classes: dict[str, ClassFigures]
    confusions: dict[str, dict[str, int]]  # by an object's class, the other classes that it was taken for
    recall_at_false: dict[int, float]
    threshold_at_false: dict[int, float | None]  # None where even the best detection is one too many
    box_style: list[float] | None  # the shift and stretch that was applied, if one was asked for
    recall_if_fitted: float  # at `threshold`, had the boxes' style been fitted
    curve: list[tuple[float, float, int]]  # threshold, recall, false
    split: str | None = None  # of the set, if one was chosen


@dataclass(frozen=True)
class CropFigures:
    """Each crop is one window. Without backgrounds there is no false rate and no equal error rate."""

    objects: int
    backgrounds: int
    hit_rate: float
    false_rate: float | None
    equal_error_rate: float | None


def score_scenes(
    scenes: Sequence[Scene],
    threshold: float,
    false_counts: Sequence[int] = FALSE_COUNTS,
    overlap: float = OVERLAP,
    fit_boxes: bool = False,
    classes: Sequence[str] = (),
) -> SceneFigures:
    """The figures for any detector's output. `classes` are those to count, if the scenes name any."""
    style = fit_style(scenes)
    fitted = [restyled(scene, style) for scene in scenes]
    scenes = fitted if fit_boxes else scenes
    mistakes: dict[str, dict[str, int]] = defaultdict(dict)
    for (name, taken_for), count in confusions(scenes, threshold, overlap).most_common() if classes else ():
        mistakes[name][taken_for] = count

    def pooled(scenes: Sequence[Scene], overlap: float) -> Curve:
        if classes:
            scenes = [scene.with_detections(np.isin(scene.found_classes, classes)) for scene in scenes]
        return pooled_curve(scenes, overlap)

    overlaps = {overlap, OVERLAP, TIGHT_OVERLAP}
    curves = {at: class_curves(scenes, classes, at) if classes else {"": pooled(scenes, at)} for at in overlaps}
    mean_ap = {at: mean_average_precision(curves[at].values()) for at in overlaps}
    curve, fitted_curve = pooled(scenes, overlap), pooled(fitted, overlap)
    recall = curve.recall.tolist()
    return SceneFigures(
        **vars(_class_figures(curve, threshold, mean_ap[OVERLAP], mean_ap[TIGHT_OVERLAP])),
        pictures=len(scenes),
        threshold=threshold,
        average_precision=mean_ap[overlap],
        classes={
            name: _class_figures(
                curves[overlap][name],
                threshold,
                curves[OVERLAP][name].average_precision(),
                curves[TIGHT_OVERLAP][name].average_precision(),
            )
            for name in classes
        },
        confusions=dict(mistakes),
        recall_at_false={count: recall[curve.at_false(count)] for count in sorted(false_counts)},
        threshold_at_false={count: curve.threshold_for(count) for count in sorted(false_counts)},
        box_style=style.tolist() if fit_boxes else None,
        recall_if_fitted=float(fitted_curve.recall[fitted_curve.at_threshold(threshold)]),
        curve=list(zip(curve.thresholds.tolist(), recall, curve.false.tolist(), strict=True))[1:],
    )


def _class_figures(curve: Curve, threshold: float, ap50: float, ap75: float) -> ClassFigures:
    point = curve.at_threshold(threshold)
    best_f1, best_threshold = curve.best_f1()
    return ClassFigures(
        objects=curve.objects,
        recall=float(curve.recall[point]),
        precision=float(curve.precision[point]) if point else None,
        false=int(curve.false[point]),
        f1=float(curve.f1[point]),
        best_f1=best_f1,
        best_threshold=best_threshold,
        ap50=ap50,
        ap75=ap75,
    )
