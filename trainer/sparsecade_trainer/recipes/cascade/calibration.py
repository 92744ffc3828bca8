"""The default threshold of a cascade alone: the evidence that is to score 0.5, from the validation pictures."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sparsecade.model.schema import Model
from sparsecade_trainer.evaluation.held_out import scenes_of, validation_photos
from sparsecade_trainer.evaluation.scoring import FALSE, Curve, match
from sparsecade_trainer.material.photos import Photos
from sparsecade_trainer.material.window import in_window_shape

FALSE_PER_MEGAPIXEL = 0.17
MAX_F1_LOSS = 0.01  # what a conservative threshold may cost, against the best one
MAX_ADDED_VIEW_WEIGHT = 0.5


class Evidence(NamedTuple):
    """A model's evidence for each validation object, 0 for a miss, and for each false detection."""

    objects: np.ndarray
    false: np.ndarray
    megapixels: float  # that false detections were counted on


def calibrate(model: Model, base: Model | None, photos: Photos, jobs: int) -> Model:
    """The model with its `halfway` set. `base` is the model that it builds on.

    A view that was added is first weighted so that its false detections stay well under the threshold of `base`.
    """
    if base and len(base.views) == len(model.views):
        before, after = (gather_evidence(each, photos, jobs) for each in (base, model))
        return replace(model, halfway=matched_halfway(before, after, model.halfway))
    if base:
        alone = gather_evidence(replace(model, views=model.views[-1:]), photos, jobs)
        weight = MAX_ADDED_VIEW_WEIGHT * min(model.halfway / max(_false_detection_level(alone), 1e-3), 1)
        model = replace(model, views=[*model.views[:-1], replace(model.views[-1], weight=_rounded(weight))])
    return replace(model, halfway=calibrated_halfway(gather_evidence(model, photos, jobs), model.halfway))


def gather_evidence(model: Model, photos: Photos, jobs: int) -> Evidence:
    """Each object's box has its margin and the window's shape, so that the best box a cascade can give is a hit."""
    chosen, objects, false = validation_photos(photos), [np.empty(0)], [np.empty(0)]
    for scene in scenes_of(model, photos, chosen, jobs):
        truth, evidence = scene.truth.copy(), model.halfway * scene.scores / (1 - scene.scores)
        for row in np.flatnonzero(~scene.ignore):
            truth[row] = in_window_shape(truth[row], model.window)
        outcome = match(scene._replace(truth=truth, truth_classes=np.empty(0)))
        objects.append(np.bincount(outcome[outcome >= 0], evidence[outcome >= 0], len(truth))[~scene.ignore])
        false.append(evidence[outcome == FALSE])
    pixels = sum(photo.shape[0] * photo.shape[1] for photo in chosen if not photo.picture.is_crop)
    return Evidence(np.concatenate(objects), np.concatenate(false), pixels / 1e6)


def calibrated_halfway(evidence: Evidence, halfway: float) -> float:
    """The geometric mean of the false detections' level and the objects' 5th percentile, if that costs hardly any F1.

    Else the highest level that does not, or `halfway` if nothing is found.
    """
    found = evidence.objects[evidence.objects > 0]
    if not len(found):
        return halfway
    fifth_percentile = np.quantile(found, 0.05)
    floor = max(_false_detection_level(evidence), fifth_percentile / 25)
    conservative = max(floor, np.sqrt(floor * fifth_percentile))
    curve = Curve.of(found, evidence.false, len(evidence.objects))
    near_best = curve.f1 >= curve.f1.max() - MAX_F1_LOSS
    if near_best[curve.at_threshold(conservative)]:
        return _rounded(conservative)
    point = near_best.argmax()
    next_lower = max(curve.thresholds[point + 1 :].max(initial=0), curve.thresholds[point] / 4)
    return _rounded(np.sqrt(curve.thresholds[point] * next_lower))


def matched_halfway(before: Evidence, after: Evidence, halfway: float) -> float:
    """The halfway at which a model with more layers scores the weaker objects as it did without them."""
    both = (before.objects > 0) & (after.objects > 0)
    if not both.any():
        return halfway
    old, new = (np.quantile(each.objects[both], 0.2) for each in (before, after))
    return _rounded(halfway * new / old)


def _false_detection_level(evidence: Evidence) -> float:
    """The evidence that all but the allowed false detections stay under."""
    false, allowed = np.sort(evidence.false)[::-1], int(FALSE_PER_MEGAPIXEL * evidence.megapixels)
    return 1.01 * float(false[allowed]) if allowed < len(false) else 0.0


def _rounded(halfway: float) -> float:
    return float(f"{min(max(halfway, 1e-3), 1e6):.3g}")
