"""CSV with a row for each box and its corners: TensorFlow's, VoTT's and Open Images'."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.formats.entries import ImageEntry, bounding_box, fault, image_size
from sparsecade_trainer.datasets.formats.text import is_set, number, read_text
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.names import split_named
from sparsecade_trainer.datasets.records import Label

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = {  # the titles that each may have, without case or punctuation
    "image": ("filename", "file", "image", "imagename", "imagepath", "filepath", "path", "imageid"),
    "class": ("class", "classname", "label", "labelname", "category", "name"),
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
    "ignore": ("isgroupof", "iscrowd", "difficult"),
    "split": ("split", "subset", "set"),
    **{corner: (corner,) for corner in _CORNERS},
}
_HEADER_WITHIN = 20  # lines


class TableHeader(NamedTuple):
    """The line of the titles, counted from 0, what parts them, and the index of each column that is used."""

    line: int
    delimiter: str
    columns: dict[str, int]
    titles: list[str]


def find_header(text: str) -> TableHeader | None:
    """The header of a table of boxes; None if the text is none."""
    for line, row in zip(range(_HEADER_WITHIN), io.StringIO(text[:65536], newline=None), strict=False):
        delimiter = max(",;\t|", key=row.count)
        titles = [re.sub(r"[\W_]", "", title.lower()) for title in row.split(delimiter)]
        columns = {key: titles.index(name) for key, names in _COLUMNS.items() for name in names[::-1] if name in titles}
        if {"image", *_CORNERS} <= columns.keys():
            return TableHeader(line, delimiter, columns, titles)
    return None


def read_table(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """An entry for each image. A row without corners lists a background. Corners that are all up to 1 are fractions."""
    if not (header := find_header(text := read_text(path))):
        raise InputError(f"{path}: has no columns named filename, xmin, ymin, xmax and ymax")
    is_open_images = {"imageid", "labelname"} <= set(header.titles)  # of which people take a few images
    class_names = _class_descriptions(path.parent) if is_open_images else {}
    entries: dict[str, ImageEntry] = {}
    for where, cells in _rows(text, header, path):
        row = {key: cells[index] if index < len(cells) else "" for key, index in header.columns.items()}
        if not row["image"] or (len(cells) > len(header.titles) and any(cells[len(header.titles) :])):
            yield fault(where, "the row has more cells than the header" if row["image"] else "the row names no image")
            if row["image"] in entries:
                entries[row["image"]].complete = False
            continue
        entry = entries.setdefault(row["image"], ImageEntry(row["image"], where, optional=is_open_images))
        entry.split = split_named(row.get("split", ""))
        with entry.noting_faults(where):
            entry.size = image_size(*(_number(row.get(key) or "0") for key in ("width", "height")))
            if any(row[key] for key in _CORNERS) or len(cells) < len(header.columns) > 1 < len(cells):
                box, name = bounding_box([_number(row[key]) for key in _CORNERS]), row.get("class")
                ignore = is_set(row.get("ignore"))
                entry.labels.append(Label(box, ignore, name=class_names.get(name or "", name) or None, where=where))
    boxes = [label.box for entry in entries.values() for label in entry.labels]
    relative = all(max(x + width, y + height) < 1.5 for x, y, width, height in boxes)
    for entry in entries.values():
        entry.relative = relative
        yield entry


def _rows(text: str, header: TableHeader, path: Path) -> Iterator[tuple[str, list[str]]]:
    """The cells of each row below the header, but for empty rows, comments and repeats of the header."""
    lines = io.StringIO(text, newline=None).readlines()
    for line_number, line in enumerate(lines[header.line + 1 :], header.line + 2):
        if line.strip() != lines[header.line].strip() and not line.startswith("# "):
            try:
                cells = [
                    cell.strip()
                    for cell in next(csv.reader([line], delimiter=header.delimiter, skipinitialspace=True), [])
                ]
            except csv.Error as error:
                raise InputError(f"{path}:{line_number}: not usable CSV: {error}") from error
            if any(cells):
                yield f"{path}:{line_number}", cells


def _number(text: str) -> float:
    if re.fullmatch(r"[1-9],\d{3}", text):
        raise InputError(f"{text!r} could be thousands or a fraction. Write it without the comma, or with a point")
    return number(text)


def _class_descriptions(folder: Path) -> dict[str, str]:
    """Open Images' names for its labels, such as /m/01g317."""
    files = [*folder.glob("*class-descriptions*.csv"), *folder.parent.glob("metadata/classes.csv")]
    return {row[0]: row[1] for file in files for row in csv.reader(read_text(file).splitlines()) if len(row) == 2}
