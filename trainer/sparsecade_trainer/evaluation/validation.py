"""Validation of a finished model: what `detect` finds in the files that training never saw, and how fast."""

import sys
import time
import timeit
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.detect.detector import Detector
from sparsecade.model.schema import DEFAULT_THRESHOLD, Model
from sparsecade_trainer.datasets import Picture, Problem
from sparsecade_trainer.datasets.loading import map_pictures
from sparsecade_trainer.evaluation.figures import SceneFigures, score_scenes
from sparsecade_trainer.evaluation.held_out import sample_of, scene_of, validation_photos
from sparsecade_trainer.evaluation.scoring import Scene
from sparsecade_trainer.material.photos import Photo, Photos

FRAME = (640, 480)
SEARCHED_PIXELS = 100_000_000  # of training pictures, for labels that are wrong or missing
_TIMED_FRAMES = 12
# CPU time leaves out other programs' work, but Windows counts it in steps of 16 ms.
_CLOCK = time.perf_counter if sys.platform == "win32" else time.thread_time


class Scanned(NamedTuple):
    """A photo, and what the model found in its file."""

    photo: Photo
    scene: Scene


@dataclass(frozen=True)
class Validation:
    """The figures are those of `held_out`. `before` are the same for the model that was built on."""

    held_out: list[Scanned]
    training: list[Scanned]  # a sample
    figures: SceneFigures
    before: SceneFigures | None
    milliseconds: float  # for a frame

    @property
    def whole_photos(self) -> list[Scanned]:
        """The validation pictures that are not crops, and so can show false detections."""
        return [each for each in self.held_out if not each.photo.picture.is_crop]


def validate(model: Model, base: Model | None, photos: Photos, jobs: int) -> Validation:
    """Scan the files themselves: the stored photos may be shrunk, or have lost their colour."""
    detector, earlier = Detector(model, threshold=0), base and Detector(base, threshold=0)
    training = [photo for photo in photos.side(held_out=False) if photo.picture.complete and not photo.picture.is_crop]
    by_file: dict[tuple[Path, int | None], list[tuple[Photo, bool]]] = defaultdict(list)
    for held, chosen in ((True, validation_photos(photos)), (False, sample_of(training, SEARCHED_PIXELS))):
        for photo in chosen:
            by_file[photo.picture.path, photo.picture.frame].append((photo, held))

    def scan(picture: Picture, image: np.ndarray) -> list[tuple[bool, Scanned, Scene | None]]:
        rows = []
        for photo, held in by_file[picture.path, picture.frame]:
            before = scene_of(earlier, photo, image, photos.classes) if earlier and held else None
            rows.append((held, Scanned(photo, scene_of(detector, photo, image, photos.classes)), before))
        return rows

    pictures = [sides[0][0].picture for sides in by_file.values()]
    scanned, unread = map_pictures(scan, pictures, jobs, "Validating", colour=detector.needs_colour)
    photos.problems.extend(Problem(f"{each}; left out of the report", failed=False) for each in unread)
    rows = [row for file in scanned for row in file]
    held_out = [each for held, each, _ in rows if held]
    score = partial(score_scenes, threshold=DEFAULT_THRESHOLD, classes=photos.classes)
    return Validation(
        held_out=held_out,
        training=[each for held, each, _ in rows if not held],
        figures=score([each.scene for each in held_out]),
        before=score([before for *_, before in rows if before is not None]) if base else None,
        milliseconds=frame_milliseconds(model, photos),
    )


def frame_milliseconds(model: Model, photos: Photos) -> float:
    """The median time of one thread for a 640x480 frame, filled from pictures that need little enlarging."""
    detector, times = Detector(model), []
    least = min(FRAME[0] * FRAME[1], max(photo.file_pixels for photo in photos.entries)) / 4
    larger = [photo for photo in photos.entries if photo.file_pixels >= least]
    for photo in larger[:: -(-len(larger) // _TIMED_FRAMES)]:
        frame = cv2.resize(photos.image(photo), FRAME, interpolation=cv2.INTER_AREA)
        times.append(min(timeit.repeat(partial(detector.find, frame), timer=_CLOCK, repeat=2, number=1)))
    return 1000 * float(np.median(times))
