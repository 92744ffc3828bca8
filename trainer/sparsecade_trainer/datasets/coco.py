"""COCO: one JSON file with `images`, `annotations` and `categories`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from sparsecade.errors import InputError
from sparsecade.io.folders import is_video
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.records import Dataset, Label, Picture, checked_box
from sparsecade_trainer.datasets.text import read_text

Id = int | str
Side = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class _Image(msgspec.Struct):
    id: Id
    file_name: str
    width: Side | None = None
    height: Side | None = None
    frame: Annotated[int, msgspec.Meta(ge=0, le=10**8)] = 0


class _Owned(msgspec.Struct):
    image_id: Id


class _Annotation(_Owned):
    bbox: tuple[float, float, float, float]
    category_id: Id | None = None
    iscrowd: bool | None = False
    ignore: bool | None = False
    keypoints: list[float] | None = None
    facing: str | None = None


class _Category(msgspec.Struct):
    id: Id
    name: str


class _File(msgspec.Struct):
    """Records stay raw, so that a bad one costs only itself."""

    images: list[msgspec.Raw]
    annotations: list[msgspec.Raw]
    categories: list[_Category] | None = None


def read_coco(path: Path, locator: Locator, into: Dataset) -> None:
    """Add the file's pictures. InputError if it is not COCO at all."""
    data = read_text(path).encode()
    try:
        coco = msgspec.json.decode(data, type=_File, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}{_place(error, data)}: not a COCO file: {error}") from error
    classes = {str(category.id): category.name for category in coco.categories or ()}

    labels, incomplete = defaultdict(list), set()
    for where, raw in _with_places(coco.annotations, "annotations", data, path):
        try:
            record = msgspec.json.decode(raw, type=_Annotation, strict=False)
            labels[str(record.image_id)].append(_label(record, classes, where))
        except (msgspec.DecodeError, InputError) as error:
            into.report(where, error)
            incomplete.add(_owner(raw))

    seen = set()
    for where, raw in _with_places(coco.images, "images", data, path):
        try:
            image = msgspec.json.decode(raw, type=_Image, strict=False)
            if (key := str(image.id)) in seen:
                raise InputError(f"{path}: two images have the id {key}, so their boxes cannot be told apart")
        except msgspec.DecodeError as error:
            into.report(where, error)
            continue
        seen.add(key)
        try:
            file = locator.find(image.file_name, path)
        except InputError as error:
            into.report(where, error)
            continue
        size = (round(image.width), round(image.height)) if image.width and image.height else None
        frame = image.frame if is_video(file.name) else None
        into.pictures.append(Picture(file, tuple(labels[key]), False, size, frame, key not in incomplete))

    for key, orphans in labels.items():
        if key not in seen:
            into.report(orphans[0].where, f"no image has the id {key!r}")


def _place(error: Exception, data: bytes) -> str:
    """The line and the text where the JSON breaks, if the error gives the byte."""
    if not (byte := re.search(r"\(byte (\d+)\)", str(error))):
        return ""
    at = int(byte[1])
    return f":{data.count(10, 0, at) + 1}: at {data[at : at + 16].decode(errors='replace')!r}"


def _with_places(records: list[msgspec.Raw], key: str, data: bytes, path: Path) -> Iterator[tuple[str, msgspec.Raw]]:
    """Each record with its file, line and index. The index helps where the whole file is one line."""
    position, line = 0, 1
    for index, raw in enumerate(records):
        start = data.find(memoryview(raw), position)
        line += data.count(b"\n", position, start)
        position = start + 1
        yield f"{path}:{line}: {key}[{index}]", raw


def _owner(raw: msgspec.Raw) -> str | None:
    try:
        return str(msgspec.json.decode(raw, type=_Owned, strict=False).image_id)
    except msgspec.DecodeError:
        return None


def _label(record: _Annotation, classes: dict[str, str], where: str) -> Label:
    flat = record.keypoints or []
    triples = zip(flat[::3], flat[1::3], flat[2::3], strict=False)
    points = tuple((x, y) if labelled else (math.nan, math.nan) for x, y, labelled in triples)
    name = None if record.category_id is None else classes.get(str(record.category_id), str(record.category_id))
    ignore = bool(record.iscrowd or record.ignore)
    return Label(checked_box(*record.bbox), ignore, points or None, record.facing, name, where)
