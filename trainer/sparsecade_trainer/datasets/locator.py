"""Finding the image that a label file names, after the files have moved to another folder or system."""

import os
import re
from collections import defaultdict
from functools import cached_property, lru_cache
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from sparsecade.errors import InputError
from sparsecade.io.folders import is_image, is_video, walk
from sparsecade_trainer.datasets.names import (
    DERIVED_FOLDER,
    IMAGE_FOLDER,
    LABEL_FOLDER,
    absolute,
    fold,
    is_set_folder,
    split_in_name,
)
from sparsecade_trainer.datasets.records import Picture, Split

FileKey = tuple[object, str]
PictureKey = tuple[FileKey, int | None]

_ADDED_BY_LABEL_STUDIO = re.compile(r"^(local-files)?\?d=|^[0-9a-f]{8}(-|__)")


def file_key(path: Path) -> FileKey:
    """What is equal for two paths to one file, also through a linked folder."""
    folder, name = os.path.split(path)
    try:
        status = os.stat(folder or ".")  # noqa: PTH116 (this is called for every image, and Path is slow)
    except OSError:
        return folder, name
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder), name


def picture_key(picture: Picture) -> PictureKey:
    """What is equal for two mentions of one image or frame."""
    return file_key(picture.path), picture.frame


def short_name(path: Path) -> str:
    """A picture's name with the one folder that helps to find it, such as its split."""
    folders = [part for part in path.parent.parts[-2:] if not IMAGE_FOLDER.fullmatch(part) and part != path.anchor]
    return "/".join([*folders[-1:], path.name])


def common_end(a: list[str], b: list[str]) -> int:
    """How many of their last folders two paths share."""
    return sum(takewhile(bool, map(eq, a[::-1], b[::-1])))


class Locator:
    """The images and videos of a set, by name. `files` are those in the folder, if they are already listed."""

    def __init__(self, folder: Path, files: list[Path] | None = None) -> None:
        self.root = folder
        self._given = files

    def has(self, stem: str) -> bool:
        """Whether a file has this name, but for its extension."""
        return fold(stem) in self._by_stem or _ADDED_BY_LABEL_STUDIO.sub("", fold(stem)) in self._by_stem

    def own_image(self, path: Path, named: str) -> str:
        """The name of the image that a file for one image is about.

        The file's own name comes first, since the one inside goes stale when files are renamed or copied.
        """
        stem = Path(named.replace("\\", "/")).stem
        if fold(stem) == fold(path.stem):
            return named if is_image(named) else stem
        is_taken = os.path.isfile(path.parent / (stem + path.suffix))  # noqa: PTH113 (this never raises)
        return path.stem if not stem or is_taken or self.has(path.stem) else named

    def video_for(self, path: Path, named: str) -> str | None:
        """The name of the video that a file of tracks is about: the one that it names, or the only one beside it."""
        if is_video(named) and self.has(Path(named).stem):
            return named
        videos = [file.name for file in path.parent.iterdir() if is_video(file.name)]
        return videos[0] if len(videos) == 1 and not is_video(named) else None

    def find(self, name: str, listed_in: Path) -> Path:
        """The file that `name` means in a list: beside the list, or else the best match in the same set and split."""
        name = name.strip().replace("\\", "/")
        direct = listed_in.parent / name
        if os.path.isfile(direct) and (is_image(name) or is_video(name) or not self.has(direct.stem)):  # noqa: PTH113
            return direct
        for spelling in dict.fromkeys((name, unquote(name))):
            *folders, last = fold(spelling).split("/")
            for last in dict.fromkeys((last, _ADDED_BY_LABEL_STUDIO.sub("", last))):  # noqa: B020
                stem = last.rpartition(".")[0] if is_image(last) or is_video(last) else last
                twins = [] if folders else self._by_place.get((*_place(listed_in), stem), [])
                found = [
                    path
                    for path in twins or self._by_stem.get(stem, [])
                    if _same_split(path, folders, listed_in) and not self._is_of_another_set(path, listed_in)
                ]
                if found:
                    return _closest(found, folders, last, listed_in)
        raise InputError(f"no image {name[:200]!r} in {self.root} or its subfolders")

    @cached_property
    def _files(self) -> list[Path]:
        """The folder's files or, if it is one of labels without any images, those of the set above it."""
        files = list(walk(self.root)) if self._given is None else self._given
        if any(is_image(path.name) or is_video(path.name) for path in files):
            return files
        whole = absolute(self.root)
        for steps, folder in enumerate([whole, whole.parent], 1):
            if LABEL_FOLDER.fullmatch(folder.name):
                self.root = Path(os.path.normpath(self.root.joinpath(*[".."] * steps)))
                return list(walk(self.root))
        if (images := Path(os.path.normpath(self.root / "../images"))).is_dir():
            return list(walk(images))
        return files

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self._files:
            if is_image(path.name) or is_video(path.name):
                index[fold(path.stem)].append(path)
        return index

    @cached_property
    def _by_place(self) -> dict[tuple[str, ...], list[Path]]:
        """Spares a search through all namesakes where each clip's frames are numbered alike."""
        index = defaultdict(list)
        for stem, paths in self._by_stem.items():
            for path in paths if len(paths) > 1 else ():
                index[*_place(path), stem].append(path)
        return index

    @cached_property
    def _kinds_below(self) -> dict[tuple[str, ...], set[str]]:
        """For each folder, the suffixes of the files at any depth in it, with `image` for those of pictures."""
        kinds = defaultdict(set)
        for parts, kind in {(x.parts[:-1], "image" if is_image(x.name) else x.suffix.lower()) for x in self._files}:
            for depth in range(len(parts)):
                kinds[parts[: depth + 1]].add(kind)
        return kinds

    def _is_of_another_set(self, image: Path, listed_in: Path) -> bool:
        """Whether the two lie in neighbouring folders, each of which has images and such label files of its own."""
        shared = _shared_folders(image, listed_in)
        branches = [path.parts[: shared + 1] for path in (image, listed_in)]
        return not any(is_set_folder(branch[-1]) for branch in branches) and all(
            {"image", listed_in.suffix.lower()} <= self._kinds_below.get(branch, set()) for branch in branches
        )


