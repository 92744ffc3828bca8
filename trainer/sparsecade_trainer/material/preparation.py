"""What a cascade alone learns from: grey crops in the window's shape, and the photos as backgrounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparsecade_trainer.datasets import Dataset, Problem, read_dataset
from sparsecade_trainer.datasets.classes import require_one_class
from sparsecade_trainer.datasets.records import Rectangle
from sparsecade_trainer.material.photos import IGNORE, MIN_SIDE, Detail, Photo, Photos, no_objects, read_photos
from sparsecade_trainer.material.spool import Backgrounds, Entry
from sparsecade_trainer.material.window import cut_crop, derive_window, why_unsuitable

BACKGROUND_PIXELS = 1_000_000

_FACING: dict[str | None, int] = {"left": -1, "image_left": -1, "right": 1, "image_right": 1}


class Origin(NamedTuple):
    """Where a crop was cut. `background` and `row` find its box in `Material.backgrounds`, if its picture is there."""

    path: Path
    box: Rectangle
    background: int | None = None
    row: int = 0


@dataclass(frozen=True)
class Material:
    """Crops have shape (n, 3h, 3w), and their middle (2h, 2w) is the object: twice the window, with a margin."""

    photos: Photos
    window: tuple[int, int]
    crops: np.ndarray
    facing: np.ndarray  # -1 for left, 1 for right, 0 where the label does not say
    held_out: np.ndarray
    origins: list[Origin]
    backgrounds: Backgrounds


def prepare(
    data: Sequence[str | Path] | Dataset,
    backgrounds: Sequence[str | Path] = (),
    *,
    window: tuple[int, int] | None = None,
    class_name: str | Sequence[str] | None = None,
    margin: float = 0.0,
    workdir: Path | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Material:
    """Read the photos and cut their objects. Boxes that do not suit the window join the photos' `problems`.

    `margin` grows the photos' boxes, which validation compares with. The crops are cut around the labels.
    """
    labelled = data if isinstance(data, Dataset) else read_dataset(data, class_name or (), for_training=True)
    require_one_class(labelled.pictures)
    sizes = [label.box[2:] for picture in labelled.pictures for label in picture.labels if not label.ignore]
    if not (sizes := [size for size in sizes if min(size) >= MIN_SIDE]):
        raise no_objects(labelled, labelled.problems)
    window = window or derive_window(np.array(sizes))
    detail = Detail(pixels=BACKGROUND_PIXELS, object_side=2 * math.sqrt(window[0] * window[1]) * (1 + 2 * margin))
    photos = read_photos(
        labelled, backgrounds, margin=margin, grey=True, detail=detail, workdir=workdir, seed=seed, jobs=jobs
    )

    crops, facing, held_crops, origins, entries, held_entries = [], [], [], [], [], []  # type: ignore[var-annotated]
    for photo, held in zip(photos.entries, photos.held_out, strict=True):
        labels, rows = photo.picture.labels, _suitable_rows(photo, window, photos.problems)
        boxes = np.array([label.box for label in labels], float).reshape(-1, 4) * photo.zoom
        is_background = photo.picture.complete and not photo.picture.is_crop
        if rows:
            grey = photos.image(photo)
            crops += [cut_crop(grey, boxes[row], window) for row in rows]
        for row in rows:
            origins.append(Origin(photo.picture.path, labels[row].box, len(entries) if is_background else None, row))
            facing.append(_FACING.get(labels[row].facing, 0))
            held_crops.append(held)
        if is_background:
            entries.append(Entry(photo.offset, photo.shape, boxes, ~np.isin(range(len(boxes)), rows), photo.name))
            held_entries.append(held)
    if not crops:
        raise no_objects(labelled, photos.problems)
    stored = Backgrounds(photos.spool, entries, np.array(held_entries, bool))
    return Material(photos, window, np.array(crops), np.array(facing), np.array(held_crops), origins, stored)


def _suitable_rows(photo: Photo, window: tuple[int, int], problems: list[Problem]) -> list[int]:
    """The labels that are examples for this window. The other objects are added to `problems`."""
    rows, shape = [], tuple(round(side / photo.zoom) for side in photo.shape)
    for row in np.flatnonzero(photo.classes != IGNORE).tolist():
        label = photo.picture.labels[row]
        if cause := why_unsuitable(label.box, window, shape):
            size = f"{label.box[2]:.0f}x{label.box[3]:.0f}"
            problems.append(
                Problem(f"{label.where or photo.picture.path}: skipped a {size} box, {cause}", failed=False)
            )
        else:
            rows.append(row)
    return rows
