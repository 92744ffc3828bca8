"""Images without labels: each is one object, unless its folder says that it is a background."""

import contextlib
import re
import statistics
from collections.abc import Collection, Sequence
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.io.images import read_header
from sparsecade_trainer.datasets.classes import parse_choice
from sparsecade_trainer.datasets.formats.recognition import unknown_format
from sparsecade_trainer.datasets.names import DERIVED_FOLDER, fold, split_named
from sparsecade_trainer.datasets.records import Dataset, Label, Picture, Problem

_NEGATIVE = re.compile(r"(neg(?:ative)?|background|bg)(s?)([-_ ].*|\d*)", re.IGNORECASE)
_NOT = re.compile(r"non[-_ ]?(\w{3,})", re.IGNORECASE)
_FILLER = re.compile(
    r"im(a?ge?)?s?|pic(ture)?s?|photos?|frames?|samples?|examples?|patches|crops|data|set|only|train|val|valid|test"
)
_CUT_OUT = re.compile(r"remov|free|less|subtract|erase|mask|blur|replace|clean|transparent|strip|delet|cut")
_PHOTO_PIXELS = 300_000
_SAMPLE = 25  # images whose size is looked at


def take_backgrounds(folder: Path, images: list[Path], into: Dataset) -> list[Path]:
    """Add the images in subfolders such as `negatives` as backgrounds, and return the others."""
    names = {name for path in images for name in _subfolders(folder, path)}
    negatives = {name for name in names if _holds_negatives(name, names)}
    for name in sorted(negatives):
        into.note(folder, f"took the images in {name!r} as backgrounds")
    into.pictures += [Picture(path) for path in images if not negatives.isdisjoint(_subfolders(folder, path))]
    return [path for path in images if negatives.isdisjoint(_subfolders(folder, path))]


def read_crops(folder: Path, images: list[Path], classes: Sequence[str], into: Dataset) -> None:
    """Add the images as crops. A chosen class takes the subfolder of its name, or the whole folder of that name."""
    images = take_backgrounds(folder, images, into)
    _refuse_masks(images)
    names = sorted({name for path in images for name in _subfolders(folder, path)})
    wanted = {fold(member) for choice in classes for member in parse_choice(choice)[1]}
    names = [name for name in names if fold(name) in wanted or not split_named(name)]
    own_name = "" if wanted.intersection(map(fold, names)) else folder.resolve().name

    def class_of(path: Path) -> str | None:
        return next((name for name in (*_subfolders(folder, path)[::-1], own_name) if fold(name) in wanted), None)

    if any(map(class_of, images)):
        images = [path for path in images if class_of(path)]
    elif doubtful := [name for name in names if _holds_negatives(name, names) is None]:
        raise InputError(
            f"{folder}: cannot tell if {doubtful[0]!r} holds objects or backgrounds. Rename it to `negatives`, or to a "
            "name that does not start like that"
        )
    elif classes and len(names) > 1:
        raise InputError(f"{folder}: no subfolder {classes[0]!r}. There are: {', '.join(names[:30])}")
    elif len(names) > 1:
        into.note(folder, f"took all {len(names)} subfolders as one class. To choose among them, give --class NAME")

    for path in images:
        try:
            width, height, _ = read_header(path)
        except InputError as error:
            into.problems.append(Problem(str(error)))
            continue
        label = Label((0, 0, width, height), name=class_of(path), where=str(path))
        into.pictures.append(Picture(path, (label,), is_crop=True, size=(width, height)))
    if len(images) > 1 and are_photos(images):
        into.note(folder, "found no labels, so each image counts as one object from edge to edge")


def are_photos(images: list[Path]) -> bool:
    """Whether most of the images are larger than crops usually are."""
    pixels = []
    for path in images[:: len(images) // _SAMPLE + 1]:
        with contextlib.suppress(InputError):
            width, height, _ = read_header(path)
            pixels.append(width * height)
    return statistics.median(pixels or [0]) > _PHOTO_PIXELS


def _holds_negatives(name: str, neighbours: Collection[str]) -> bool | None:
    """True for `neg_images` and `non-faces`, False for `bg_removed`, and None for `bg_white`, which may be either."""
    if match := _NEGATIVE.fullmatch(name):
        is_plural, words = match[2], re.findall(r"[^\W\d_]+", match[3].lower())
        if any(map(_CUT_OUT.match, words)):
            return False
        return True if is_plural or all(map(_FILLER.fullmatch, words)) else None
    if match := _NOT.fullmatch(name):
        thing = match[1].lower().removesuffix("s")
        if thing == "face" or thing in {other.lower().removesuffix("s") for other in neighbours}:
            return True
        return name[3] in "-_ " and (name.lower().endswith("s") or None)
    return False


def _refuse_masks(images: list[Path]) -> None:
    """InputError if some of the images are the segmentation masks of the others."""
    stems = {path.stem for path in images if not DERIVED_FOLDER.fullmatch(path.parent.name)}
    masks = [path for path in images if DERIVED_FOLDER.fullmatch(path.parent.name)]
    if masks and all(path.stem.removesuffix("_mask") in stems for path in masks):
        raise InputError(unknown_format(f"{masks[0].parent}: holds masks, and these are not a known format"))


def _subfolders(folder: Path, path: Path) -> tuple[str, ...]:
    return path.parts[len(folder.parts) : -1] if path.parts[: len(folder.parts)] == folder.parts else ()
