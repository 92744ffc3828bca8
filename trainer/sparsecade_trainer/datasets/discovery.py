"""From the paths that a user names to pictures."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.io.folders import find_files, is_image, is_video, walk
from sparsecade_trainer.datasets.classes import choose_classes
from sparsecade_trainer.datasets.coco import read_coco
from sparsecade_trainer.datasets.crops import read_crops, take_backgrounds
from sparsecade_trainer.datasets.formats import Format, format_of
from sparsecade_trainer.datasets.locator import IMAGE_FOLDER, Locator, folder_above, is_set_folder
from sparsecade_trainer.datasets.opencv import read_info, read_list
from sparsecade_trainer.datasets.orientation import make_upright
from sparsecade_trainer.datasets.records import Dataset, Picture, Problem
from sparsecade_trainer.datasets.voc import read_voc
from sparsecade_trainer.datasets.yolo import YoloReader

_KNOWN = "Export the labels as COCO, Pascal VOC, YOLO or OpenCV info. Beside crops, move this file away"
_SETTINGS = (".yaml", ".yml", ".data", ".names")  # a YOLO set's description stands for its folder
_TRAIN, _TEST = (re.compile(rf"(.*[-_])?{word}(ing)?\d*(_data|\.json)?", re.IGNORECASE) for word in ("train", "test"))

_Identity = Callable[[Path], tuple[str, str]]


def read_dataset(paths: Sequence[str | Path], classes: Sequence[str] = (), *, for_training: bool = False) -> Dataset:
    """The pictures in annotation files, folders that hold such files, and folders of crops.

    `classes` are the values of `--class`: `A` keeps a class, and `NAME=A,B` merges several. By default all are kept.
    Boxes come in pixels of the upright image. For training, a `test` split beside a `train` split is left out.
    """
    classes = [classes] if isinstance(classes, str) else classes
    found = Dataset()
    for source, (folder, files) in enumerate(_inputs(paths)):
        part = _read_files(folder, files, classes) if files else _read_folder(folder, classes, for_training)
        part.pictures = make_upright(part.pictures, part.problems)
        if not part.pictures:
            cause = part.problems[0] if part.problems else f"{files[0] if files else folder}: holds no pictures"
            raise InputError(str(cause))
        found.pictures += [replace(picture, source=source) for picture in part.pictures]
        found.problems += part.problems
        found.names.append(_name(folder, files))
    pictures, found.classes = choose_classes(found.pictures, classes)
    found.pictures = _merged(pictures)
    return found


def read_backgrounds(paths: Sequence[str | Path], apart_from: Dataset | None = None) -> Dataset:
    """Images and videos, folders and lists of them, or annotation files, whose boxes are then kept away from."""
    found, identity = Dataset(), _identities()
    for source, (folder, files) in enumerate(_inputs(paths)):
        pictures = [] if files else [Picture(path) for path in find_files(folder)]
        locator = Locator(folder)
        for file in files:
            if is_image(file) or is_video(file):
                pictures.append(Picture(file))
            elif format_of(file, locator) is Format.LIST:
                pictures += map(Picture, read_list(file, locator, found))
            else:
                part = _read_labels([file], locator, named=True)
                found.problems += part.problems
                for picture in make_upright(part.pictures, found.problems):
                    pictures.append(replace(picture, labels=tuple(replace(x, ignore=True) for x in picture.labels)))
        if not pictures:
            cause = f" ({found.problems[-1]})" if found.problems and files else ""
            raise InputError(f"{files[0] if files else folder}: holds no images or videos{cause}")
        found.pictures += [replace(picture, source=source) for picture in pictures]
        found.names.append(_name(folder, files))

    taken = {identity(picture.path) for picture in apart_from.pictures} if apart_from and paths else set()
    found.pictures = _merged([picture for picture in found.pictures if identity(picture.path) not in taken])
    return found


def _inputs(paths: Sequence[str | Path]) -> list[tuple[Path, list[Path]]]:
    """Each input as a folder, and the files in it that were named. A shell pattern's files make one input."""
    inputs: dict[object, tuple[Path, list[Path]]] = {}
    for path in map(Path, paths):
        if not os.path.exists(path):  # noqa: PTH110 (this never raises)
            raise InputError(f"{path}: no such file or folder")
        if path.is_dir():
            inputs[path] = path, []
        elif path.suffix.lower() in _SETTINGS:
            inputs[path.parent] = path.parent, []
        else:
            kind = "image" if is_image(path) else path.suffix.lower()
            inputs.setdefault((path.parent, kind), (path.parent, []))[1].append(path)
    return list(inputs.values())


def _name(folder: Path, files: list[Path]) -> str:
    name = folder.resolve().name + (f"/{files[0].name}" if len(files) == 1 else "")
    return name.encode(errors="replace").decode()


def _read_files(folder: Path, files: list[Path], classes: Sequence[str]) -> Dataset:
    first, locator = files[0], Locator(folder)
    if is_video(first):
        raise InputError(f"{first}: a video has no labels. Give its COCO file, or use it with --backgrounds")
    if first.suffix.lower() == ".vec":
        raise InputError(f"{first}: give the info file or the crops that this .vec file was made from")
    if is_image(first):
        return _read_images(folder, files, classes)
    if all(format_of(file, locator) is Format.LIST for file in files):
        listing = Dataset()
        images = [image for file in files for image in read_list(file, locator, listing)]
        part = _read_images(folder, images, classes)
        part.problems[:0] = listing.problems
        return part
    return _read_labels(files, locator, named=True)


