"""One pass over the user's pictures that checks them and turns them into training material."""

import hashlib
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.errors import InputError
from sparsecade.io.folders import is_video
from sparsecade_trainer.datasets import Dataset, Label, Picture, Problem, read_backgrounds, read_dataset
from sparsecade_trainer.datasets.classes import require_one_class
from sparsecade_trainer.datasets.loading import FRAMES_OF_A_VIDEO, map_pictures
from sparsecade_trainer.datasets.locator import short_name
from sparsecade_trainer.datasets.records import Rectangle
from sparsecade_trainer.material.duplicates import signature
from sparsecade_trainer.material.split import SHARE_OF_A_SMALL_SET, split_pictures
from sparsecade_trainer.material.spool import Backgrounds, Entry, Spool
from sparsecade_trainer.material.window import cut_crop, derive_window, oddity, zoom

BACKGROUND_PIXELS = 1_000_000
SPOOL_BYTES = 8_000_000_000

_FACING: dict[str | None, int] = {"left": -1, "image_left": -1, "right": 1, "image_right": 1}
_NO_BOXES, _NO_FLAGS = np.empty((0, 4)), np.empty(0, bool)


class Origin(NamedTuple):
    """Where a crop was cut. `background` and `row` find its box in `Material.backgrounds`, if its picture is there."""

    path: Path
    box: Rectangle
    background: int | None = None
    row: int = 0


@dataclass(frozen=True)
class Material:
    """Crops have shape (n, 3h, 3w), and their middle (2h, 2w) is the object: twice the window, with a margin."""

    window: tuple[int, int]
    crops: np.ndarray
    facing: np.ndarray  # -1 for left, 1 for right, 0 where the label does not say
    held_out: np.ndarray
    origins: list[Origin]
    backgrounds: Backgrounds
    problems: list[Problem]
    names: list[str]
    fingerprint: str  # of the pixels, the boxes and the split


class _Digest(NamedTuple):
    """What stays of one picture."""

    picture: Picture
    rows: list[int]  # of its labels, those that gave a crop
    crops: list[np.ndarray]
    entry: Entry | None
    signature: np.ndarray
    checksum: int
    problems: list[Problem]


