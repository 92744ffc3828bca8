"""A plain folder in which each image is one object."""

import re
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.images import read_header
from sparsecade_trainer.data.records import Dataset, Label, Picture, Problem

_NEGATIVES = re.compile(r"(neg(ative)?s?|backgrounds?|bg|non[-_ ]?(face|vehicle|object)s?)([-_ ].*|\d*)", re.IGNORECASE)


def read_crops(folder: Path, images: list[Path], into: Dataset) -> None:
    """Add the images as crops. Those in a subfolder such as `negatives` are backgrounds."""
    negatives = set()
    for path in images:
        below = path.parts[len(folder.parts) : -1]
        if name := next(filter(_NEGATIVES.fullmatch, below), None):
            negatives.add(name)
            into.pictures.append(Picture(path))
            continue
        try:
            width, height, _ = read_header(path)
        except InputError as error:
            into.problems.append(Problem(str(error)))
            continue
        label = Label((0, 0, width, height), where=str(path))
        into.pictures.append(Picture(path, (label,), is_crop=True, size=(width, height)))
    into.problems += [Problem(f"{folder}: took {name!r} as backgrounds", failed=False) for name in sorted(negatives)]
