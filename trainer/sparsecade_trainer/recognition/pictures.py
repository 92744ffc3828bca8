"""The faces to enrol from one photo, crop or clip."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.detect.detector import Detector
from sparsecade.eyes import EyeFinder, Face
from sparsecade.eyes.crops import locate_in_crop
from sparsecade.io.images import is_video, read_image
from sparsecade.video.sources import open_source

MAX_FROM_CLIP = 60
_INTERVAL = 0.095  # seconds between the frames that are looked at
_MAX_SIDE = 1280  # larger pictures are shrunk: a portrait loses nothing, and the far crowd drops out


class FoundFaces(NamedTuple):
    """Aligned faces, and what the user should know about the file."""

    faces: list[np.ndarray]
    note: str | None = None


def faces_to_enrol(path: Path, *, crops: bool) -> FoundFaces:
    """A picture with several faces gives none, since any of them may be someone else's."""
    if is_video(path):
        return _from_clip(path, crops)
    faces = _faces(read_image(path, colour=False), crops)
    if len(faces) == 1:
        return FoundFaces([faces[0].aligned()], None if faces[0].clear else "used, but its eyes and mouth are unclear")
    if faces:
        return FoundFaces([], f"skipped: {len(faces)} faces. Crop it to one")
    return FoundFaces([], "skipped: no face found. For tightly cropped faces, use --crops")


def _from_clip(path: Path, crops: bool) -> FoundFaces:
    aligned: list[np.ndarray] = []
    looked = crowded = 0
    for image in _frames(path):
        faces = _faces(image, crops)
        looked += 1
        crowded += len(faces) > 1
        if len(faces) == 1 and faces[0].clear:
            aligned.append(faces[0].aligned())
    kept = [aligned[round(index)] for index in np.linspace(0, len(aligned) - 1, min(len(aligned), MAX_FROM_CLIP))]
    if crowded:
        return FoundFaces(kept, f"skipped {crowded} of {looked} sampled frames: several faces")
    return FoundFaces(kept, None if kept else "skipped: no face found")


def _frames(path: Path) -> Iterator[np.ndarray]:
    due = -np.inf
    with open_source(path) as source:
        for frame in source:
            if frame.seconds >= due:
                due = frame.seconds + _INTERVAL
                yield frame.image


def _faces(image: np.ndarray, crops: bool) -> list[Face]:
    finder = EyeFinder.load()
    if crops:
        return [locate_in_crop(finder, image)]
    if (ratio := _MAX_SIDE / max(image.shape)) < 1:
        size = [max(round(length * ratio), 1) for length in image.shape[1::-1]]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return [face for found in _detector().detect(image) if (face := finder.locate(image, found.box)).clear]


@functools.cache
def _detector() -> Detector:
    return Detector.load("face")
