"""Images without labels: each is one object, unless its folder says that it is a background."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.io.images import read_header
from sparsecade_trainer.datasets.classes import parse_choice
from sparsecade_trainer.datasets.locator import fold
from sparsecade_trainer.datasets.records import Dataset, Label, Picture, Problem

_NEGATIVES = re.compile(r"(neg(ative)?s?|backgrounds?|bg|non[-_ ]?\w{3,}s|non[-_ ]face)([-_ ].*|\d*)", re.IGNORECASE)
_PHOTO_PIXELS = 300_000


def take_backgrounds(folder: Path, images: list[Path], into: Dataset) -> list[Path]:
    """Add the images in subfolders such as `negatives` as backgrounds, and return the others."""
    others, taken = [], set()
    for path in images:
        if name := next(filter(_NEGATIVES.fullmatch, _subfolders(folder, path)), None):
            taken.add(name)
            into.pictures.append(Picture(path))
        else:
            others.append(path)
    for name in sorted(taken):
        into.note(folder, f"took the images in {name!r} as backgrounds")
    return others


def read_crops(folder: Path, images: list[Path], classes: Sequence[str], into: Dataset) -> None:
    """Add the images as crops. A chosen class takes the subfolder of its name, or the whole folder of that name."""
    names = sorted({name for path in images for name in _subfolders(folder, path)})
    wanted = {fold(member) for choice in classes for member in parse_choice(choice)[1]}

    def class_of(path: Path) -> str | None:
        return next((name for name in (*_subfolders(folder, path)[::-1], own_name) if fold(name) in wanted), None)

    own_name = "" if wanted.intersection(map(fold, names)) else folder.resolve().name
    if any(map(class_of, images)):
        images = [path for path in images if class_of(path)]
    elif classes and len(names) > 1:
        raise InputError(f"{folder}: no subfolder {classes[0]!r}. There are: {', '.join(names[:30])}")
    elif len(names) > 1:
        into.note(folder, f"took all {len(names)} subfolders as one class. To choose among them, give --class NAME")

    pixels = []
    for path in images:
        try:
            width, height, _ = read_header(path)
        except InputError as error:
            into.problems.append(Problem(str(error)))
            continue
        label = Label((0, 0, width, height), name=class_of(path), where=str(path))
        into.pictures.append(Picture(path, (label,), is_crop=True, size=(width, height)))
        pixels.append(width * height)
    if len(pixels) > 1 and statistics.median(pixels) > _PHOTO_PIXELS:
        into.note(folder, "found no labels, so each image counts as one object from edge to edge")


def _subfolders(folder: Path, path: Path) -> tuple[str, ...]:
    return path.parts[len(folder.parts) : -1] if path.parts[: len(folder.parts)] == folder.parts else ()
