"""What a finished run tells the user: how good the model is, and what would make it better."""

import numpy as np

from sparsecade.model.schema import DEFAULT_THRESHOLD
from sparsecade_trainer.evaluation.validation import Validation
from sparsecade_trainer.material import Material
from sparsecade_trainer.recipes.checkpoint import Cascade

FEW_OBJECTS = 300
FEW_MEGAPIXELS = 20
GOOD_RECALL = 0.85
WEAK_LAYER = 0.8  # the false rate of a layer that hardly helps


def recall(held: Validation) -> float:
    """The share of held-out objects that the default threshold keeps."""
    return float(np.mean(held.object_scores >= DEFAULT_THRESHOLD))


def false_alarms(held: Validation) -> int:
    """The false detections on held-out pictures at the default threshold."""
    return int(np.sum(held.false_scores >= DEFAULT_THRESHOLD))


def verdict(held: Validation, before: Validation | None) -> str:
    """The held-out result in one sentence, beside that of the model that was built on."""
    was_found, was_false = (
        (f" (before: {recall(before):.1%})", f" (before: {false_alarms(before)})") if before else ("", "")
    )
    return (
        f"On pictures that were held back, the model finds {recall(held):.1%}{was_found} of {len(held.objects):,} "
        f"objects, with {false_alarms(held)}{was_false} false alarms in {held.pictures:,} background pictures."
    )


def advice(material: Material, cascade: Cascade, held: Validation) -> list[str]:
    """What to do for a better model, most useful first."""
    lines = []
    if len(material.crops) < FEW_OBJECTS:
        lines.append(
            f"More examples would help most: there are {len(material.crops)}, and a few hundred do much better."
        )
    if (megapixels := material.backgrounds.pixels.sum() / 1e6) < FEW_MEGAPIXELS:
        lines.append(
            f"There are only {megapixels:.1f} megapixels of background, so other scenes may give false alarms. "
            "Add photos or video without the object, with --backgrounds."
        )
    late = [rates.false_rate for rates in cascade.rates[-3:]]
    if recall(held) < GOOD_RECALL and late and min(late) > WEAK_LAYER:
        lines.append(
            "The last layers reject little. Either the objects vary too much for one cascade (train each pose with "
            "--add-view), or the backgrounds hold objects without a box (see the report's strongest negatives)."
        )
    elif recall(held) < GOOD_RECALL:
        lines.append("Many objects are missed: look for loose boxes and odd poses among the report's worst misses.")
    return lines or ["If your own scene gives false alarms, remove them with --continue and footage of it."]
