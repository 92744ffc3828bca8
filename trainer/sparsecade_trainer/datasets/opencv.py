"""OpenCV's lists: an info file has `image count x y w h ...` on each line, and a plain list only the image."""

import re
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.io.folders import is_image
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.records import Dataset, Label, Picture, checked_box
from sparsecade_trainer.datasets.text import fields, number, read_lines


def split_line(text: str) -> tuple[str, str] | None:
    """The image's name, which may hold spaces, and the rest of the line; None if it names no image."""
    for end in re.finditer(r"\.\w{3,4}(?=[\"']?([\s,;|]|$))", text):
        if is_image(end[0]):
            return text[: end.end()].lstrip("\"'"), text[end.end() :].strip("\"',;| \t")
    return None


def read_info(path: Path, locator: Locator, into: Dataset) -> None:
    """Add a picture for each line of an info file."""
    for where, name, rest in _lines(path, into):
        try:
            image = locator.find(name, path)
        except InputError as error:
            into.report(where, error)
            continue
        try:
            into.pictures.append(Picture(image, _labels(rest, where)))
        except InputError as error:
            into.report(where, error)
            into.pictures.append(Picture(image, complete=False))


def read_list(path: Path, locator: Locator, into: Dataset) -> list[Path]:
    """The images in a plain list, such as bg.txt or Darknet's train.txt."""
    images = []
    for where, name, _ in _lines(path, into):
        try:
            images.append(locator.find(name, path))
        except InputError as error:
            into.report(where, error)
    return images


def _lines(path: Path, into: Dataset) -> list[tuple[str, str, str]]:
    found = []
    for where, text in read_lines(path, split_line):
        if parts := split_line(text):
            found.append((where, *parts))
        else:
            into.report(where, "the line names no image")
    return found


def _labels(text: str, where: str) -> tuple[Label, ...]:
    if not text:
        raise InputError("the image must be followed by its number of boxes, and x y width height for each")
    count, *values = map(number, fields(text))
    if len(values) != 4 * count or count % 1:
        raise InputError(f"a count of {count:g} needs {4 * count:g} numbers after it, but there are {len(values)}")
    return tuple(Label(checked_box(*values[at : at + 4]), where=where) for at in range(0, len(values), 4))
