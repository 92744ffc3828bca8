"""How good a model is, in plain words and in each class's figures."""

import math

from sparsecade.wording import counted
from sparsecade_trainer.evaluation.figures import SceneFigures
from sparsecade_trainer.evaluation.validation import Validation

GOOD_F1, USABLE_F1, WEAK_F1 = 0.85, 0.7, 0.5
FEW_OBJECTS = 30  # in the validation pictures; fewer give rough figures
MIN_CLASS_OBJECTS = 5  # for a class to be called weak
MIN_MEGAPIXELS = 1.0  # of validation backgrounds, to prove a model that was validated on crops


def percent(share: float, digits: int = 0) -> str:
    """A share as a percentage. Only all is 100%, and only none is 0%."""
    step = 10 ** -(2 + digits)
    return f"{min(max(share, step), 1 - step) if 0 < share < 1 else share:.{digits}%}"


def weak_classes(figures: SceneFigures) -> list[str]:
    """The classes that do much worse than the model as a whole, worst first."""
    bound = USABLE_F1 if figures.f1 >= GOOD_F1 else min(WEAK_F1, figures.f1 / 1.5)
    weak = [name for name, each in figures.classes.items() if each.objects >= MIN_CLASS_OBJECTS and each.f1 < bound]
    return sorted(weak, key=lambda name: figures.classes[name].f1)


def lacks_background(validation: Validation) -> bool:
    """Whether the validation pictures are too little like whole photos to show the model's false detections."""
    whole = [each.photo for each in validation.whole_photos]
    return not any(len(photo.objects) for photo in whole) and sum(p.file_pixels for p in whole) < MIN_MEGAPIXELS * 1e6


def grade(validation: Validation) -> str:
    """`good`, `usable`, `weak` or `not usable`, by the F1; or `unproven`."""
    figures = validation.figures
    if not figures.objects or (figures.f1 >= USABLE_F1 and lacks_background(validation)):
        return "unproven"
    grades = (GOOD_F1, "good"), (USABLE_F1, "usable"), (WEAK_F1, "weak"), (0, "not usable")
    return next(word for least, word in grades if figures.f1 >= least)


def grading(validation: Validation) -> str:
    """What the grade rests on."""
    if grade(validation) == "unproven":
        return ""
    return (
        f"The verdict follows the F1 score, which joins recall and precision: good from {GOOD_F1}, usable from "
        f"{USABLE_F1}, weak from {WEAK_F1}. This model has {math.floor(100 * validation.figures.f1 + 1e-9) / 100:.2f}."
    )


def listed(names: list[str], most: int = 4) -> str:
    """Names as a sentence lists them."""
    *others, last = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f"{', '.join(others)} and {last}" if others else last


def headline(validation: Validation) -> str:
    """The verdict in one sentence."""
    weak = weak_classes(validation.figures) if validation.figures.f1 >= USABLE_F1 else []
    return f"The model is {grade(validation)}" + (f", but weak on {listed(weak)}." if weak else ".")


def findings(validation: Validation) -> str:
    """The figures behind the verdict, beside those of the model that was built on."""
    figures, before, pictures = validation.figures, validation.before, len(validation.whole_photos)
    if not figures.objects:
        return "No validation picture has both an object and whole labels, so nothing could be measured."
    found, false = (f" (before: {percent(before.recall)})", f" (before: {before.false:,})") if before else ("", "")
    text = f"It finds {percent(figures.recall)}{found} of {counted(figures.objects, 'validation object')}"
    if lacks_background(validation) and not figures.false:
        return f"{text}. The validation pictures have too little background to count false detections."
    text += f", with {counted(figures.false, 'false detection')}{false} in {counted(pictures, 'picture')}."
    if lacks_background(validation):
        text += " Those pictures have little background, so whole photos will give more."
    return text + " So few objects give only rough figures." * (figures.objects < FEW_OBJECTS)


def class_rows(validation: Validation) -> list[tuple[str, str, str, str]]:
    """Each class's name, objects, recall and precision, with a dash for what was not measured."""
    unmeasured = lacks_background(validation)
    return [
        (
            name,
            f"{each.objects:,}",
            percent(each.recall) if each.objects else "-",
            "-" if each.precision is None or unmeasured else percent(each.precision),
        )
        for name, each in validation.figures.classes.items()
    ]


def verdict_lines(validation: Validation) -> list[str]:
    """What a run ends with: the verdict, a row for each class, and the time for a frame."""
    rows = [("class", "objects", "recall", "precision"), *class_rows(validation)]
    width = max(len(name) for name, *_ in rows)
    return [
        f"{headline(validation)} {findings(validation)}",
        *(f"  {name:{width}}  {objects:>7}  {recall:>6}  {precision:>9}" for name, objects, recall, precision in rows),
        f"A 640x480 frame takes {validation.milliseconds:.1f} ms on one core of this machine.",
    ]
