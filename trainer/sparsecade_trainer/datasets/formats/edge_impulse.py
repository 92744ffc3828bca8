"""Edge Impulse: `info.labels` and `bounding_boxes.labels`, which are JSON."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.formats.entries import ImageEntry, checked_box
from sparsecade_trainer.datasets.formats.json_files import JsonFile, decode
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.names import split_named
from sparsecade_trainer.datasets.records import Label


class _LabelledBox(msgspec.Struct):
    label: str
    x: float
    y: float
    width: float
    height: float


class _Sample(msgspec.Struct, rename="camel"):
    path: str
    category: str = ""
    bounding_boxes: list[msgspec.Raw] | None = None


class _LabelsFile(msgspec.Struct, rename="camel"):
    files: list[_Sample] = []
    bounding_boxes: dict[str, list[msgspec.Raw]] = {}


def read_edge_impulse(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """An entry for each sample that has a list of boxes."""
    content = JsonFile(path, "an Edge Impulse").outline(_LabelsFile)
    samples = [sample for sample in content.files if sample.bounding_boxes is not None]
    samples += [_Sample(name, bounding_boxes=boxes) for name, boxes in content.bounding_boxes.items()]
    if content.files and not samples:
        raise InputError(f"{path}: labels whole pictures, and has no boxes. If these are crops, move this file away")
    for sample in samples:
        entry = ImageEntry(sample.path, f"{path}: {sample.path[:200]!r}", split=split_named(sample.category))
        for raw in sample.bounding_boxes or ():
            with entry.noting_faults(entry.where):
                found = decode(raw, _LabelledBox)
                box = checked_box(found.x, found.y, found.width, found.height)
                entry.labels.append(Label(box, name=found.label, where=entry.where))
        yield entry
