"""Which pictures a set keeps for training, validation and testing, from its lists and its folders' names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.io.folders import is_image
from sparsecade_trainer.datasets.descriptions import Description
from sparsecade_trainer.datasets.formats.text import read_lines
from sparsecade_trainer.datasets.locator import PictureKey, common_end, picture_key
from sparsecade_trainer.datasets.names import absolute, fold, is_set_folder, split_in_name, split_named
from sparsecade_trainer.datasets.records import Dataset, Picture, Split

Listings = dict[PictureKey, set[Split]]  # the splits in which a set's files list each picture
_STRICTEST_FIRST: tuple[Split, ...] = ("test", "valid", "train")
_LIST_FOLDERS = (".", "ImageSets", "ImageSets/Main", "splits")


def strictest(splits: Iterable[Split | None]) -> Split | None:
    """The split that counts for a picture which is in several."""
    found = set(splits)
    return next((split for split in _STRICTEST_FIRST if split in found), None)


def list_by_descriptions(pictures: list[Picture], descriptions: Iterable[Description], listings: Listings) -> None:
    """Add what the `train`, `val` and `test` of YAML and .data files say."""
    places = defaultdict(list)
    for split, place in {pair for description in descriptions for pair in description.places}:
        if place.is_dir() or is_image(place):
            places[place].append(split)
        else:
            _list_by_file(pictures, place, split, listings)
    for picture in pictures if places else ():
        path = absolute(picture.path)
        if nearest := next((place for place in (path, *path.parents) if place in places), None):
            listings[picture_key(picture)].update(places[nearest])


def list_by_files(pictures: list[Picture], root: Path, listings: Listings) -> None:
    """Add what lists such as `test.txt` and VOC's `ImageSets/Main/test.txt` say, in the folders above the images."""
    by_folder = defaultdict(list)
    below: dict[Path, list[Picture]] = defaultdict(list)
    for picture in pictures:
        by_folder[picture.path.parent].append(picture)
    for folder, members in by_folder.items():
        whole = absolute(folder)
        levels = max(3 if is_set_folder(whole.parent.name) else 2, len(whole.parts) - len(absolute(root).parts) + 1)
        for above in [whole, *whole.parents][:levels]:
            below[above] += members
    for above, members in below.items():
        for path in (path for name in _LIST_FOLDERS for path in (above / name).glob("[tTvV]*.[tT][xX][tT]")):
            if split := split_named(path.stem):
                try:
                    _list_by_file(members, path, split, listings)
                except InputError as error:
                    raise InputError(f"{error}. Without this list, the {split} split is not known") from error


def assign_splits(dataset: Dataset, folder: Path, listings: Listings, *, by_folders: bool = True) -> None:
    """Give each picture of one input its split. A list counts before a folder's name, unless that is `test`."""
    listed = {split: {key for key, splits in listings.items() if split in splits} for split in _STRICTEST_FIRST}
    for split in ("test", "valid"):
        if listed["train"] and listed["train"] <= listed[split]:  # a tool demanded one, and the set has none
            for key in listed["train"]:
                listings[key].discard(split)

    root = absolute(folder)

    @cache
    def names_below(parent: Path) -> tuple[str, ...]:
        whole = absolute(parent)
        return whole.parts[len(root.parts) :] if by_folders and whole.is_relative_to(root) else ()

    names = {name for picture in dataset.pictures for name in names_below(picture.path.parent)}
    has_train = bool(listed["train"]) or any(split_in_name(name, anywhere=False) == "train" for name in names)

    @cache
    def by_name(parent: Path) -> Split | None:
        loose = (split_in_name(name, anywhere=False) for name in names_below(parent) if has_train)
        return strictest(map(split_named, names_below(parent))) or strictest(loose)

    def split_of(picture: Picture) -> Split | None:
        named = by_name(picture.path.parent)
        return named if named == "test" else strictest(listings.get(picture_key(picture), ())) or named

    splits = [split_of(picture) for picture in dataset.pictures]
    if not any(splits):  # the input may be one split of a set
        own = split_named(root.parent.name if is_set_folder(root.name) else root.name)
        splits = [own] * len(splits)
    dataset.pictures = [replace(each, split=split) for each, split in zip(dataset.pictures, splits, strict=True)]


def keep_for_training(parts: list[Dataset]) -> None:
    """Leave out the inputs' test splits. What has nothing but a test or valid split was chosen for training."""
    present = {picture.split for part in parts for picture in part.pictures if picture.labels}
    tests = {picture_key(picture) for part in parts for picture in part.pictures if picture.split == "test"}
    for part in parts if tests else ():
        if present == {"test"}:
            part.note(part.names[0], "has only test pictures. Trained on them, the model cannot be measured on them")
        elif withheld := {picture_key(each): each.path for each in part.pictures if picture_key(each) in tests}:
            part.pictures = [picture for picture in part.pictures if picture_key(picture) not in withheld]
            part.withheld = list(withheld.values())
            part.note(part.names[0], f"kept {len(withheld)} test pictures out of training, for `sparsecade eval`")
    for part in parts:
        if part.withheld or any(picture.split == "train" for picture in part.pictures):
            part.problems = [problem for problem in part.problems if problem.split != "test"]
    for part in parts if present.isdisjoint({"train", None}) else ():
        part.pictures = [replace(picture, split=None) for picture in part.pictures]


def _list_by_file(pictures: list[Picture], path: Path, split: Split, listings: Listings) -> None:
    by_stem = defaultdict(list)
    for picture in pictures:
        by_stem[fold(picture.path.stem)].append(picture)
    for *folders, stem in _listed_names(path):
        namesakes = by_stem.get(stem, [])
        # Splits often number their pictures alike.
        own = strictest(map(split_named, folders[-2:])) or (split if len(namesakes) > 1 else None)
        namesakes = [
            picture
            for picture in namesakes
            if not own or strictest(map(split_named, picture.path.parts[-3:-1])) in (own, None)
        ]
        similarity = [common_end([fold(part) for part in each.path.parent.parts], folders) for each in namesakes]
        for picture, alike in zip(namesakes, similarity, strict=True):
            is_elsewhere = not alike and folders and folders != ["."] and os.path.isdir(path.parent.joinpath(*folders))  # noqa: PTH112
            if alike == max(similarity) and not is_elsewhere:
                listings[picture_key(picture)].add(split)


def _listed_names(path: Path) -> Iterator[list[str]]:
    """Each line's folders and stem. VOC's lists have no extensions, and may have a flag after the name."""
    for _, text in read_lines(path, bool):
        *folders, name = fold(text).strip("\"'").replace("\\", "/").split("/")
        with_extension = re.match(r"(.*?)\.(jpe?g|png|bmp|webp|tiff?|p[gp]m|hei[cf]|xml)\b[^.]*$", name)
        yield [*folders, with_extension[1] if with_extension else name]
        if not with_extension and (flagged := re.fullmatch(r"(.*\S)\s+-?[01]", name)):
            yield [*folders, flagged[1]]
