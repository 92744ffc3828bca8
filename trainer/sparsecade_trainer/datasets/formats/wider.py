"""WIDER FACE: an image's name on one line, its number of faces on the next, and then a line for each face."""

from collections.abc import Iterator
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.io.folders import is_image
from sparsecade_trainer.datasets.formats.entries import ImageEntry, checked_box
from sparsecade_trainer.datasets.formats.text import fields, is_set, number, read_lines
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.records import Label

_INVALID = 7  # the column that marks a face which cannot be made out


def read_wider(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """An entry for each image. The class is `face`, unless a line ends with a name, as CVAT adds one."""
    blocks: list[list[tuple[str, str]]] = []
    for line in read_lines(path, is_image):
        if is_image(line[1]) or not blocks:
            blocks.append([])
        blocks[-1].append(line)
    for (where, name), *rest in blocks:
        entry, count = ImageEntry(name, where), rest[0][1] if rest else ""
        # A line of zeros follows a count of 0. CVAT gives no count, and puts such images into a folder of their own.
        if count != "0" and (rest or not name.startswith("no_label/")):
            if count != str(len(rest) - 1):
                entry.faults.append(f"{where}: the count is {count[:20]!r}, but {len(rest[1:])} boxes follow")
            for place, text in rest[1:]:
                with entry.noting_faults(place):
                    entry.labels.append(_label(fields(text), place))
        yield entry


def _label(parts: list[str], where: str) -> Label:
    if len(parts) < 4:
        raise InputError(f"expected x, y, width and height, but found {len(parts)} values")
    name = " ".join(part for part in parts[4:] if not part.lstrip("-").isdigit()) or "face"
    invalid = len(parts) > _INVALID and is_set(parts[_INVALID])
    return Label(checked_box(*map(number, parts[:4])), invalid, name=name, where=where)
