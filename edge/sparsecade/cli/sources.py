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
import numpy as np

from sparsecade.cli.drawn_files import DrawnFiles, VideoWriter, write_picture
from sparsecade.cli.inputs import Input, expand
from sparsecade.cli.options import Command, Number, pictures_at_once
from sparsecade.cli.printing import JsonPrinter, TextPrinter
from sparsecade.detect.detections import Detection
from sparsecade.drawing import draw
from sparsecade.errors import InputError
from sparsecade.io.images import read_image
from sparsecade.io.memory import enough_memory
from sparsecade.labelling import FrameCollector
from sparsecade.parallel import ahead
from sparsecade.pipeline import Pipeline
from sparsecade.video.sources import is_live, open_source
from sparsecade.video.sources.base import EXPOSURES
from sparsecade.wording import counted

INTERRUPTED = 130

Job = tuple[Input, Path | None]  # an input, and the file for its drawing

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
    click.option("--max-fps", type=Number(0.01, 1000), metavar="N", help="Look at no more frames a second than this."),
    click.option("--rotation", type=click.Choice([0, 90, 180, 270]), default=0, help="Turn video frames clockwise."),
    click.option("--exposure", type=click.Choice(EXPOSURES), help="Pi camera: sport keeps moving objects sharp."),
    click.option("--ev", type=Number(-10, 10), metavar="STOPS", help="Pi camera: brighten or darken."),
    click.option(
        "--ca-file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE",
        help="rtsps and https: the authorities to trust, in PEM.",
    ),
    click.option("--fingerprint", metavar="SHA256", help="rtsps and https: the one certificate to trust."),
]


def source_options(command: Command) -> Command:
    """Add SOURCE..., --draw, --json and the camera's options: all that `process` takes after the pipeline."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def process(
    pipeline: Pipeline,
    sources: Sequence[str],
    folder: Path | None,
    as_json: bool,
    save_labels: Path | None = None,
    max_saved: int | None = None,
    **camera: Any,
) -> None:
    """Search every source and print what is found. One that fails is named, and makes the exit status 1."""
    printer = (JsonPrinter if as_json else TextPrinter)(pipeline.fields)
    on_term = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `timeout` leaves a finished drawing
    try:
        planned = list(_plan(sources, folder, save_labels, printer))
        with _collecting(save_labels, max_saved, pipeline, printer) as collector:
            for is_image, jobs in itertools.groupby(planned, lambda job: job[0].is_image):
                if is_image:
                    _photos(pipeline, list(jobs), printer, collector)
                    continue
                for source, target in jobs:
                    try:
                        with enough_memory(source.name):
                            _video(pipeline, source, target, printer, collector, camera)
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


def _plan(specs: Sequence[str], folder: Path | None, labels: Path | None, printer: JsonPrinter) -> Iterator[Job]:
    inputs = []
    for each in expand(specs, skip=labels):
        if isinstance(each, InputError):
            printer.error(str(each))
        else:
            inputs.append(each)
    files = DrawnFiles(folder, inputs) if folder else None
    if files and inputs and not (inputs := [each for each in inputs if not files.is_earlier_drawing(each)]):
        printer.error(f"{folder}: it holds earlier drawings only; draw to another folder")
    for each in inputs:
        yield each, files.claim(each) if files else None


@contextlib.contextmanager
def _collecting(
    folder: Path | None, most: int | None, pipeline: Pipeline, printer: JsonPrinter
) -> Iterator[FrameCollector | None]:
    if folder is None:
        yield None
        return
    collector = FrameCollector(folder, pipeline.detectors, max_frames=most)
    try:
        yield collector
    finally:
        collector.close()
        printer.note(f"{collector.folder} holds {counted(len(collector), 'model-labelled picture')}")


def _photos(pipeline: Pipeline, jobs: list[Job], printer: JsonPrinter, collector: FrameCollector | None) -> None:
    def look(job: Job) -> tuple[list[Detection], np.ndarray | None] | InputError:
        """A photo's detections and, if it may be saved, its pixels."""
        source, target = job
        try:
            with enough_memory(source.name):
                shown = target is not None or collector is not None
                image = read_image(source.spec, colour=None if shown or pipeline.needs_colour else False)
                try:
                    detections = pipeline.photo(image)
                except InputError as error:
                    return InputError(f"{source.name}: {error}")
                if target:
                    write_picture(target, draw(image, detections, classes=pipeline.classes))
        except InputError as error:
            return error
        return detections, None if collector is None else image

    printer.start_progress(len(jobs), "images")
    with contextlib.closing(ahead(look, jobs, pictures_at_once())) as results:
        for (source, _), result in zip(jobs, results, strict=True):
            if isinstance(result, InputError):
                printer.error(str(result))
            else:
                detections, image = result
                printer.photo(source.name, detections)
                if collector is not None and image is not None:
                    collector.offer(image, Path(source.name).stem)
            printer.advance()


def _video(
    pipeline: Pipeline,
    video: Input,
    target: Path | None,
    printer: JsonPrinter,
    collector: FrameCollector | None,
    camera: dict[str, Any],
) -> None:
    if is_live(video.spec):
        pipeline.warm_up()  # or the first seconds would be dropped
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(open_source(video.spec, **camera))
        count = 0
        writer = target and stack.enter_context(contextlib.closing(VideoWriter(target, source)))
        scanned: deque[list] = deque(maxlen=3)  # the regions of one frame alone would flicker
        printer.start_progress(source.length, "frames")
        try:
            for frame in source:
                seen = pipeline.frame(frame)
                printer.frame(source.name, seen)
                if writer:
                    scanned.append(seen.regions if pipeline.motion else [])
                    regions = list(itertools.chain(*scanned))
                    marks: dict[str, Any] = {
                        "lines": pipeline.lines,
                        "counts": pipeline.counts,
                        "classes": pipeline.classes,
                    }
                    writer.write(draw(frame.image, seen.detections, regions, **marks), frame.seconds)
                if collector is not None:
                    collector.offer(frame.image, f"{Path(source.name).stem}-{frame.index:06}", frame.seconds)
                count += 1
                printer.advance()
        except KeyboardInterrupt:
            if source.live:  # for a camera it is the normal end
                sys.exit(int(printer.failed))
            raise
        finally:
            counts = pipeline.counts
            pipeline.reset()
            printer.end_progress()
            printer.video_end(source.name, count, source.dropped, counts)
