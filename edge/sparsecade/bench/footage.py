"""Frames to time: a made-up scene, or the user's own source."""

import itertools
import time
from collections.abc import Generator
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.cli.inputs import holds_image
from sparsecade.io.arrays import as_grey
from sparsecade.io.images import read_image
from sparsecade.video.sources import open_source

SIZES = ((320, 240), (640, 480), (1280, 720), (1920, 1080))
FPS = 15


class Sample(NamedTuple):
    image: np.ndarray
    seconds: float
    read_ms: float  # of CPU time in all threads, to get and decode it


class Footage:
    """`source` is a video or a camera, a photo to use as the backdrop, or None. Without `colour`, samples are grey."""

    def __init__(self, source: str | None, colour: bool) -> None:
        self._colour = colour
        self._source, self._photo, self.sizes = None, None, list(SIZES)
        if source and holds_image(source):
            self._photo = read_image(source, colour=True)
        elif source:
            self._source = source
            with open_source(source) as opened:
                height, width = next(iter(opened)).image.shape[:2]
            smaller = [(each, max(round(each * height / width), 1)) for each, _ in SIZES if each < width]
            self.sizes = [*smaller, (width, height)]

    def samples(self, size: tuple[int, int]) -> Generator[Sample, None, None]:
        if self._source is None:
            for index, image in enumerate(walk(size, self._photo)):
                yield Sample(image if self._colour else as_grey(image), index / FPS, 0.0)
            return
        with open_source(self._source) as source:
            start = time.process_time()
            for frame in source:
                image = frame.image if self._colour else frame.grey
                read_ms = 1000 * (time.process_time() - start)
                yield Sample(cv2.resize(image, size, interpolation=cv2.INTER_AREA), frame.seconds, read_ms)
                start = time.process_time()


def walk(size: tuple[int, int], photo: np.ndarray | None = None) -> Generator[np.ndarray, None, None]:
    """A figure that crosses a cluttered room every four seconds, under sensor noise."""
    width, height = size
    rng = np.random.default_rng(0)
    backdrop = _clutter(rng, size) if photo is None else cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
    figure = _figure(rng, height // 4, height * 3 // 4)
    noise = rng.integers(0, 7, (height + 61, width, 3), np.uint8)
    for index in itertools.count():
        frame, left = backdrop.copy(), (width - figure.shape[1]) * (index % (4 * FPS)) // (4 * FPS)
        frame[-len(figure) :, left : left + figure.shape[1]] = figure
        yield cv2.add(frame, noise[index * 17 % 61 :][:height], frame)


def _clutter(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """Overlapping discs and boxes of all sizes, which have the statistics of a photo."""
    image = np.full((size[1], size[0], 3), 110, np.uint8)
    for index, radius in enumerate(np.sort(2 / rng.uniform(0.01, 1, size[0] * size[1] // 400))[::-1].astype(int)):
        (x, y), colour = rng.integers(0, size).tolist(), (rng.integers(40, 200) + rng.integers(0, 30, 3)).tolist()
        if index % 2:
            cv2.circle(image, (x, y), radius, colour, cv2.FILLED)
        else:
            cv2.rectangle(image, (x - radius, y - 2 * radius), (x + radius, y), colour, cv2.FILLED)
    return cv2.GaussianBlur(image, (0, 0), 1)


def _figure(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """A patterned coat under a shaded sketch of a face."""
    head = np.full((100, 100), 70, np.uint8)
    for x, y, across, down, shade in (
        (50, 52, 27, 36, 165),
        (50, 32, 18, 10, 190),
        *((x, 58, 8, 7, 190) for x in (36, 64)),
        *((x, 45, 9, 6, 115) for x in (38, 62)),
        *((x, 38, 8, 1, 70) for x in (38, 62)),
        *((x, 45, 5, 2, 40) for x in (38, 62)),
        (50, 53, 3, 10, 205),
        (50, 62, 6, 2, 100),
        (50, 72, 10, 2, 80),
    ):
        cv2.ellipse(head, (x, y), (across, down), 0, 0, 360, (shade,), cv2.FILLED)
    figure = _clutter(rng, (width, height))
    figure[:width] = cv2.resize(cv2.GaussianBlur(head, (0, 0), 1.6), (width, width))[:, :, None]
    return figure
