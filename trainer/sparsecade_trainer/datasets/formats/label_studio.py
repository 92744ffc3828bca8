"""Label Studio's JSON export: a list of tasks, with shapes in per cent of the image's size."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from sparsecade.errors import InputError
from sparsecade.io.folders import is_image
from sparsecade_trainer.datasets.formats.entries import ImageEntry, bounding_box, fault, image_size
from sparsecade_trainer.datasets.formats.json_files import JsonFile, decode
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.records import Label

_AREAS = ("rectanglelabels", "polygonlabels", "labels")  # the last names a plain rectangle or polygon
_PASSED_OVER = (
    "rectangle",
    "polygon",
    "keypoint",
    "keypointlabels",
    "choices",
    "textarea",
    "taxonomy",
    "rating",
    "number",
)


class _Outline(msgspec.Struct):
    x: float | None = None
    y: float = 0
    width: float = 0
    height: float = 0
    rotation: float = 0
    points: list[tuple[float, float]] = []
    rectanglelabels: list[str] = []
    polygonlabels: list[str] = []
    labels: list[str] = []


class _Result(msgspec.Struct):
    type: str
    value: msgspec.Raw = msgspec.Raw(b"{}")
    original_width: float | None = None
    original_height: float | None = None


class _Review(msgspec.Struct):
    result: list[_Result]
    was_cancelled: bool = False


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Review] = []


def read_label_studio(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """An entry for each task that was submitted, from its last annotation. Predictions are not labels."""
    file = JsonFile(path, "a Label Studio")
    for where, raw in file.with_places(file.outline(list[msgspec.Raw]), "tasks"):
        try:
            task = decode(raw, _Task)
        except msgspec.DecodeError as error:
            yield fault(where, error)
            continue
        if submitted := [review.result for review in task.annotations if not review.was_cancelled]:
            names = [value for value in task.data.values() if isinstance(value, str) and is_image(value)]
            entry = ImageEntry(str(task.data.get("image") or next(iter(names), "")), where)
            for result in submitted[-1]:
                if result.type not in _PASSED_OVER and (result.type in _AREAS or result.original_width):
                    with entry.noting_faults(where):
                        if result.type not in _AREAS:
                            raise InputError(f"only rectangles and polygons are read, not {result.type[:40]!r}")
                        entry.size = image_size(result.original_width, result.original_height)
                        entry.labels.append(_label(decode(result.value, _Outline), entry.size, where))
            entry.complete = bool(entry.labels) or not any(result.original_width for result in submitted[-1])
            yield entry


def _label(shape: _Outline, size: tuple[int, int] | None, where: str) -> Label:
    if size is None:
        raise InputError("the shape has no original_width and original_height")
    across, down = size[0] / 100, size[1] / 100
    points = [(x * across, y * down) for x, y in shape.points]
    if shape.x is not None:  # a rectangle, which turns clockwise about its first corner
        cos, sin = math.cos(math.radians(shape.rotation % 360)), math.sin(math.radians(shape.rotation % 360))
        corners = [(x, y) for x in (0, shape.width * across) for y in (0, shape.height * down)]
        points = [(shape.x * across + x * cos - y * sin, shape.y * down + x * sin + y * cos) for x, y in corners]
    box = bounding_box([round(value, 2) for point in points for value in point])
    return Label(box, name=next(iter(shape.rectanglelabels + shape.polygonlabels + shape.labels), None), where=where)
