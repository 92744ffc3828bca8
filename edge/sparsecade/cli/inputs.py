"""From the sources that a user names to a list of images and videos."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from sparsecade.errors import InputError
from sparsecade.io.images import find_files, is_image, is_video, read_header
from sparsecade.video.sources import is_live, public_name


class Input(NamedTuple):
    """An image, or else a video, camera or stream."""

    spec: str  # may hold a password
    name: str  # to show
    is_image: bool
    within: Path | None = None  # its path inside the folder that was named


def expand(specs: Iterable[str], skip: Path | None = None) -> Iterator[Input | InputError]:
    """The inputs in order, with an error in the place of a folder that gives none.

    The folder `skip` is left out where it lies inside one that is named.
    """
    for spec in specs:
        if not spec:  # such as a shell variable that was not set
            yield InputError("a source's name is empty")
            continue
        if not os.path.isdir(spec):  # noqa: PTH112 (Path raises on a long URL)
            yield Input(spec, public_name(spec), holds_image(spec))
            continue
        try:
            paths = find_files(spec)
        except InputError as error:
            yield error
            continue
        if skip and (inner := skip.resolve()) != Path(spec).resolve() and inner.is_relative_to(Path(spec).resolve()):
            paths = [path for path in paths if not path.resolve().is_relative_to(inner)]
        if not paths:
            yield InputError(f"{spec}: no images or videos in this folder")
        skipped = len(Path(spec).parts)
        for path in paths:
            yield Input(str(path), str(path), is_image(path.name), Path(*path.parts[skipped:]))


def holds_image(spec: str) -> bool:
    """Whether the source is an image file, by its name or else by its content."""
    if is_live(spec) or public_name(spec) != spec:  # the image reader would quote a password
        return False
    if is_image(spec) or is_video(spec) or not os.path.isfile(spec):  # noqa: PTH113
        return is_image(spec)
    try:
        read_header(Path(spec))
    except InputError:
        return False
    return True
