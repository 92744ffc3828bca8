"""`sparsecade eval`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sparsecade.cli.options import Number, detector_options, load_detector

if TYPE_CHECKING:
    from sparsecade_trainer.evaluation.measure import CropFigures, SceneFigures

_PATH = click.Path(path_type=Path)
_STYLE_MATTERS = 0.03  # of recall


@click.command()
@click.argument("data", nargs=-1, required=True, type=_PATH)
@click.option("--backgrounds", multiple=True, type=_PATH, help="Images or videos without the object. Repeatable.")
@detector_options
@click.option("--class", "class_name", metavar="NAME", help="The class to measure, if the labels have several.")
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

    DATA is an annotation file or folder (COCO, Pascal VOC, YOLO, OpenCV info), which gives recall against false
    detections, precision and AP; or a folder of crops, which gives hit rate, false rate and equal error rate.

    \b
    Examples:
      sparsecade eval test/annotations.json --model part.json
      sparsecade eval crops --backgrounds other-crops --model part.json --json
    """
    from sparsecade_trainer.evaluation.measure import FALSE_COUNTS, SceneFigures, evaluate

    detector = load_detector(model, min_size=min_size, max_size=max_size, threshold=threshold)
    counts = false_counts or FALSE_COUNTS
    figures, problems = evaluate(detector, data, backgrounds, false_counts=counts, jobs=threads, **settings)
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
    yield f"{figures.objects} objects in {figures.pictures} pictures"
    yield (
        f"At threshold {figures.threshold:g}: recall {_percent(figures.recall)}, "
        f"precision {_percent(figures.precision)}, {figures.false} false"
    )
    yield f"Average precision: {figures.average_precision:.3f}"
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


def _crop_lines(figures: "CropFigures") -> Iterator[str]:
    yield f"{figures.objects} crops and {figures.backgrounds} background windows"
    yield f"Hit rate:         {_percent(figures.hit_rate, 2)}"
    if figures.backgrounds:
        yield f"False rate:       {_percent(figures.false_rate, 2)}"
        yield f"Equal error rate: {_percent(figures.equal_error_rate, 2)}"
    else:
        yield "For the false rate and the equal error rate, add --backgrounds."
