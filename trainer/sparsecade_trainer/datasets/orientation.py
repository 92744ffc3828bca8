"""Fitting labels to the upright image: some tools show a photo as it is stored, others apply its EXIF rotation."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.errors import InputError
from sparsecade.io.images import Header, read_header, read_image
from sparsecade_trainer.datasets.records import Label, Picture, Problem

_SLACK = 2  # pixels by which a tool's size or box may differ from the image's
_SAMPLE = 16  # pictures whose boxes are looked into
_THUMBNAIL = 12, 12


class _Readings(NamedTuple):
    """A picture with its labels taken as drawn on the upright image, and on the stored pixels. None: ruled out."""

    upright: Picture | None
    stored: Picture | None


def make_upright(pictures: list[Picture], problems: list[Problem]) -> list[Picture]:
    """The pictures of one input, with labels in pixels of the upright image.

    The size that the tool saw, or boxes that fit only one way, tell how a rotated photo was labelled. Where neither
    does, the reading counts under which the boxes' contents are more alike.
    """
    readings = []
    for picture in pictures:
        if not picture.labels or picture.is_crop or picture.frame is not None:
            readings.append(_Readings(picture, None))
            continue
        try:
            readings.append(_readings(picture, read_header(picture.path)))
        except InputError as error:
            problems.append(Problem(str(error)))

    open_cases = [(upright, stored) for upright, stored in readings if upright and stored]
    sure = [a or b for a, b in readings if (a is None) != (b is None)]
    turn = bool(open_cases) and _look_stored(open_cases, [each for each in sure if each and each.labels], problems)
    settled = []
    for upright, stored in readings:
        if stored and (turn or not upright):
            problems.append(Problem(f"{stored.path}: labelled before its EXIF rotation; turned its boxes too", False))
            settled.append(stored)
        elif upright:
            settled.append(upright)
    return settled


def check_size(picture: Picture, size: tuple[int, int]) -> None:
    """InputError if the labels were drawn on an image of another size."""
    if picture.labels and picture.size and not _same(picture.size, size):
        raise InputError(
            f"{picture.path}: the image is {size[0]}x{size[1]}, but its labels were drawn on one of "
            f"{picture.size[0]}x{picture.size[1]}. Was it resized or turned since?"
        )


def _readings(picture: Picture, header: Header) -> _Readings:
    size = header.width, header.height
    stored_size = size[::-1] if header.orientation > 4 else size
    upright = _in_pixels(picture, size)
    if header.orientation == 1:
        check_size(picture, size)
        return _Readings(upright, None)

    drawn = _in_pixels(picture, stored_size)
    stored = replace(drawn, labels=tuple(_turned(label, header.orientation, size) for label in drawn.labels), size=size)
    if picture.size:
        fits = _same(picture.size, size), _same(picture.size, stored_size)
        if not any(fits):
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


def _look_stored(open_cases: list[tuple[Picture, Picture]], sure: list[Picture], problems: list[Problem]) -> bool:
    """Whether the open cases' boxes hold clearly more alike things when they are turned with the pixels."""
    known = [row for picture in sure[:: len(sure) // _SAMPLE + 1] for row in _thumbnails(picture)[0]]
    sample = [_thumbnails(*case) for case in open_cases[:: len(open_cases) // _SAMPLE + 1]]
    upright, stored = ([row for rows in sample for row in rows[reading]] for reading in (0, 1))
    gain = _likeness(stored, known) - _likeness(upright, known)
    clear = 0.05 + 0.2 / math.sqrt(max(len(upright), 1))
    if abs(gain) < clear:
        doubt = f"cannot tell if this and {len(open_cases) - 1} more were labelled before their EXIF rotation"
        advice = "took the boxes as upright. Check the crops in the training report"
        problems.append(Problem(f"{open_cases[0][0].path}: {doubt}; {advice}", failed=False))
    return gain >= clear


def _thumbnails(*readings: Picture) -> list[list[np.ndarray]]:
    """For each reading of one image, what its first boxes hold, as unit vectors."""
    try:
        grey = read_image(readings[0].path, colour=False)
    except InputError:  # reported when the picture is loaded
        return [[] for _ in readings]
    return [[_thumbnail(grey, label) for label in picture.labels[:_SAMPLE]] for picture in readings]


def _thumbnail(grey: np.ndarray, label: Label) -> np.ndarray:
    x, y, width, height = map(round, label.box)
    part = grey[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
    if not part.size:
        return np.zeros(math.prod(_THUMBNAIL))
    small = cv2.resize(part, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(float)
    detail = (small - cv2.blur(small, (7, 7))).ravel()  # shading makes any two patches of wall alike
    return detail / max(float(np.linalg.norm(detail)), 4.0 * _THUMBNAIL[0])


def _likeness(rows: list[np.ndarray], known: list[np.ndarray]) -> float:
    """The mean correlation of each row with the mean of all the other rows, known ones included."""
    if not rows:
        return 0.0
    others = np.sum(rows + known, axis=0) - np.array(rows)
    return float(np.mean((others * rows).sum(axis=1) / np.maximum(np.linalg.norm(others, axis=1), 1e-6)))
