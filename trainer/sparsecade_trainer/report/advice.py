"""What would make a model better. Each line answers a fault that the validation showed."""

from sparsecade.model.schema import Model
from sparsecade.wording import counted
from sparsecade_trainer.evaluation.figures import SceneFigures
from sparsecade_trainer.evaluation.validation import Validation
from sparsecade_trainer.material.photos import Photos
from sparsecade_trainer.report.verdict import GOOD_F1, lacks_background, listed, weak_classes

FEW_EXAMPLES = 200  # of a class
MIN_CONFUSED, MIN_CONFUSED_SHARE = 3, 0.1  # of a class's validation objects, for a confusion to be worth a line
MIN_F1_LOSS = 0.02  # against the model that was built on, for that one to be the better


def advice(validation: Validation, model: Model, photos: Photos, effort: float = 1.0) -> list[str]:
    """Most useful first. A good model is never said to lack examples."""
    figures, lines = validation.figures, []
    if not figures.objects:
        return ["Correct the labels that could not be read, and train again."]
    if validation.before and validation.before.f1 > figures.f1 + MIN_F1_LOSS:
        lines.append("The model that this one builds on does better on these pictures: keep that one.")
    if lacks_background(validation):
        lines.append("Add more photos or video without the object, with --backgrounds.")
    examples = dict(zip(photos.classes, photos.class_counts().tolist(), strict=True))
    if figures.f1 < GOOD_F1:
        lines += _for_the_whole(figures, model, sum(examples.values()), effort)
    if weak := weak_classes(figures):
        counts = listed([f"{name} ({examples[name]:,})" for name in weak])
        rare = all(examples[name] < FEW_EXAMPLES for name in weak)
        lines.append(f"Label more of {counts}." if rare else f"Check that every {listed(weak)} is labelled, and alike.")
    return lines + _for_confusions(figures) or [
        "Try it on your own camera. If it gives false detections there, film the scene without the object, and train "
        "again with --continue MODEL --backgrounds FOOTAGE."
    ]


def _for_the_whole(figures: SceneFigures, model: Model, examples: int, effort: float) -> list[str]:
    lines = []
    if not model.verifier:
        lines.append(
            "A cascade alone suits only rigid, upright objects of one shape. Train a new model with the default "
            "recipe, which adds a verifier."
        )
    if effort < 1:
        lines.append(f"This was a short run, at --effort {effort:g}. Leave that option out.")
    if examples < FEW_EXAMPLES * len(figures.classes):
        lines.append(
            f"Label more photos. These have {counted(examples, 'object')}; aim for {FEW_EXAMPLES} or more of a class."
        )
    if figures.precision is not None and figures.precision < figures.recall:
        lines.append(
            "Look at the report's false detections. Label those that show your object; for the others, add pictures "
            "of such things with --backgrounds."
        )
    else:
        lines.append("Look at the report's missed objects. Correct their boxes, or add photos of that kind.")
    if model.verifier and effort >= 1:
        lines.append(f"If the labels are right, train for longer, with --effort {3 * effort:g}.")
    return lines


def _for_confusions(figures: SceneFigures) -> list[str]:
    pairs = [
        (count, name, other)
        for name, others in figures.confusions.items()
        for other, count in others.items()
        if count >= max(MIN_CONFUSED, MIN_CONFUSED_SHARE * figures.classes[name].objects)
    ]
    return [
        f"The class {name} is taken for {other} {count:,} times. Check their labels, or merge them with --class."
        for count, name, other in sorted(pairs, reverse=True)[:1]
    ]
