"""`sparsecade detect`."""

from pathlib import Path
from typing import Any

import click

from sparsecade.cli.options import (
    load_detectors,
    max_size_option,
    min_size_option,
    models_option,
    no_motion_option,
    threads_option,
    threshold_option,
)
from sparsecade.cli.sources import process, source_options
from sparsecade.errors import InputError
from sparsecade.pipeline import Pipeline
from sparsecade.video.lines import Line


def _lines(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[Line]:
    """The lines are named by their order, from 1."""
    lines = []
    for number, value in enumerate(values, 1):
        try:
            x, y, u, v = map(float, value.split(","))
            lines.append(Line(str(number), [(x, y), (u, v)]))
        except (ValueError, InputError):
            raise click.BadParameter(
                f"give two different points in fractions of the frame, as in 0.5,0,0.5,1, not {value!r}"
            ) from None
    return lines


@click.command()
@models_option
@min_size_option
@max_size_option
@threshold_option
@threads_option
@no_motion_option
@click.option("--eyes", is_flag=True, help="Find the eyes of each face too.")
@click.option(
    "--line",
    "lines",
    multiple=True,
    callback=_lines,
    metavar="X,Y,X,Y",
    help="Count the tracks that cross this line, given in fractions of the frame. Repeat it for several.",
)
@click.option(
    "--save-labels",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save varied pictures with the model's boxes, to correct and to train on.",
)
@click.option(
    "--max-saved",
    type=click.IntRange(1),
    default=1000,
    show_default=True,
    metavar="N",
    help="Pictures that --save-labels keeps: those that the model is least sure of.",
)
@source_options
def command(
    models: tuple[str, ...],
    min_size: int | None,
    max_size: int | None,
    threshold: float | None,
    threads: int,
    no_motion: bool,
    eyes: bool,
    lines: list[Line],
    **sources: Any,
) -> None:
    """Find objects in images, videos or a camera's picture.

    A SOURCE is an image, a folder, a video file, a stream's URL, a USB camera (0 or /dev/video0), or `pi` for the
    Raspberry Pi camera.

    \b
    Examples:
      sparsecade detect photo.jpg --draw out
      sparsecade detect photos --json > found.jsonl
      sparsecade detect /dev/video0 --min-size 48
      sparsecade detect door.mp4 --model person --line 0.5,0,0.5,1
    """
    detectors = load_detectors(models, min_size=min_size, max_size=max_size, threshold=threshold, threads=threads)
    process(Pipeline(detectors, lines=lines, motion=not no_motion, eyes=eyes), **sources)
