"""Finding the image that a label file names, after the files have moved to another folder or system."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from sparsecade.errors import InputError
from sparsecade.io.folders import find_files, is_image, is_video

IMAGE_FOLDER = re.compile(r"(jpeg)?images?|imgs?", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"anns?|annot.*|labels?([-_].*)?|xmls?|jsons?", re.IGNORECASE)
_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def fold(name: str) -> str:
    """A name as systems that ignore case and accents' encoding compare it."""
    return unicodedata.normalize("NFC", name).casefold().strip()


def is_set_folder(name: str) -> bool:
    """Whether tools give this name to a folder of images or of labels."""
    return bool(IMAGE_FOLDER.fullmatch(name) or _LABEL_FOLDER.fullmatch(name))


def short_name(path: Path) -> str:
    """A picture's name with the one folder that helps to find it, such as its split."""
    folders = [part for part in path.parent.parts[-2:] if not IMAGE_FOLDER.fullmatch(part) and part != path.anchor]
    return "/".join([*folders[-1:], path.name])


def folder_above(folder: Path, pattern: re.Pattern) -> Path | None:
    """For a folder such as `labels` or `labels/train`, whose name matches, the folder that holds `labels`."""
    whole = Path(os.path.abspath(folder))  # noqa: PTH100 (links stay as the user gave them)
    for steps, above in enumerate([whole, whole.parent], 1):
        if pattern.fullmatch(above.name):
            return Path(os.path.normpath(folder.joinpath(*[".."] * steps)))
    return None


class Locator:
    """The images and videos of a set, by name. `files` are those in the folder, if they are already listed."""

    def __init__(self, folder: Path, files: list[Path] | None = None) -> None:
        self._root = folder
        self._files = files

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        listed = find_files(self._root) if self._files is None else self._files
        files = [path for path in listed if is_image(path.name) or is_video(path.name)]
        if not files and (above := folder_above(self._root, _LABEL_FOLDER)):
            self._root, files = above, find_files(above)
        index = defaultdict(list)
        for path in files:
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

    def has(self, stem: str) -> bool:
        """Whether a file has this name, but for its extension."""
        return fold(stem) in self._by_stem

    def find(self, name: str, listed_in: Path) -> Path:
        """The file that `name` means in a list: beside the list, or else the best match in the set."""
        name = name.strip().replace("\\", "/")
        if os.path.isfile(direct := listed_in.parent / name):  # noqa: PTH113 (this never raises)
            return direct
        for spelling in (name, unquote(name)):
            *folders, last = fold(spelling).split("/")
            stem = last.rpartition(".")[0] if is_image(last) or is_video(last) else last
            twins = [] if folders else self._by_place.get((*_place(listed_in), stem), [])
            if found := [
                path for path in twins or self._by_stem.get(stem, []) if folders or _same_split(path, listed_in)
            ]:
                return _closest(found, folders, last, listed_in)
        raise InputError(f"no image {name[:200]!r} in {self._root} or its subfolders")


def _place(path: Path) -> list[str]:
    """A file's folders without `images` and `labels`, so that an image and its label file have the same."""
    return [part for part in path.parts[:-1] if not is_set_folder(part)]


def _same_split(a: Path, b: Path) -> bool:
    """False for `val/1.txt` and `train/1.jpg`: splits often number their pictures alike."""
    first, second = ({_SPLITS.get(part.lower()) for part in path.parts[-3:-1]} - {None} for path in (a, b))
    return not (first and second and first.isdisjoint(second))


def _closest(found: list[Path], folders: list[str], name: str, listed_in: Path) -> Path:
    """Of files with one stem, the one whose folders are most like those in the list, and then like the list's own."""
    if len(found) == 1:
        return found[0]
    own = [fold(part) for part in listed_in.parent.parts]
    hints = {*own, *re.split(r"[_.\- ]", fold(listed_in.stem))}

    def likeness(path: Path) -> tuple[int, int, bool, bool, bool]:
        parts = [fold(part) for part in path.parent.parts]
        same_end = sum(takewhile(bool, map(eq, parts[::-1], folders[::-1])))
        is_no_mask = not any(part.startswith(("segmentation", "mask")) for part in parts[-1:])
        return same_end, len(hints.intersection(parts)), fold(path.name) == name, parts == own, is_no_mask

    second, best = sorted(found, key=likeness)[-2:]
    if likeness(second) == likeness(best):
        raise InputError(f"{name!r} could be {second} or {best}")
    return best
