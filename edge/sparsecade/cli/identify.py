"""`sparsecade identify`."""

from pathlib import Path
from typing import Any

import click

from sparsecade.cli.options import (
    Number,
    load_detectors,
    max_size_option,
    min_size_option,
    models_option,
    no_motion_option,
    threads_option,
)
from sparsecade.cli.sources import process, source_options
from sparsecade.pipeline import CropPipeline, Pipeline
from sparsecade.recognition import Recogniser


@click.command()
@click.option(
    "--people", metavar="PEOPLE", required=True, type=click.Path(path_type=Path), help="The file that enroll wrote."
)
@click.option("--crops", is_flag=True, help="Each picture is one face, already cut out.")
@click.option(
    "--threshold",
    type=Number(0, 1),
    metavar="T",
    help="Least score for a name; 0 always names the nearest person.  [default: 0.5]",
)
@models_option
@min_size_option
@max_size_option
@threads_option
@no_motion_option
@source_options
def command(
    people: Path,
    crops: bool,
    threshold: float | None,
    models: tuple[str, ...],
    min_size: int | None,
    max_size: int | None,
    threads: int,
    no_motion: bool,
    **sources: Any,
) -> None:
    """Name the faces of enrolled people. A stranger gets no name.

    A SOURCE is anything that `sparsecade detect` takes. A photograph held up to the camera gets a name too, so never
    let a name open a lock.

    \b
    Examples:
      sparsecade identify visitor.jpg --people people.bin
      sparsecade identify /dev/video0 --people people.bin --json
    """
    detectors = load_detectors(models, min_size=min_size, max_size=max_size, threads=threads)
    recogniser = Recogniser.load(people, threshold)
    process((CropPipeline if crops else Pipeline)(detectors, motion=not no_motion, recogniser=recogniser), **sources)
