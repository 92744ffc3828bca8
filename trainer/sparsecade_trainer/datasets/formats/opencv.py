"""OpenCV's lists: an info file has `image count x y w h ...` on each line, and a plain list only the image."""

import re
from collections.abc import Iterator
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.io.folders import is_image
from sparsecade_trainer.datasets.formats.entries import ImageEntry, checked_box, fault
from sparsecade_trainer.datasets.formats.text import fields, number, read_lines
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.records import Dataset, Label


def split_line(text: str) -> tuple[str, str] | None:
    """The image's name, which may hold spaces, and the rest of the line; None if it names no image."""
    for end in re.finditer(r"\.\w{3,4}(?=[\"']?([\s,;|]|$))", text):
        if is_image(end[0]):
            return text[: end.end()].lstrip("\"'"), text[end.end() :].strip("\"',;| \t")
    return None


def read_info(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """An entry for each line of an info file."""
    for where, text in read_lines(path, split_line):
        if not (parts := split_line(text)):
            yield fault(where, "the line names no image")
            continue
        entry = ImageEntry(parts[0], where)
        with entry.noting_faults(where):
            entry.labels = _labels(parts[1], where)
        yield entry


def read_list(path: Path, locator: Locator, into: Dataset) -> list[Path]:
    """The images in a plain list, such as bg.txt or Darknet's train.txt."""
    images = []
    for where, text in read_lines(path, split_line):
        try:
            images.append(locator.find((split_line(text) or [text])[0], path))
        except InputError as error:
            into.report(where, error)
    return images


def _labels(text: str, where: str) -> list[Label]:
    if not (numbers := [number(part) for part in fields(text)]):
        raise InputError("the image must be followed by its number of boxes, and x y width height for each")
    count, *values = numbers
    if len(values) != 4 * count or count % 1:
        raise InputError(f"a count of {count:g} needs {4 * count:g} numbers after it, but there are {len(values)}")
    return [Label(checked_box(*values[at : at + 4]), where=where) for at in range(0, len(values), 4)]
