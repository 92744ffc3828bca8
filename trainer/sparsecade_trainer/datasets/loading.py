"""Decoding the pictures of a data set, file by file, on several threads."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import av
import numpy as np
from tqdm import tqdm

from sparsecade.errors import InputError
from sparsecade.io.folders import is_video
from sparsecade.io.images import read_image
from sparsecade.parallel import cores
from sparsecade.video.sources import open_source
from sparsecade.video.sources.timing import USUAL_FPS
from sparsecade_trainer.datasets.orientation import check_size, stretched
from sparsecade_trainer.datasets.records import Picture, Problem

FRAMES_OF_A_VIDEO = 400  # taken from a video that is a background, evenly spread

Result = TypeVar("Result")


def map_pictures(
    work: Callable[[Picture, np.ndarray], Result],
    pictures: Sequence[Picture],
    jobs: int | None,
    title: str,
    *,
    colour: bool = False,
) -> tuple[list[Result], list[Problem]]:
    """Call `work(picture, image)` on each picture that can be read, in grey or BGR, and keep none of the images.

    The results keep the order of the files.
    """
    by_file = defaultdict(list)
    for picture in pictures:
        by_file[picture.path].append(picture)
    files = list(by_file.values())
    step = min(len(files) // 200 + 1, 32)
    batches = [files[start : start + step] for start in range(0, len(files), step)]

    def run(batch: list[list[Picture]]) -> tuple[list[Result], list[Problem]]:
        problems: list[Problem] = []
        return [work(*loaded) for file in batch for loaded in _load(file, problems, colour)], problems

    results, problems = [], []
    pool = ThreadPoolExecutor(jobs or cores())
    try:
        with tqdm(total=len(files), desc=title, unit=" files", disable=None, leave=False) as progress:
            for batch, (done, met) in zip(batches, pool.map(run, batches), strict=True):
                results += done
                problems += met
                progress.update(len(batch))
    finally:
        pool.shutdown(cancel_futures=True)
    return results, problems


def _load(pictures: list[Picture], problems: list[Problem], colour: bool) -> Iterator[tuple[Picture, np.ndarray]]:
    """The pictures of one file."""
    first = pictures[0]
    try:
        if not is_video(first.path.name):
            yield first, read_image(first.path, colour=colour)
            return
        labelled = {picture.frame: picture for picture in pictures if picture.frame is not None}
        stored_size = None
        for frame, image in _frames(first.path, sorted(labelled), colour):
            picture, size = labelled.get(frame) or replace(first, frame=frame), (image.shape[1], image.shape[0])
            if picture.labels and picture.size != size:
                stored_size = stored_size or _stored_size(first.path)
                picture = stretched(picture, stored_size, size)
            check_size(picture, size)
            yield picture, image
    except InputError as error:
        problems.append(Problem(str(error)))


def _frames(path: Path, wanted: list[int], colour: bool) -> Iterator[tuple[int, np.ndarray]]:
    """The wanted frames of a video or, if none is named, an even sample."""
    left = set(wanted)
    with open_source(path, max_fps=None if wanted else _sampling_rate(path)) as video:
        frames = (frame for frame in video if not wanted or frame.index in left)
        for frame in itertools.islice(frames, len(wanted) or FRAMES_OF_A_VIDEO):
            left.discard(frame.index)
            yield frame.index, frame.image if colour else frame.grey
    if left:
        raise InputError(f"{path}: has labels for frame {min(left)}, but ends before it")


def _stored_size(path: Path) -> tuple[int, int]:
    """The size of a readable video's frames, before pixels that are not square are stretched."""
    with path.open("rb") as file, av.open(file) as container:
        codec = container.streams.video[0].codec_context
        return codec.width, codec.height


def _sampling_rate(path: Path) -> float:
    """The frames a second that spread the sample over the whole video, or every tenth where its length is unknown."""
    with open_source(path) as video:
        step = math.ceil(video.length / FRAMES_OF_A_VIDEO) if video.length else 10
        return (video.fps or USUAL_FPS) / step
