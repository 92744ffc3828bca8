"""The default threshold: the evidence that is to score 0.5, from held-out pictures."""

import numpy as np
from msgspec.structs import replace

from sparsecade.model.schema import Model
from sparsecade_trainer.evaluation.validation import Validation, judge
from sparsecade_trainer.material import Material

FALSE_PER_MEGAPIXEL = 0.17
ADDED_VIEW_SHARE = 0.5


def calibrate(
    model: Model, base: Model | None, material: Material, jobs: int
) -> tuple[Model, Validation, Validation | None]:
    """The model with its `halfway` set, how it does on held-out pictures, and how `base`, its origin, did.

    A view that was added is first weighted so that its false detections stay well under the threshold of `base`.
    """
    before = judge(base, material, jobs) if base else None
    continued = base is not None and len(base.views) == len(model.views)
    if before and not continued:
        alone = judge(replace(model, views=model.views[-1:]), material, jobs, like=before)
        weight = ADDED_VIEW_SHARE * min(model.halfway / max(_false_level(alone, model.halfway), 1e-3), 1)
        model = replace(model, views=[*model.views[:-1], replace(model.views[-1], weight=_rounded(weight))])
    held = judge(model, material, jobs, like=before)
    if before and continued:
        halfway = matched_halfway(before, held, model.halfway)
    else:
        halfway = calibrated_halfway(held, model.halfway)
    return replace(model, halfway=halfway), held.rescaled(model.halfway, halfway), before


def _evidence(scores: np.ndarray, halfway: float) -> np.ndarray:
    return halfway * scores / (1 - scores)


def _false_level(held: Validation, halfway: float) -> float:
    """The evidence that all but the allowed false detections stay under."""
    false = np.sort(_evidence(held.false_scores, halfway))[::-1]
    allowed = int(FALSE_PER_MEGAPIXEL * held.megapixels)
    return 1.01 * float(false[allowed]) if allowed < len(false) else 0.0


def calibrated_halfway(held: Validation, halfway: float) -> float:
    """Above all but a few false detections, and as far again from them as from the weak objects, if there is room.

    `halfway` is that of the model that was judged. At least half of the objects that it found stay found.
    """
    objects = _evidence(held.object_scores[held.object_scores > 0], halfway)
    if not len(objects):
        return halfway
    weak, typical = np.quantile(objects, [0.05, 0.5])
    floor = max(_false_level(held, halfway), weak / 25)
    return _rounded(min(max(floor, np.sqrt(floor * weak)), typical))


def matched_halfway(before: Validation, after: Validation, halfway: float) -> float:
    """The halfway at which a model with more layers scores the weaker objects as it did without them."""
    both = (before.object_scores > 0) & (after.object_scores > 0)
    if not both.any():
        return halfway
    old, new = (np.quantile(_evidence(held.object_scores[both], halfway), 0.2) for held in (before, after))
    return _rounded(halfway * new / old)


def _rounded(halfway: float) -> float:
    return float(f"{min(max(halfway, 1e-3), 1e6):.3g}")
