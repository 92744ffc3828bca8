"""How good a model is, in plain words and in each class's figures."""

from sparsecade_trainer.evaluation.figures import SceneFigures

GRADES = ((0.85, "good"), (0.7, "usable"), (0.5, "weak"), (0.0, "not usable"))  # by the F1 that each needs


def grade(figures: SceneFigures) -> str:
    """One of the words in `GRADES`."""
    return next(word for least, word in GRADES if figures.f1 >= least)


def verdict_lines(figures: SceneFigures, before: SceneFigures | None, milliseconds: float) -> list[str]:
    """The verdict, a row for each class, and the time for a frame. `before` is the model that was built on."""
    found, false = (f" (before: {before.recall:.0%})", f" (before: {before.false:,})") if before else ("", "")
    width = max(len(name) for name in ("class", *figures.classes))
    lines = [
        f"The model is {grade(figures)}. In {figures.pictures:,} validation pictures it finds "
        f"{figures.recall:.0%}{found} of {figures.objects:,} objects, with {figures.false:,}{false} false detections.",
        f"  {'class':{width}}  objects  recall  precision",
    ]
    for name, each in figures.classes.items():
        recall = f"{each.recall:.0%}" if each.objects else "-"
        precision = "-" if each.precision is None else f"{each.precision:.0%}"
        lines.append(f"  {name:{width}}  {each.objects:7,}  {recall:>6}  {precision:>9}")
    return [*lines, f"A 640x480 frame takes {milliseconds:.1f} ms on one core of this machine."]
