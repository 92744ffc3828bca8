"""Fitting labels to the upright image: some tools show a photo as it is stored, others apply its EXIF rotation."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparsecade.errors import InputError
from sparsecade.io.files import read_utf8
from sparsecade.io.images import Header, read_header
from sparsecade_trainer.datasets.names import absolute
from sparsecade_trainer.datasets.records import Label, Picture, Problem

ANSWER_FILE = "exif-rotation.txt"
_LEVELS_UP = 4  # folders in which the answer file is sought
_SLACK = 2  # pixels by which a tool's size or box may differ from the image's


class _Readings(NamedTuple):
    """A picture with its labels taken as drawn on the upright image, and on the stored pixels. None: ruled out."""

    upright: Picture | None
    stored: Picture | None


def make_upright(pictures: list[Picture], problems: list[Problem]) -> list[Picture]:
    """The pictures of one input, with labels in pixels of the upright image.

    The size that the tool saw, or boxes that fit only one way, tell how a rotated photo was labelled. Where neither
    does, the user's answer file counts, or else the other rotated photos if they all agree. The rest are left out.
    """
    readings, decided = [], set()
    for picture in pictures:
        if not picture.labels or picture.is_crop or picture.frame is not None:
            readings.append(_Readings(picture, None))
            continue
        try:
            header = read_header(picture.path)
            readings.append(both := _readings(picture, header))
        except InputError as error:
            problems.append(Problem(str(error), split=picture.split))
            continue
        if header.orientation != 1 and not (both.upright and both.stored):
            decided.add(both.upright is None)

    stated, settled, undecided = cache(_stated), [], []
    for upright, stored in readings:
        turn = upright is None
        if upright and stored:
            if (answer := stated(upright.path.parent)) is None and len(decided) != 1:
                undecided.append(upright)
                continue
            turn = min(decided) if answer is None else answer
        if stored and turn:
            problems.append(Problem(f"{stored.path}: labelled before its EXIF rotation; turned its boxes too", False))
            settled.append(stored)
        elif upright:
            settled.append(upright)
    if undecided:
        others = f" and {len(undecided) - 1} more" * (len(undecided) > 1)
        cause = (
            f"{undecided[0].path}: left out this photo{others}, since the labels do not show if they were drawn before "
            f"or after the EXIF rotation. Put a file {ANSWER_FILE} in the set's folder, with the word `upright` if the "
            "labelling tool showed the photos upright, or `stored` if it did not"
        )
        problems.append(Problem(cause))
    return settled


def check_size(picture: Picture, size: tuple[int, int]) -> None:
    """InputError if the labels were drawn on an image of another size."""
    if picture.labels and picture.size and not _same(picture.size, size):
        raise InputError(
            f"{picture.path}: the image is {size[0]}x{size[1]}, but its labels were drawn on one of "
            f"{picture.size[0]}x{picture.size[1]}. Was it resized or turned since?"
        )


def stretched(picture: Picture, stored_size: tuple[int, int], size: tuple[int, int]) -> Picture:
    """A video's frame with its labels on the picture that a player shows, if they were drawn on oblong pixels."""
    across, down = size[0] / stored_size[0], size[1] / stored_size[1]
    if (across == 1) == (down == 1) or picture.size not in (None, stored_size):
        return picture
    labels = tuple(
        replace(
            label,
            box=(label.box[0] * across, label.box[1] * down, label.box[2] * across, label.box[3] * down),
            points=label.points and tuple((x * across, y * down) for x, y in label.points),
        )
        for label in picture.labels
    )
    return replace(picture, labels=labels, size=size)


def _readings(picture: Picture, header: Header) -> _Readings:
    size = header.width, header.height
    stored_size = size[::-1] if header.orientation > 4 else size
    upright = _in_pixels(picture, size)
    if header.orientation == 1:
        check_size(upright, size)
        return _Readings(upright, None)

    drawn = _in_pixels(picture, stored_size)
    stored = replace(drawn, labels=tuple(_turned(label, header.orientation, size) for label in drawn.labels), size=size)
    if picture.size:
        fits = _same(picture.size, size), _same(picture.size, stored_size)
        if not any(fits) and not picture.relative:
            check_size(picture, size)
    else:
        fits = _inside(upright, size), _inside(stored, size)
    return _Readings(upright if fits != (False, True) else None, stored if fits != (True, False) else None)


def _in_pixels(picture: Picture, size: tuple[int, int]) -> Picture:
    if not picture.relative:
        return picture
    boxes = (np.array([label.box for label in picture.labels]) * (size * 2)).round(3).tolist()
    labels = tuple(replace(label, box=tuple(box)) for label, box in zip(picture.labels, boxes, strict=True))
    return replace(picture, labels=labels, size=size, relative=False)


def _turned(label: Label, orientation: int, size: tuple[int, int]) -> Label:
    """A label drawn on the stored pixels, moved onto the upright picture of this size."""

    def move(x: float, y: float) -> tuple[float, float]:
        if orientation > 4:
            x, y = y, x
        return size[0] - x if orientation in (2, 3, 6, 7) else x, size[1] - y if orientation in (3, 4, 7, 8) else y

    x, y, width, height = label.box
    (left, top), (right, bottom) = move(x, y), move(x + width, y + height)
    box = min(left, right), min(top, bottom), abs(right - left), abs(bottom - top)
    return replace(label, box=box, points=label.points and tuple(move(*point) for point in label.points))


def _same(a: tuple[int, int], b: tuple[int, int]) -> bool:
    return abs(a[0] - b[0]) <= _SLACK and abs(a[1] - b[1]) <= _SLACK


def _inside(picture: Picture, size: tuple[int, int]) -> bool:
    """Whether the centre of every box lies in the image."""
    boxes = (label.box for label in picture.labels)
    return all(0 <= x + width / 2 <= size[0] and 0 <= y + height / 2 <= size[1] for x, y, width, height in boxes)


def _stated(folder: Path) -> bool | None:
    """Whether the nearest answer file says that the boxes were drawn on the stored pixels; None without one."""
    whole = absolute(folder)
    for path in (above / ANSWER_FILE for above in [whole, *whole.parents][:_LEVELS_UP]):
        if path.is_file():
            if (answer := read_utf8(path, 1).strip(" \t\r\n\"'`").lower()) not in ("upright", "stored"):
                raise InputError(f"{path}: must hold the one word `upright` or `stored`")
            return answer == "stored"
    return None
