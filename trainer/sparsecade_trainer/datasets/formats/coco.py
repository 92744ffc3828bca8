"""COCO: one JSON file with `images`, `annotations` and `categories`."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from sparsecade.labelling.formats import is_unedited
from sparsecade_trainer.datasets.formats.entries import ImageEntry, checked_box, fault, image_size, turned_box
from sparsecade_trainer.datasets.formats.json_files import JsonFile, decode
from sparsecade_trainer.datasets.formats.text import number
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.records import Label

Id = int | str
Flag = bool | float | None


class _Image(msgspec.Struct):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None
    frame: Annotated[int, msgspec.Meta(ge=0, le=10**8)] = 0


class _ImageReference(msgspec.Struct):
    image_id: Id


class _Annotation(_ImageReference):
    bbox: tuple[float, float, float, float]
    category_id: Id | None = None
    iscrowd: Flag = False
    ignore: Flag = False
    keypoints: list[float] | None = None
    facing: str | None = None
    attributes: Any = None  # CVAT keeps a box's rotation here


class _Category(msgspec.Struct):
    id: Id
    name: str | int | None = None


class _CocoFile(msgspec.Struct):
    images: list[msgspec.Raw]
    annotations: list[msgspec.Raw]
    categories: list[_Category] | None = None


def read_coco(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """An entry for each image."""
    file = JsonFile(path, "a COCO")
    coco, model_labelled = file.outline(_CocoFile), is_unedited(file.data)
    classes = {str(category.id): str(category.name) for category in coco.categories or () if category.name is not None}

    entries: dict[str, list[ImageEntry]] = defaultdict(list)
    frames: dict[str, tuple[str, int]] = {}
    for where, raw in file.with_places(coco.images, "images"):
        try:
            image = decode(raw, _Image)
        except msgspec.DecodeError as error:
            yield fault(where, error)
            continue
        if frames.get(key := str(image.id)) != (image.file_name, image.frame):
            frames[key], size = (image.file_name, image.frame), image_size(image.width, image.height)
            entries[key].append(
                ImageEntry(image.file_name, where, size=size, frame=image.frame, model_labelled=model_labelled)
            )

    strays: dict[str, ImageEntry] = {}
    for where, raw in file.with_places(coco.annotations, "annotations"):
        try:
            key = str(decode(raw, _ImageReference).image_id)
        except msgspec.DecodeError as error:
            yield fault(where, error)
            continue
        if key not in entries:
            strays.setdefault(key, fault(where, f"no image has the id {key!r}"))
            continue
        with entries[key][0].noting_faults(where):
            entries[key][0].labels.append(_label(decode(raw, _Annotation), classes, where))

    yield from strays.values()
    for key, (first, *others) in entries.items():
        cause = f"{len(others) + 1} images have the id {key}, so their boxes cannot be told apart"
        yield fault(others[0].where, cause) if others else first


def _label(record: _Annotation, classes: dict[str, str], where: str) -> Label:
    flat = record.keypoints or []
    triples = zip(flat[::3], flat[1::3], flat[2::3], strict=False)
    points = tuple((x, y) if labelled else (math.nan, math.nan) for x, y, labelled in triples)
    name = None if record.category_id is None else classes.get(str(record.category_id), str(record.category_id))
    box = checked_box(*record.bbox)
    if isinstance(record.attributes, dict) and (rotation := record.attributes.get("rotation")):
        box = turned_box(box, number(str(rotation)))
    return Label(box, bool(record.iscrowd or record.ignore), points or None, record.facing, name, where)
