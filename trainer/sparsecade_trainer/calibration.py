"""The default threshold: the evidence that is to score 0.5, from held-out pictures."""

import numpy as np

from sparsecade_trainer.holdout import HeldOut

FALSE_PER_MEGAPIXEL = 0.15


def _evidence(scores: np.ndarray, halfway: float) -> np.ndarray:
    return halfway * scores / (1 - scores)


def calibrated_halfway(held: HeldOut, halfway: float) -> float:
    """Above all but a few false detections, and as far again from them as from the weak objects, if there is room.

    `halfway` is that of the model that was judged. At least half of the objects that it found stay found.
    """
    objects = _evidence(held.object_scores[held.object_scores > 0], halfway)
    if not len(objects):
        return halfway
    weak, typical = np.quantile(objects, [0.05, 0.5])
    false = np.sort(_evidence(held.false_scores, halfway))[::-1]
    allowed = int(FALSE_PER_MEGAPIXEL * held.megapixels)
    floor = max(1.01 * false[allowed] if allowed < len(false) else 0, weak / 25)
    return _rounded(min(max(floor, np.sqrt(floor * weak)), typical))


def matched_halfway(before: HeldOut, after: HeldOut, halfway: float) -> float:
    """The halfway at which a model with more layers scores the weaker objects as it did without them."""
    both = (before.object_scores > 0) & (after.object_scores > 0)
    if not both.any():
        return halfway
    old, new = (np.quantile(_evidence(held.object_scores[both], halfway), 0.2) for held in (before, after))
    return _rounded(halfway * new / old)


def _rounded(halfway: float) -> float:
    return float(f"{min(max(halfway, 1e-3), 1e6):.3g}")