def prepare(
    data: Sequence[str | Path] | Dataset,
    backgrounds: Sequence[str | Path] = (),
    *,
    window: tuple[int, int] | None = None,
    class_name: str | Sequence[str] | None = None,
    workdir: Path | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Material:
    """Read every image once. What cannot be used is listed in `problems`; InputError if no object is left."""
    labelled = data if isinstance(data, Dataset) else read_dataset(data, class_name or (), for_training=True)
    require_one_class(labelled.pictures)
    plain = read_backgrounds(backgrounds, apart_from=labelled)
    pictures = [*labelled.pictures, *(replace(picture, source=-1 - picture.source) for picture in plain.pictures)]
    problems = labelled.problems + plain.problems

    sizes = np.array([label.box[2:] for picture in pictures for label in picture.labels if _is_object(label)])
    if not len(sizes):
        raise _no_objects(labelled, problems)
    window = window or derive_window(sizes)

    spool = Spool(workdir)
    count = sum(FRAMES_OF_A_VIDEO if p.frame is None and is_video(p.path.name) else not p.is_crop for p in pictures)
    work = partial(_digest, window=window, spool=spool, allowance=SPOOL_BYTES // max(count, 1))
    digests, unread = map_pictures(work, pictures, jobs, "Reading")
    problems += unread + [problem for digest in digests for problem in digest.problems]
    digests = [digest for digest in digests if digest.rows or digest.entry]
    if not any(digest.rows for digest in digests):
        raise _no_objects(labelled, problems)
    signatures, objects = np.array([digest.signature for digest in digests]), [len(digest.rows) for digest in digests]
    held = split_pictures([digest.picture for digest in digests], signatures, objects, seed)
    return _assemble(digests, held, window, spool, problems, labelled.names + plain.names)


def _is_object(label: Label) -> bool:
    return not label.ignore and min(label.box[2:]) >= 1


def _no_objects(dataset: Dataset, problems: list[Problem]) -> InputError:
    cause = f" The first of {len(problems)} problems: {problems[0]}" if problems else ""
    return InputError(f"{', '.join(dataset.names) or 'The data'}: no usable object to train on.{cause}")


def _digest(picture: Picture, grey: np.ndarray, *, window: tuple[int, int], spool: Spool, allowance: int) -> _Digest:
    rows, problems = [], []
    for row, label in enumerate(picture.labels):
        if label.ignore:
            continue
        if cause := oddity(label.box, window, grey.shape):
            size = f"{label.box[2]:.0f}x{label.box[3]:.0f}"
            problems.append(Problem(f"{label.where or picture.path}: skipped a {size} box, {cause}", failed=False))
        else:
            rows.append(row)
    crops = [cut_crop(grey, picture.labels[row].box, window) for row in rows]

    entry = None
    if picture.complete and not picture.is_crop:
        least_zoom = min((zoom(picture.labels[row].box, window) for row in rows), default=math.inf)
        scale = max(math.sqrt(BACKGROUND_PIXELS / grey.size), 1 / least_zoom)
        scale = min(scale, math.sqrt(allowance / grey.size), 1)
        small = grey
        if scale < 1:
            size_now = math.ceil(grey.shape[1] * scale), math.ceil(grey.shape[0] * scale)
            small = cv2.resize(grey, size_now, interpolation=cv2.INTER_AREA)
        entry = _spooled(picture, rows, small, grey.shape, spool)
        grey = small
    checksum = zlib.crc32(entry.boxes.tobytes() if entry else b"", zlib.crc32(grey.data))
    return _Digest(picture, rows, crops, entry, signature(grey), checksum, problems)


def _spooled(picture: Picture, rows: list[int], small: np.ndarray, shape: tuple[int, ...], spool: Spool) -> Entry:
    boxes, ignore = _NO_BOXES, _NO_FLAGS
    if picture.labels:
        across, down = small.shape[1] / shape[1], small.shape[0] / shape[0]
        boxes = np.array([label.box for label in picture.labels]) * (across, down, across, down)
        ignore = np.ones(len(boxes), bool)
        ignore[rows] = False
    name = short_name(picture.path) + ("" if picture.frame is None else f", frame {picture.frame}")
    return Entry(spool.write(small), (small.shape[0], small.shape[1]), boxes, ignore, name)


def _assemble(
    digests: list[_Digest],
    held: np.ndarray,
    window: tuple[int, int],
    spool: Spool,
    problems: list[Problem],
    names: list[str],
) -> Material:
    entries: list[Entry] = []
    origins, facing = [], []
    for digest in digests:
        for row in digest.rows:
            label = digest.picture.labels[row]
            origins.append(Origin(digest.picture.path, label.box, len(entries) if digest.entry else None, row))
            facing.append(_FACING.get(label.facing, 0))
        if digest.entry:
            entries.append(digest.entry)

    crops = np.array([crop for digest in digests for crop in digest.crops])
    held_crops = np.repeat(held, [len(digest.rows) for digest in digests])
    if not held_crops.any():  # all in one photo, as of a tray of parts
        held_crops[round(len(crops) * (1 - SHARE_OF_A_SMALL_SET)) :] = True
    fingerprint = hashlib.sha256(repr(window).encode())
    for part in (crops, held, np.array(facing), np.array([digest.checksum for digest in digests], np.uint32)):
        fingerprint.update(part.data)
    return Material(
        window=window,
        crops=crops,
        facing=np.array(facing),
        held_out=held_crops,
        origins=origins,
        backgrounds=Backgrounds(spool, entries, held[[digest.entry is not None for digest in digests]]),
        problems=problems,
        names=names,
        fingerprint=fingerprint.hexdigest()[:16],
    )
