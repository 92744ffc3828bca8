"""The user's pictures with their boxes, decoded once and kept on disk, so that their number costs no memory."""

import hashlib
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np

from sparsecade.errors import InputError
from sparsecade.io.arrays import as_grey
from sparsecade.io.folders import is_video
from sparsecade.model.schema import MAX_CLASSES, UNNAMED
from sparsecade_trainer.datasets import Dataset, Picture, Problem, read_backgrounds
from sparsecade_trainer.datasets.classes import class_key
from sparsecade_trainer.datasets.loading import FRAMES_OF_A_VIDEO, map_pictures
from sparsecade_trainer.datasets.locator import short_name
from sparsecade_trainer.material.duplicates import signature
from sparsecade_trainer.material.split import SHARE_OF_A_SMALL_SET, split_pictures
from sparsecade_trainer.material.spool import Spool

IGNORE = -1  # the class of a box that is neither an example nor a background
MAX_PIXELS = 16_000_000  # of a stored photo
SPOOL_BYTES = 8_000_000_000
MIN_SIDE = 2  # of a box, in pixels
_GREY_TOLERANCE = 2.0  # the mean distance between the channels of a picture that has no colour


class Detail(NamedTuple):
    """A photo is shrunk to `pixels`, but no further than leaves `object_side` pixels to its smallest object."""

    pixels: float
    object_side: float


USUAL_DETAIL = Detail(pixels=400_000, object_side=40)


class Photo(NamedTuple):
    """A stored picture without its pixels. Boxes are rows of x, y, width and height in the stored picture."""

    picture: Picture
    offset: int  # in the spool
    shape: tuple[int, ...]  # (height, width) if it has no colour, else (height, width, 3)
    zoom: float  # the stored size over the file's
    boxes: np.ndarray
    classes: np.ndarray

    @property
    def objects(self) -> np.ndarray:
        """The boxes that are examples."""
        return self.boxes[self.classes != IGNORE]

    @property
    def file_pixels(self) -> float:
        """The picture's area before it was shrunk."""
        return self.shape[0] * self.shape[1] / self.zoom**2

    @property
    def name(self) -> str:
        """What the user knows it by."""
        frame = self.picture.frame
        return short_name(self.picture.path) + ("" if frame is None else f", frame {frame}")


@dataclass(frozen=True)
class Photos:
    """All that a run learns from and is validated on. `held_out` marks the validation pictures."""

    entries: list[Photo]
    held_out: np.ndarray
    classes: tuple[str, ...]
    spool: Spool
    problems: list[Problem]
    names: list[str]  # of the inputs
    fingerprint: str  # of the pixels, the boxes and the split

    def image(self, photo: Photo) -> np.ndarray:
        """A fresh copy of a photo's pixels."""
        return self.spool.read(photo.offset, photo.shape)

    def side(self, *, held_out: bool) -> list[Photo]:
        """The training pictures, or the validation pictures."""
        return [photo for photo, held in zip(self.entries, self.held_out, strict=True) if held == held_out]

    def class_counts(self) -> np.ndarray:
        """How many examples each class has."""
        numbers = np.concatenate([photo.classes for photo in self.entries])
        return np.bincount(numbers[numbers != IGNORE], minlength=len(self.classes))

    @cached_property
    def channels(self) -> Literal[1, 3]:
        """3 if a tenth of the pictures with objects have colour, else 1."""
        return 3 if np.mean([len(photo.shape) == 3 for photo in self.entries if len(photo.objects)]) >= 0.1 else 1


def count_objects(photos: Sequence[Photo]) -> int:
    """How many examples the photos hold."""
    return sum(len(photo.objects) for photo in photos)


class _Read(NamedTuple):
    photo: Photo
    signature: np.ndarray
    checksum: int
    problems: list[Problem]


def read_photos(
    labelled: Dataset,
    backgrounds: Sequence[str | Path] = (),
    *,
    margin: float = 0.0,
    grey: bool = False,
    detail: Detail = USUAL_DETAIL,
    workdir: Path | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Photos:
    """Read every image once. What cannot be used is listed in `problems`; InputError if no object is left."""
    plain = read_backgrounds(backgrounds, apart_from=labelled)
    pictures = [*labelled.pictures, *(replace(picture, source=-1 - picture.source) for picture in plain.pictures)]
    classes = labelled.classes or UNNAMED
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"the labels have {len(classes)} classes, and a model holds {MAX_CLASSES}: choose with --class"
        )

    spool = Spool(workdir)
    count = sum(FRAMES_OF_A_VIDEO if p.frame is None and is_video(p.path.name) else not p.is_crop for p in pictures)
    allowance = SPOOL_BYTES // max(count, 1)
    work = partial(_store, classes=classes, margin=margin, detail=detail, spool=spool, allowance=allowance)
    read, unread = map_pictures(work, pictures, jobs, "Reading", colour=not grey)
    problems = labelled.problems + plain.problems + unread + [problem for each in read for problem in each.problems]
    read = [each for each in read if len(each.photo.objects) or each.photo.picture.complete]
    entries = [each.photo for each in read]
    if not count_objects(entries):
        raise no_objects(labelled, problems)

    objects, signatures = [len(photo.objects) for photo in entries], np.array([each.signature for each in read])
    held = split_pictures([photo.picture for photo in entries], signatures, objects, seed)
    if not np.dot(held, objects):
        entries, held = _split_within(entries, held, int(np.argmax(objects)))
    fingerprint = hashlib.sha256(repr((classes, held.tolist(), [each.checksum for each in read])).encode())
    return Photos(entries, held, classes, spool, problems, labelled.names + plain.names, fingerprint.hexdigest()[:16])


