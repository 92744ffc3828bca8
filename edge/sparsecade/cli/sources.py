"""The loop over sources that `detect` and `identify` share."""

import contextlib
import itertools
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from sparsecade.cli.drawn_files import DrawnFiles, VideoWriter, write_picture
from sparsecade.cli.inputs import Input, expand
from sparsecade.cli.options import Command, Number
from sparsecade.cli.printing import JsonPrinter, TextPrinter
from sparsecade.detect.detections import Detection
from sparsecade.drawing import draw
from sparsecade.errors import InputError
from sparsecade.io.images import read_image
from sparsecade.parallel import ahead, cores
from sparsecade.pipeline import Pipeline
from sparsecade.video.sources import is_live, open_source
from sparsecade.video.sources.base import EXPOSURES

MAX_PHOTOS_AT_ONCE = 8
INTERRUPTED = 130

_OPTIONS: list[Callable] = [
    click.argument("sources", metavar="SOURCE...", nargs=-1, required=True),
    click.option(
        "--draw",
        "folder",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Write each picture or video with its boxes to this folder.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each image or frame."),
    click.option("--width", type=click.IntRange(1, 16384), metavar="PX", help="Frame width to ask of a camera."),
    click.option("--height", type=click.IntRange(1, 16384), metavar="PX", help="Frame height to ask of a camera."),
    click.option("--fps", type=Number(0.1, 1000), metavar="N", help="Frame rate to ask of a camera."),
    click.option("--rotation", type=click.Choice([0, 90, 180, 270]), default=0, help="Turn video frames clockwise."),
    click.option("--exposure", type=click.Choice(EXPOSURES), help="Pi camera: sport keeps moving objects sharp."),
    click.option("--ev", type=Number(-10, 10), metavar="STOPS", help="Pi camera: brighten or darken."),
]


def source_options(command: Command) -> Command:
    """Add SOURCE..., --draw, --json and the camera's options: all that `process` takes after the pipeline."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def process(pipeline: Pipeline, sources: Sequence[str], folder: Path | None, as_json: bool, **camera: Any) -> None:
    """Search every source and print what is found. One that fails is named, and makes the exit status 1."""
    printer = (JsonPrinter if as_json else TextPrinter)(pipeline.fields)
    on_term = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `timeout` leaves a finished drawing
    try:
        for is_image, jobs in itertools.groupby(_plan(sources, folder, printer), lambda job: job[0].is_image):
            if is_image:
                _photos(pipeline, list(jobs), printer)
                continue
            for source, target in jobs:
                try:
                    _video(pipeline, source, target, printer, camera)
                except InputError as error:
                    printer.error(str(error))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:  # the reader has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
    finally:
        signal.signal(signal.SIGTERM, on_term)
        printer.end_progress()
    sys.exit(int(printer.failed))


def _plan(specs: Sequence[str], folder: Path | None, printer: JsonPrinter) -> Iterator[tuple[Input, Path | None]]:
    """Each input, and the file for its drawing."""
    inputs = []
    for each in expand(specs):
        if isinstance(each, InputError):
            printer.error(str(each))
        else:
            inputs.append(each)
    files = DrawnFiles(folder, inputs) if folder else None
    if files and inputs and not (inputs := [each for each in inputs if not files.is_earlier_drawing(each)]):
        printer.error(f"{folder}: it holds earlier drawings only; draw to another folder")
    for each in inputs:
        yield each, files.claim(each) if files else None


def _photos(pipeline: Pipeline, jobs: list[tuple[Input, Path | None]], printer: JsonPrinter) -> None:
    def look(job: tuple[Input, Path | None]) -> list[Detection] | InputError:
        source, target = job
        try:
            image = read_image(source.spec, colour=None if pipeline.needs_colour else False)
        except InputError as error:
            return error
        try:
            detections = pipeline.photo(image)
        except InputError as error:
            return InputError(f"{source.name}: {error}")
        if target:
            write_picture(target, draw(read_image(source.spec, colour=True), detections))
        return detections

    printer.start_progress(len(jobs), "images")
    with contextlib.closing(ahead(look, jobs, _photos_at_once())) as results:
        for (source, _), result in zip(jobs, results, strict=True):
            if isinstance(result, InputError):
                printer.error(str(result))
            else:
                printer.photo(source.name, result)
            printer.advance()


def _photos_at_once() -> int:
    """One for each core, unless the user has set --threads."""
    context = click.get_current_context()
    if context.get_parameter_source("threads") is click.core.ParameterSource.COMMANDLINE:
        return context.params["threads"]
    return min(cores(), MAX_PHOTOS_AT_ONCE)


def _video(pipeline: Pipeline, video: Input, target: Path | None, printer: JsonPrinter, camera: dict[str, Any]) -> None:
    if is_live(video.spec):
        pipeline.warm_up()  # or the first seconds would be dropped
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(open_source(video.spec, **camera))
        count = 0
        writer = target and stack.enter_context(contextlib.closing(VideoWriter(target, source)))
        scanned: deque[list] = deque(maxlen=3)  # the regions of one frame alone would flicker
        printer.start_progress(source.length, "frames")
        try:
            for seen in filter(None, pipeline.watch(source)):
                printer.frame(source.name, seen)
                if writer:
                    scanned.append(seen.regions if pipeline.motion else [])
                    regions = list(itertools.chain(*scanned))
                    writer.write(draw(seen.frame.image, seen.detections, regions), seen.frame.seconds)
                count += 1
                printer.advance()
        except KeyboardInterrupt:
            if source.live:  # for a camera it is the normal end
                sys.exit(int(printer.failed))
            raise
        finally:
            pipeline.reset()
            printer.end_progress()
            printer.video_end(source.name, count, source.dropped)
