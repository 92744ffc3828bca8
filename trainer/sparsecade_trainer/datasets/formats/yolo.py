"""YOLO: boxes as fractions of the image's size, in one text file for each image or in Ultralytics' NDJSON."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.formats.entries import ImageEntry, bounding_box, fault, image_size
from sparsecade_trainer.datasets.formats.json_files import decode
from sparsecade_trainer.datasets.formats.text import MAX_MEGABYTES_FOR_AN_IMAGE, fields, number, read_lines
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.names import split_named
from sparsecade_trainer.datasets.records import Label

_MAX_FRACTION = 1.5  # boxes may reach a little past the image
_SHAPES = ("boxes", "bboxes", "pose", "obb", "segments")  # of NDJSON's annotations; the first that an image has counts


class _Line(msgspec.Struct):
    """Of an NDJSON file: the data set's record, or an image's."""

    type: str
    class_names: dict[str, str] | list[str] = {}
    file: str = ""
    width: float | None = None
    height: float | None = None
    split: str | None = None
    annotations: dict[str, msgspec.Raw] | None = None


def read_yolo(path: Path, names: Mapping[str, str], has_points: bool) -> Iterator[ImageEntry]:
    """The file's one entry. An empty file makes it a background."""
    entry = ImageEntry(path.stem, str(path), relative=True)
    for where, text in read_lines(path, _has_numbers, MAX_MEGABYTES_FOR_AN_IMAGE):
        with entry.noting_faults(where):
            entry.labels.append(_label(fields(text), names, has_points, where))
    yield entry


def read_ndjson(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """An entry for each image's line. The images must be on the disk: their addresses are not fetched."""
    names: dict[str, str] = {}
    for where, text in read_lines(path, lambda text: text.startswith("{")):
        try:
            line = decode(text, _Line)
        except (msgspec.DecodeError, RecursionError) as error:
            yield fault(where, error)
            continue
        if line.type == "dataset":
            listed = line.class_names
            names = listed if isinstance(listed, dict) else {str(key): name for key, name in enumerate(listed)}
            continue
        entry = ImageEntry(f"{line.split}/{line.file}" if line.split else line.file, where, relative=True)
        entry.size, entry.split = image_size(line.width, line.height), split_named(line.split or "")
        shapes = line.annotations or {}
        with entry.noting_faults(where):
            if shapes and not any(key in shapes for key in _SHAPES):
                raise InputError(f"has no boxes, only {', '.join(map(repr, shapes))}")
            for key in _SHAPES:
                for row in decode(shapes[key], list[list[float]]) if key in shapes and not entry.labels else ():
                    entry.labels.append(_label(list(map(str, row)), names, key == "pose", where))
        yield entry


def is_yolo_line(text: str) -> bool:
    """Whether a line holds a box, sound or not: a class's number and more numbers, or a name and four."""
    numeric = _numeric(text)
    return numeric[:2] == [True, True] or (len(numeric) == 5 and all(numeric[1:]))


def _has_numbers(text: str) -> bool:
    """Whether a line is a box in any format, and so no title."""
    return is_yolo_line(text) or sum(_numeric(text)) >= 4


def _numeric(text: str) -> list[bool]:
    return [re.fullmatch(r"[-+.,\de]*\d", field) is not None for field in fields(text)]


def _label(parts: list[str], names: Mapping[str, str], has_points: bool, where: str) -> Label:
    if len(parts) < 5:
        raise InputError(f"expected a class, centre x, centre y, width and height, but found {len(parts)} values")
    values = [number(part) for part in parts[1:]]
    is_polygon = len(values) >= 6 and len(values) % 2 == 0 and not has_points
    if is_polygon and max(values) <= _MAX_FRACTION:
        x, y, width, height = bounding_box(values)
    else:
        width, height = values[2:4]
        x, y = values[0] - width / 2, values[1] - height / 2
    if max(abs(x), abs(y), width, height) > _MAX_FRACTION or min(width, height) < 0:
        raise InputError("YOLO boxes are fractions of the image's size, from 0 to 1")
    key = re.sub(r"[.,]0*(e\+0+)?$", "", parts[0])
    if re.fullmatch(r"\d*[.,]\d+", key):
        raise InputError(f"a YOLO line starts with its class, not with {key}")
    return Label((x, y, width, height), name=names.get(key, key), where=where)
