"""Choosing and merging classes, as `--class` asks. The boxes of the other classes become background."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from sparsecade.errors import InputError, OptionError
from sparsecade_trainer.datasets.names import fold
from sparsecade_trainer.datasets.records import Dataset, Label, Picture

UNNAMED = "object"  # the class of boxes that have no name
_MAX_LISTED = 100


def class_key(name: str) -> str:
    """What two spellings of one class share. Case is ignored, but in single letters, where it tells `a` from `A`."""
    name = unicodedata.normalize("NFKC", name).strip()
    return name if len(name) == 1 else fold(name.removesuffix("."))


@lru_cache(maxsize=4096)
def tidy_name(name: str | None) -> str | None:
    """A class's name on one line and without control characters; None if it is blank."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", unicodedata.normalize("NFC", name or "")).split()) or None


def parse_choice(text: str) -> tuple[str, list[str]]:
    """A value of `--class` as the class's name and the names that it takes in: `A`, or `NAME=A,B`."""
    name, merges, listed = (part.strip() for part in text.partition("="))
    members = [member.strip() for member in listed.split(",") if member.strip()] if merges else [name]
    if not name or not members:
        raise OptionError(f"--class {text!r}: give a class's name, or NAME=A,B to merge several")
    return name, members


def choose_classes(dataset: Dataset, choices: Sequence[str]) -> None:
    """Keep only the chosen classes' labels, and fill in `classes`: as chosen, or else all, by name."""
    pictures = _without_nameless_boxes(dataset)
    unnamed_sources = _unnamed_sources(pictures)
    spellings = _spellings([picture for picture in pictures if picture.source not in unnamed_sources])
    if choices:
        names = _chosen(choices, spellings or _spellings(pictures), is_open=not spellings)
    else:
        spellings = spellings or _spellings(pictures)
        names = {key: spellings[key].most_common(1)[0][0] for key in sorted(spellings, key=_in_order)}
    classes = tuple(dict.fromkeys(names.values())) or (UNNAMED,)

    def renamed(label: Label, picture: Picture) -> Label | None:
        if label.name is not None and (name := names.get(class_key(label.name))):
            return replace(label, name=name)
        if label.name is not None and picture.source not in unnamed_sources:
            return None if choices else replace(label, name=None)  # a class that has only boxes to ignore
        if label.ignore:
            return replace(label, name=None)
        if len(classes) > 1:
            raise InputError(
                f"{label.where or picture.path}: this box has no class name, and could be any of {_listed(spellings)}. "
                "Name it, or choose one class with --class"
            )
        return replace(label, name=classes[0])

    dataset.classes = classes
    dataset.pictures = [
        replace(picture, labels=tuple(filter(None, (renamed(label, picture) for label in picture.labels))))
        for picture in pictures
    ]


def require_one_class(pictures: list[Picture]) -> None:
    """InputError, listing the classes, if there are several."""
    if len(spellings := _spellings(pictures)) > 1:
        raise InputError(f"The labels have several classes. Pick one with --class NAME: {_listed(spellings)}")


def _without_nameless_boxes(dataset: Dataset) -> list[Picture]:
    """In an input of several classes, a box without a name is a faulty label."""
    names: dict[int, set[str]] = defaultdict(set)
    for picture in dataset.pictures:
        names[picture.source].update(class_key(label.name) for label in picture.labels if label.name)
    pictures = []
    for picture in dataset.pictures:
        nameless = [label for label in picture.labels if label.name is None and not label.ignore]
        if nameless and len(names[picture.source]) > 1:
            dataset.report(nameless[0].where, "the box has no class name")
            picture = replace(picture, labels=tuple(x for x in picture.labels if x not in nameless), complete=False)
        pictures.append(picture)
    return pictures


def _spellings(pictures: list[Picture]) -> dict[str, Counter[str]]:
    """For each class, how many objects have each spelling of its name."""
    counts = Counter(label.name for picture in pictures for label in picture.labels if not label.ignore)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name, count in counts.items():
        if name is not None:
            spellings[class_key(name)][name.strip()] += count
    return dict(spellings)


def _unnamed_sources(pictures: list[Picture]) -> set[int]:
    """The inputs whose one class has only a number, as in YOLO without names. They go with any other."""
    names: dict[int, set[str]] = defaultdict(set)
    for picture in pictures:
        names[picture.source].update(label.name for label in picture.labels if label.name and not label.ignore)
    return {source for source, found in names.items() if len(found) == 1 and min(found).isdigit()}


def _chosen(choices: Sequence[str], spellings: dict[str, Counter[str]], *, is_open: bool) -> dict[str, str]:
    """The new name of each class that is kept. Labels that name no class are open to any one name."""
    names: dict[str, str] = {}
    for choice in choices:
        name, members = (choice, [choice]) if class_key(choice) in spellings else parse_choice(choice)
        for member in members:
            key = next((key for key in (class_key(member), class_key(member.swapcase())) if key in spellings), None)
            if key is None and not (is_open and len(choices) == 1):
                raise InputError(f"The labels have no class {member!r}. They have: {_listed(spellings) or 'no names'}")
            if key is not None and members == [name]:
                name = spellings[key].most_common(1)[0][0]
            if names.setdefault(key or class_key(member), name) != name:
                raise OptionError(f"--class puts {member!r} into two classes")
    return names


def _in_order(key: str) -> str:
    """Sorts names by the alphabet, and numbers by their value."""
    return key.zfill(20) if key.isdigit() else key


def _listed(spellings: dict[str, Counter[str]]) -> str:
    totals = Counter({counts.most_common(1)[0][0]: counts.total() for counts in spellings.values()})
    return ", ".join(f"{name!r} ({count})" for name, count in totals.most_common(_MAX_LISTED))
