"""`sparsecade detect`."""

from typing import Any

import click

from sparsecade.cli.options import detector_options, load_detector, no_motion_option
from sparsecade.cli.sources import process, source_options
from sparsecade.pipeline import Pipeline


@click.command()
@detector_options
@no_motion_option
@click.option("--eyes", is_flag=True, help="Find the eyes of each face too.")
@source_options
def command(
    model: str,
    min_size: int | None,
    max_size: int | None,
    threshold: float | None,
    threads: int,
    no_motion: bool,
    eyes: bool,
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
    """
    detector = load_detector(model, min_size=min_size, max_size=max_size, threshold=threshold, threads=threads)
    process(Pipeline([detector], motion=not no_motion, eyes=eyes), **sources)
