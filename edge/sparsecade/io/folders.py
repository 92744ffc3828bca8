"""Finding the pictures in a folder, without the files that systems leave among them."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from sparsecade.errors import InputError

_IMAGE = re.compile(r"\.(jpe?g|jpe|jfif|png|bmp|gif|webp|tiff?|p[bgpn]m|jp2|avif|hei[cf])$", re.IGNORECASE)
_VIDEO = re.compile(r"\.(mp4|m4v|mov|avi|mkv|webm|wmv|flv|mpe?g|m2?ts|ts|3gp|ogv|h26[45]|mjpe?g|y4m)$", re.IGNORECASE)
_SYSTEM_FILES = {
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "@eadir",
    "$recycle.bin",
    "system volume information",
    "lost+found",
}


def is_image(path: str | Path) -> bool:
    """Whether the name is that of an image."""
    return _IMAGE.search(str(path)) is not None


def is_video(path: str | Path) -> bool:
    """Whether the name is that of a video."""
    return _VIDEO.search(str(path)) is not None


def natural_key(name: str) -> tuple[str, str]:
    """A sort key that ignores case and puts `frame9` before `frame10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.casefold()), name


def walk(folder: str | Path, enter: Callable[[str], bool] = bool) -> Iterator[Path]:
    """Every file under the folder in natural order, but for hidden and system files. Links are followed once.

    `enter` chooses among the folder's own subfolders by name.
    """
    seen = set()
    pending = [(Path(folder), True)]
    while pending:
        path, is_folder = pending.pop()
        if not is_folder:
            yield path
        elif (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            entries = [each for each in _entries(path) if len(seen) > 1 or not _is_folder(each) or enter(each.name)]
            pending += [(path / entry.name, _is_folder(entry)) for entry in reversed(entries)]


def _is_folder(entry: os.DirEntry) -> bool:
    return not _is_broken_link(entry) and entry.is_dir()


def _is_broken_link(entry: os.DirEntry) -> bool:
    """Whether it leads nowhere, in a circle, or into a folder that may not be read."""
    return entry.is_symlink() and not os.path.exists(entry)  # noqa: PTH110 (Path raises on the last)


def _entries(folder: Path) -> list[os.DirEntry]:
    try:
        with os.scandir(folder) as entries:
            # A broken link stays, so that the reader names it. Pipes and devices would block it.
            kept = [
                entry
                for entry in entries
                if not entry.name.startswith(".")
                and entry.name.lower() not in _SYSTEM_FILES
                and (_is_broken_link(entry) or entry.is_file() or entry.is_dir())
            ]
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror}") from error
    return sorted(kept, key=lambda entry: natural_key(entry.name))


def find_images(folder: str | Path) -> list[Path]:
    """The images in a folder and its subfolders."""
    return [path for path in walk(folder) if is_image(path.name)]


def find_files(folder: str | Path) -> list[Path]:
    """The images and videos in a folder and its subfolders."""
    return [path for path in walk(folder) if is_image(path.name) or is_video(path.name)]
