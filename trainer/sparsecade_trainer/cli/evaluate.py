"""`sparsecade eval`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sparsecade.cli.options import Number, detector_options, load_detector, pictures_at_once

if TYPE_CHECKING:
    from sparsecade_trainer.evaluation.figures import ClassFigures, CropFigures, SceneFigures

_PATH = click.Path(path_type=Path)
_STYLE_MATTERS = 0.03  # of recall
_LISTED_CONFUSIONS = 10


@click.command()
@click.argument("data", nargs=-1, required=True, type=_PATH)
@click.option("--backgrounds", multiple=True, type=_PATH, help="Images or videos without the object. Repeatable.")
@detector_options
@click.option(
    "--class", "class_name", multiple=True, metavar="NAME", help="A class to measure; NAME=A,B merges two. Repeatable."
)
@click.option(
    "--false",
    "false_counts",
    multiple=True,
    type=click.IntRange(0),
    metavar="N",
    help="Give the recall at N false detections. Repeatable.  [default: 0 to 100]",
)
@click.option(
    "--iou",
    "overlap",
    type=Number(0, 1, min_open=True),
    default=0.5,
    show_default=True,
    help="The overlap with a label that makes a hit.",
)
@click.option("--fit-boxes", is_flag=True, help="First shift and stretch all boxes alike, to the labels' style.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(
    data: tuple[Path, ...],
    backgrounds: tuple[Path, ...],
    model: str,
    min_size: int | None,
    max_size: int | None,
    threshold: float | None,
    threads: int,
    false_counts: tuple[int, ...],
    as_json: bool,
    **settings: Any,
) -> None:
    """Measure a model on labelled pictures.

    DATA is a set or an annotation file, which gives each class's recall, precision and AP; or a folder of crops,
    which gives hit rate, false rate and equal error rate. A set is measured on its test split, else its valid one.

    \b
    Examples:
      sparsecade eval test/annotations.json --model part.json
      sparsecade eval crops --backgrounds other-crops --model part.json --json
    """
    from sparsecade_trainer.evaluation.figures import FALSE_COUNTS, SceneFigures
    from sparsecade_trainer.evaluation.measure import evaluate

    detector = load_detector(model, min_size=min_size, max_size=max_size, threshold=threshold)
    counts = false_counts or FALSE_COUNTS
    figures, problems = evaluate(detector, data, backgrounds, false_counts=counts, jobs=pictures_at_once(), **settings)
    for problem in problems:
        click.echo(problem, err=True)
    if as_json:
        click.echo(json.dumps(asdict(figures)))
    else:
        click.echo("\n".join(_scene_lines(figures) if isinstance(figures, SceneFigures) else _crop_lines(figures)))
    if any(problem.failed for problem in problems):
        raise SystemExit(1)


def _percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def _scene_lines(figures: "SceneFigures") -> Iterator[str]:
    yield f"{figures.objects} objects in {figures.pictures} pictures" + (
        f" of the {figures.split} split" if figures.split else ""
    )
    yield (
        f"At threshold {figures.threshold:g}: recall {_percent(figures.recall)}, "
        f"precision {_percent(figures.precision)}, {figures.false} false, F1 {figures.f1:.3f}"
    )
    if figures.best_threshold is not None:
        yield f"The best F1 is {figures.best_f1:.3f}, at threshold {figures.best_threshold:.4f}"
    asked = "" if figures.average_precision == figures.ap50 else f", {figures.average_precision:.3f} at --iou"
    yield f"Average precision: {figures.ap50:.3f} at overlap .5, {figures.ap75:.3f} at .75{asked}"
    if len(figures.classes) > 1:
        yield from _class_lines(figures.classes)
    yield from _confusion_lines(figures.confusions)
    yield "\n  false  recall  threshold"
    for count, recall in figures.recall_at_false.items():
        threshold = figures.threshold_at_false[count]
        shown = "-" if threshold is None else f"{threshold:.4f}"
        yield f"{count:7}  {_percent(recall):>6}  {shown:>9}"
        if recall == 1:
            break
    if figures.box_style:
        yield "\nBoxes were moved by {:+.2f}, {:+.2f} of their size and stretched {:.2f} x {:.2f}.".format(
            *figures.box_style
        )
    elif figures.recall_if_fitted > figures.recall + _STYLE_MATTERS:
        yield (
            "\nThe labels are drawn in another style than the model's boxes. "
            f"With --fit-boxes the recall is {_percent(figures.recall_if_fitted)}."
        )


def _class_lines(classes: dict[str, "ClassFigures"]) -> Iterator[str]:
    width = max(len("class"), *map(len, classes))
    yield f"\n{'class':{width}}  objects  recall  precision     F1  best F1  AP .5  AP .75"
    for name, each in classes.items():
        yield (
            f"{name:{width}}  {each.objects:7}  {_percent(each.recall):>6}  {_percent(each.precision):>9}  "
            f"{each.f1:5.3f}  {each.best_f1:7.3f}  {each.ap50:5.3f}  {each.ap75:6.3f}"
        )


def _confusion_lines(confusions: dict[str, dict[str, int]]) -> Iterator[str]:
    rows = [(count, name, other) for name, others in confusions.items() for other, count in others.items()]
    if rows:
        yield "\nConfusions:"
    for count, name, other in sorted(rows, key=lambda row: -row[0])[:_LISTED_CONFUSIONS]:
        yield f"{count:7}  {name} taken for {other}"
    if len(rows) > _LISTED_CONFUSIONS:
        yield f"... and {len(rows) - _LISTED_CONFUSIONS} more kinds, which --json lists"


def _crop_lines(figures: "CropFigures") -> Iterator[str]:
    yield f"{figures.objects} crops and {figures.backgrounds} background windows"
    yield f"Hit rate:         {_percent(figures.hit_rate, 2)}"
    if figures.backgrounds:
        yield f"False rate:       {_percent(figures.false_rate, 2)}"
        yield f"Equal error rate: {_percent(figures.equal_error_rate, 2)}"
    else:
        yield "For the false rate and the equal error rate, add --backgrounds."