def _read_folder(folder: Path, classes: Sequence[str], for_training: bool) -> Dataset:
    files = list(walk(folder))
    notes = Dataset()
    if for_training:
        files = _without_test_split(folder, files, notes)
    images = [path for path in files if is_image(path.name)]
    others = [path for path in files if not is_image(path.name)]
    part = _read_labels(others, Locator(folder, files))
    if part.pictures or part.problems:
        _leave_out_unlabelled(folder, images, part)
    else:
        part = _read_images(folder, images, classes, searched=True)
    part.problems += notes.problems
    return part


def _read_images(folder: Path, images: list[Path], classes: Sequence[str], *, searched: bool = False) -> Dataset:
    """Images whose labels, if they have any, lie in their folder or beside an `images` folder."""
    root = folder_above(folder, IMAGE_FOLDER) or (None if searched else folder)
    if root is not None:
        # Only the likely subfolders: the root may be a home folder.
        likely = {path.parts[len(root.parts)] for path in images if path.is_relative_to(root) and path.parent != root}
        files, identity = list(walk(root, lambda name: name in likely or is_set_folder(name))), _identities()
        part = _read_labels([path for path in files if not is_image(path.name)], Locator(root, files), quietly=True)
        wanted = set(map(identity, images))
        part.pictures = [picture for picture in part.pictures if identity(picture.path) in wanted]
        if part.pictures:
            _leave_out_unlabelled(folder, images, part)
            return part
    part = Dataset()
    read_crops(folder, take_backgrounds(folder, images, part), classes, part)
    return part


def _read_labels(files: list[Path], locator: Locator, *, named: bool = False, quietly: bool = False) -> Dataset:
    """The pictures that label files describe. Of files that the user `named`, each must be one."""
    part, identity = Dataset(), _identities()
    kinds = defaultdict(list)
    for file in files:
        try:
            kind = format_of(file, locator)
        except InputError as error:
            part.problems.append(Problem(str(error)))
            continue
        if named and kind in (None, Format.FOREIGN):  # the reader says best what is wrong with it
            kind = {".json": Format.COCO, ".xml": Format.VOC}.get(file.suffix.lower(), Format.FOREIGN)
        kinds[kind].append(file)

    readers = {Format.COCO: read_coco, Format.VOC: read_voc, Format.YOLO: YoloReader(), Format.INFO: read_info}
    for kind, read in readers.items():
        earlier = len(part.pictures)
        for file in kinds[kind]:
            try:
                read(file, locator, part)  # type: ignore[operator]
            except InputError as error:
                part.problems.append(Problem(str(error)))
        if 0 < earlier < len(part.pictures):
            known = {identity(picture.path) for picture in part.pictures[:earlier]}
            part.pictures[earlier:] = [new for new in part.pictures[earlier:] if identity(new.path) not in known]
    if kinds[Format.FOREIGN] and (named or not (part.pictures or quietly)):
        raise InputError(f"{kinds[Format.FOREIGN][0]}: empty, or not in a known format. {_KNOWN}")
    return part


def _without_test_split(folder: Path, files: list[Path], into: Dataset) -> list[Path]:
    def splits(path: Path) -> tuple[str, ...]:
        return path.parts[len(folder.parts) : None if path.suffix.lower() == ".json" else -1]

    names = {name for path in files for name in splits(path)}
    tests = set(filter(_TEST.fullmatch, names))
    if not tests or not any(map(_TRAIN.fullmatch, names)):
        return files
    into.note(folder, f"kept {', '.join(map(repr, sorted(tests)))} out of training, for `sparsecade eval`")
    return [path for path in files if tests.isdisjoint(splits(path))]


def _leave_out_unlabelled(folder: Path, images: list[Path], part: Dataset) -> None:
    """An image that nobody has looked at may hold objects, so it must not become a background."""
    identity = _identities()
    labelled = {identity(picture.path) for picture in part.pictures}
    if part.pictures and (left := take_backgrounds(folder, [x for x in images if identity(x) not in labelled], part)):
        remedy = "If they hold no object, give them empty labels or pass them with --backgrounds"
        part.note(folder, f"left out {len(left)} images without labels, such as {left[0].name}. {remedy}")


def _identities() -> _Identity:
    """A function that is equal for two paths to one file. It resolves each folder only once."""
    resolved = cache(os.path.realpath)

    def identity(path: Path) -> tuple[str, str]:
        folder, name = os.path.split(path)
        return resolved(folder), name

    return identity


def _merged(pictures: list[Picture]) -> list[Picture]:
    """One picture for each image, with each of its boxes once, however many lines or lists name it."""
    identity = _identities()
    groups = defaultdict(list)
    for picture in pictures:
        groups[identity(picture.path), picture.frame].append(picture)
    merged = []
    for first, *others in groups.values():
        if others or len(first.labels) > 1:
            labels = {(label.box, label.name): label for picture in (first, *others) for label in picture.labels}
            complete = first.complete and all(picture.complete for picture in others)
            first = replace(first, labels=tuple(labels.values()), complete=complete)
        merged.append(first)
    return merged
