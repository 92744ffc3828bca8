"""LabelMe: one JSON file for each image, with a list of shapes."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from sparsecade_trainer.datasets.formats.entries import ImageEntry, bounding_box, image_size
from sparsecade_trainer.datasets.formats.json_files import JsonFile, decode
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.records import Label

_MARKS = ("point", "points", "line", "linestrip")  # show that an object is there, but not its box
_IGNORE, _BACKGROUND = "__ignore__", "_background_"


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    difficult: bool = False


class _LabelMeFile(msgspec.Struct, rename="camel"):
    shapes: list[msgspec.Raw]
    image_path: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def read_labelme(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """The file's one entry. Shapes of one label and group are the parts of one object."""
    file = JsonFile(path, "a LabelMe")
    content = file.outline(_LabelMeFile)
    size = image_size(content.image_width, content.image_height)
    entry = ImageEntry(locator.own_image(path, content.image_path or ""), str(path), size=size)
    objects = defaultdict(list)
    for where, raw in file.with_places(content.shapes, "shapes"):
        with entry.noting_faults(where):
            shape = decode(raw, _Shape)
            if shape.shape_type not in _MARKS and shape.label != _BACKGROUND:
                objects[shape.label, where if shape.group_id is None else shape.group_id].append((where, shape))
    for (name, _), parts in objects.items():
        where, first = parts[0]
        with entry.noting_faults(where):
            box = bounding_box([value for _, shape in parts for value in _outline(shape)])
            is_ignored = name == _IGNORE
            entry.labels.append(
                Label(box, is_ignored or first.difficult, name=None if is_ignored else name, where=where)
            )
    entry.complete = bool(objects) or not content.shapes
    yield entry


def _outline(shape: _Shape) -> list[float]:
    if shape.shape_type == "circle" and len(shape.points) == 2:  # its centre, and a point on it
        (x, y), radius = shape.points[0], math.dist(*shape.points)
        return [x - radius, y - radius, x + radius, y + radius]
    return [value for point in shape.points for value in point]