def _shared_folders(a: Path, b: Path) -> int:
    return sum(takewhile(bool, map(eq, a.parts[:-1], b.parts[:-1])))


def _place(path: Path) -> list[str]:
    """A file's folders without `images` and `labels`, so that an image and its label file have the same."""
    return [part for part in path.parts[:-1] if not is_set_folder(part)]


@lru_cache(maxsize=1024)
def _splits(folders: tuple[str, ...]) -> frozenset[Split]:
    return frozenset(filter(None, (split_in_name(folder, anywhere=False) for folder in folders)))


def _same_split(image: Path, folders: list[str], listed_in: Path) -> bool:
    """False for `val/1.txt` and `train/1.jpg`: splits often number their pictures alike."""
    shared = _shared_folders(image, listed_in)
    own = _splits(image.parts[shared:-1][-2:])
    splits = _splits(tuple(folders[-2:])) | _splits(listed_in.parts[shared:-1][-2:])
    return not (splits and own and splits.isdisjoint(own))


def _closest(found: list[Path], folders: list[str], name: str, listed_in: Path) -> Path:
    """Of files with one stem, the one whose folders are most like those in the list, and then like the list's own."""
    if len(found) == 1:
        return found[0]
    own = [fold(part) for part in listed_in.parent.parts]
    hints = {*own, fold(listed_in.stem), *re.split(r"[_.\- ]", fold(listed_in.stem))}
    split = split_in_name(listed_in.stem)

    def similarity(path: Path) -> tuple[int | bool, ...]:
        parts = [fold(part) for part in path.parent.parts]
        is_original = not any(map(DERIVED_FOLDER.fullmatch, parts[-1:])) and not path.parent.name.lower().startswith(
            "mask"
        )
        in_split = split in _splits(path.parts[-3:-1])
        shared_hints = len(hints.intersection(parts))
        return common_end(parts, folders), shared_hints, in_split, is_original, fold(path.name) == name, parts == own

    second, best = sorted(found, key=similarity)[-2:]
    if similarity(second) == similarity(best):
        raise InputError(f"{name!r} could be {second} or {best}")
    return best
