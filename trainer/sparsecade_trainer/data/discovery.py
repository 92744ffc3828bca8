"""From the paths that a user names to pictures: which format each is in, and which class is meant."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.folders import find_files, find_images
from sparsecade_trainer.data.coco import read_coco
from sparsecade_trainer.data.crops import read_crops
from sparsecade_trainer.data.locator import Locator
from sparsecade_trainer.data.records import Dataset, Picture


def read_dataset(paths: Sequence[str | Path], class_name: str | None = None) -> Dataset:
    """The labelled pictures in annotation files, folders that hold such files, and folders of crops."""
    found = Dataset()
    for source, path in enumerate(map(Path, paths)):
        part = Dataset()
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if path.is_file():
            read_coco(path, Locator(path.parent), part)
        elif lists := sorted(path.glob("*.json")):
            for file in lists:
                read_coco(file, Locator(path), part)
        else:
            read_crops(path, find_images(path), part)
        found.pictures += [replace(picture, source=source) for picture in part.pictures]
        found.problems += part.problems
        found.names.append(path.resolve().name)
    return found


def read_backgrounds(paths: Sequence[str | Path], apart_from: Dataset | None = None) -> Dataset:
    """The images and videos that hold no object."""
    found = Dataset()
    for source, path in enumerate(map(Path, paths)):
        found.pictures += [Picture(file, source=source) for file in (find_files(path) if path.is_dir() else [path])]
        found.names.append(path.resolve().name)
    return found