def no_objects(dataset: Dataset, problems: list[Problem]) -> InputError:
    """The error for inputs that leave nothing to train on."""
    cause = f" The first of {len(problems)} problems: {problems[0]}" if problems else ""
    return InputError(f"{', '.join(dataset.names) or 'The data'}: no usable object to train on.{cause}")


def with_classes_of(known: tuple[str, ...], photos: Photos) -> Photos:
    """The photos with a model's classes first. InputError if they lack one, since training would forget it."""
    if len(known) == len(photos.classes) == 1 and UNNAMED in (known, photos.classes):
        return replace(photos, classes=known)
    numbers = {class_key(name): number for number, name in enumerate(known)}
    if lacking := [name for name in known if class_key(name) not in map(class_key, photos.classes)]:
        raise InputError(
            f"the labels lack the model's {', '.join(lacking)}, which it would forget: give its earlier pictures too, "
            "or rename a class with --class NAME=OLD"
        )
    added = tuple(name for name in photos.classes if class_key(name) not in numbers)
    numbers |= {class_key(name): len(known) + number for number, name in enumerate(added)}
    renumbered = np.array([*(numbers[class_key(name)] for name in photos.classes), IGNORE])  # IGNORE indexes the last
    entries = [photo._replace(classes=renumbered[photo.classes]) for photo in photos.entries]
    return replace(photos, entries=entries, classes=known + added)


def _store(
    picture: Picture,
    image: np.ndarray,
    *,
    classes: tuple[str, ...],
    margin: float,
    detail: Detail,
    spool: Spool,
    allowance: int,
) -> _Read:
    height, width = image.shape[:2]
    boxes = np.array([label.box for label in picture.labels], float).reshape(-1, 4)
    starts, stops = boxes[:, :2] - margin * boxes[:, 2:], boxes[:, :2] + (1 + margin) * boxes[:, 2:]
    if not picture.is_crop:  # a crop gets surroundings later, for its margin to lie in
        starts, stops = starts.clip(0, (width, height)), stops.clip(0, (width, height))
    boxes, numbers, problems = np.hstack([starts, stops - starts]), [], []
    for label, box in zip(picture.labels, boxes, strict=True):
        if (empty := box[2:].min() < MIN_SIDE) and not label.ignore:
            cause = f"skipped a box with under {MIN_SIDE} pixels across in the {width}x{height} image"
            problems.append(Problem(f"{label.where or picture.path}: {cause}", failed=False))
        numbers.append(IGNORE if label.ignore or empty else classes.index(label.name) if len(classes) > 1 else 0)
    kinds = np.array(numbers, np.int64)

    smallest = np.sqrt(boxes[kinds != IGNORE, 2:].prod(axis=1)).min(initial=math.inf)
    zoom = max(math.sqrt(detail.pixels / (width * height)), detail.object_side / smallest)
    zoom = min(zoom, math.sqrt(min(allowance * height * width / image.size, MAX_PIXELS) / (width * height)), 1)
    if zoom < 1:
        image = cv2.resize(image, (math.ceil(width * zoom), math.ceil(height * zoom)), interpolation=cv2.INTER_AREA)
        boxes *= np.tile((image.shape[1] / width, image.shape[0] / height), 2)
    grey = as_grey(image)
    if image.ndim == 3 and np.abs(image[::4, ::4] - grey[::4, ::4, None].astype(np.int16)).mean() < _GREY_TOLERANCE:
        image = grey
    facing = repr([label.facing for label in picture.labels]).encode()
    checksum = zlib.crc32(boxes.tobytes() + kinds.tobytes() + facing, zlib.crc32(np.ascontiguousarray(image).data))
    return _Read(
        Photo(picture, spool.write(image), image.shape, zoom, boxes, kinds), signature(grey), checksum, problems
    )


def _split_within(entries: list[Photo], held: np.ndarray, index: int) -> tuple[list[Photo], np.ndarray]:
    """All objects are in one photo, as of a tray of parts. It goes to both sides, and each ignores the other's."""
    photo = entries[index]
    rows = np.flatnonzero(photo.classes != IGNORE)
    last = np.isin(np.arange(len(photo.classes)), rows[round(len(rows) * (1 - SHARE_OF_A_SMALL_SET)) :])
    training, validation = (photo._replace(classes=np.where(rest, IGNORE, photo.classes)) for rest in (last, ~last))
    return [*entries[:index], training, *entries[index + 1 :], validation], np.append(held, True)
