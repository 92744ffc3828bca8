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
from sparsecade.folders import find_files, is_image, is_video

_LABEL_FOLDER = re.compile(r"ann(s?$|ot)|label|xml|json", re.IGNORECASE)


def fold(name: str) -> str:
    """A name as systems that ignore case and accents' encoding compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def set_root(folder: Path) -> Path:
    """The folder that holds a set's images: above `labels/` or `annotations/train/`, else the folder itself."""
    whole = Path(os.path.abspath(folder))  # noqa: PTH100 (links stay as the user gave them)
    for steps, above in enumerate([whole, whole.parent], 1):
        if _LABEL_FOLDER.match(above.name) and not find_files(folder):
            return Path(os.path.normpath(folder.joinpath(*[".."] * steps)))
    return folder


class Locator:
    """The images and videos under one folder, by name."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def files(self) -> list[Path]:
        """All of them, in natural order."""
        return find_files(set_root(self.root))

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.files:
            index[fold(path.stem)].append(path)
        return index

    def find(self, name: str, listed_in: Path) -> Path:
        """The file that `name` means in a list: beside the list, or else the best match under the root."""
        name = name.strip().replace("\\", "/")
        if os.path.isfile(direct := listed_in.parent / name):  # noqa: PTH113 (this never raises)
            return direct
        for spelling in (name, unquote(name)):
            *folders, last = fold(spelling).split("/")
            stem = last.rpartition(".")[0] if is_image(last) or is_video(last) else last
            if found := self._by_stem.get(stem):
                return _closest(found, folders, last, listed_in)
        raise InputError(f"no image {name!r} in {set_root(self.root)} or its subfolders")


def _closest(found: list[Path], folders: list[str], name: str, listed_in: Path) -> Path:
    """Of files with one stem, the one whose folders are most like those in the list, and then like the list's own."""
    if len(found) == 1:
        return found[0]
    own = [fold(part) for part in listed_in.parent.parts]
    hints = {*own, *re.split(r"[_.\- ]", fold(listed_in.stem))}

    def likeness(path: Path) -> tuple[int, int, bool, int]:
        parts = [fold(part) for part in path.parent.parts]
        same_end = sum(takewhile(bool, map(eq, parts[::-1], folders[::-1])))
        return same_end, len(hints.intersection(parts)), fold(path.name) == name, parts == own

    second, best = sorted(found, key=likeness)[-2:]
    if likeness(second) == likeness(best):
        raise InputError(f"{name!r} could be {second} or {best}. Give its folder in the list")
    return best
