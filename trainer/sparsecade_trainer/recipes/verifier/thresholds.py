"""Each class's threshold: the confidence at which it does best on the validation photos."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from sparsecade_trainer.evaluation.scoring import Curve, Scene, class_curves, pooled_curve

USUAL = 0.45  # the threshold where the validation photos do not say
_LOGITS = np.linspace(-3, 4, 141)
_SOFTNESS = 0.4  # of a threshold, in logits: a detection this near to it may fall on either side in other photos
_PULL = 0.4  # what straying by one logit from the expected threshold must gain, in objects


def best_thresholds(scenes: Sequence[Scene], classes: Sequence[str]) -> list[float]:
    """From detections whose scores are plain confidences. A class with few objects stays near the common threshold."""
    common = _best_logit(pooled_curve(scenes), logit(USUAL))
    return [round(float(expit(_best_logit(curve, common))), 3) for curve in class_curves(scenes, classes).values()]


def _best_logit(curve: Curve, expected: float) -> float:
    """Where a softened F1 is highest."""
    kept = expit((logit(curve.thresholds[1:].clip(1e-6, 1 - 1e-6)) - _LOGITS[:, None]) / _SOFTNESS)
    hits, false = kept @ np.diff(curve.hits), kept @ np.diff(curve.false)
    f1 = 2 * hits / np.maximum(hits + false + curve.objects, 1)
    return float(_LOGITS[np.argmax(f1 * curve.objects - _PULL * (_LOGITS - expected) ** 2)])
