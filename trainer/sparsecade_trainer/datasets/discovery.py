"""From the paths that a user names to a data set, or to backgrounds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.io.folders import find_files, is_image, is_video
from sparsecade_trainer.datasets.classes import choose_classes
from sparsecade_trainer.datasets.formats.opencv import read_list
from sparsecade_trainer.datasets.formats.recognition import Format, format_of
from sparsecade_trainer.datasets.inputs import DataInput, group_inputs, read_input
from sparsecade_trainer.datasets.locator import Locator, file_key, picture_key
from sparsecade_trainer.datasets.orientation import make_upright
from sparsecade_trainer.datasets.records import Dataset, Picture
from sparsecade_trainer.datasets.splits import keep_for_training, strictest


def read_dataset(paths: Sequence[str | Path], classes: Sequence[str] = (), *, for_training: bool = False) -> Dataset:
    """The pictures in annotation files, folders that hold such files, and folders of crops.

    `classes` are the values of `--class`: `A` keeps a class, and `NAME=A,B` merges several. By default all are kept.
    Boxes come in pixels of the upright image. For training, the pictures of a test split are left out.
    """
    classes = [classes] if isinstance(classes, str) else classes
    inputs, found = group_inputs(paths), Dataset()
    parts = [_with_pictures(read_input(source, classes), source) for source in inputs]
    if for_training:
        keep_for_training(parts)
    for number, (source, part) in enumerate(zip(inputs, parts, strict=True)):
        if part.pictures:
            part.pictures = make_upright(part.pictures, part.problems)
            found.pictures += [replace(picture, source=number) for picture in _with_pictures(part, source).pictures]
        found.problems += part.problems
        found.names += part.names
        found.withheld += part.withheld
    choose_classes(found, classes)
    found.pictures = _merged(found.pictures)
    return found


def read_backgrounds(paths: Sequence[str | Path], apart_from: Dataset | None = None) -> Dataset:
    """Images and videos, folders and lists of them, or annotation files, whose boxes are then kept away from."""
    found = Dataset()
    for number, source in enumerate(group_inputs(paths)):
        pictures = [] if source.files else [Picture(path) for path in find_files(source.folder)]
        locator = Locator(source.folder)
        for file in source.files:
            if is_image(file) or is_video(file):
                pictures.append(Picture(file))
            elif format_of(file, locator) is Format.LIST:
                pictures += map(Picture, read_list(file, locator, found))
            else:
                part = read_input(DataInput(source.folder, [file]))
                found.problems += part.problems
                for picture in make_upright(part.pictures, found.problems):
                    labels = tuple(replace(label, ignore=True, name=None) for label in picture.labels)
                    pictures.append(replace(picture, labels=labels, split=None))
        if not pictures:
            cause = f" ({found.problems[-1]})" if found.problems and source.files else ""
            raise InputError(f"{(source.files or [source.folder])[0]}: holds no images or videos{cause}")
        found.pictures += [replace(picture, source=number) for picture in pictures]
        found.names.append(source.name)

    taken = set()
    if apart_from and paths:
        taken = set(map(file_key, [*(picture.path for picture in apart_from.pictures), *apart_from.withheld]))
    found.pictures = _merged([picture for picture in found.pictures if file_key(picture.path) not in taken])
    return found


def _with_pictures(part: Dataset, source: DataInput) -> Dataset:
    """What was read of an input; InputError with the first cause if that is nothing."""
    if not part.pictures:
        failures = [problem.text for problem in part.problems if problem.failed]
        empty = f"{(source.files or [source.folder])[0]}: holds no labelled pictures"
        raise InputError(failures[0] if failures else empty)
    return part


def _merged(pictures: list[Picture]) -> list[Picture]:
    """One picture for each image, with each of its boxes once, however many lines or lists name it."""
    groups = defaultdict(list)
    for picture in pictures:
        groups[picture_key(picture)].append(picture)
    merged = []
    for group in groups.values():
        first = group[0]
        if len(group) > 1 or len(first.labels) > 1:
            labels = {(label.box, label.name): label for picture in group for label in picture.labels}
            complete, split = all(each.complete for each in group), strictest(each.split for each in group)
            first = replace(first, labels=tuple(labels.values()), complete=complete, split=split)
        merged.append(first)
    return merged
