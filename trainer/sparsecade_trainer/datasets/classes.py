"""Keeping the boxes of one class. The others' become background."""

from collections import Counter, defaultdict
from dataclasses import replace

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.locator import fold
from sparsecade_trainer.datasets.records import Picture

_MAX_LISTED = 100


def pick_class(pictures: list[Picture], class_name: str | None) -> list[Picture]:
    """The pictures with only that class's labels. InputError, listing the classes, if the choice is not clear."""
    counts: Counter[str] = Counter()
    by_source = defaultdict(set)
    for picture in pictures:
        for label in picture.labels:
            if label.name is not None and not label.ignore:
                counts[fold(label.name)] += 1
                by_source[picture.source].add(fold(label.name))
    # An input whose one class has only a number, as in YOLO without names, goes with any other.
    nameless = {source for source, names in by_source.items() if len(names) == 1 and min(names).isdigit()}
    classes = set().union(*(names for source, names in by_source.items() if source not in nameless))

    listed = ", ".join(f"{name!r} ({count})" for name, count in counts.most_common(_MAX_LISTED))
    if class_name is None:
        if len(classes) > 1:
            raise InputError(f"The labels have several classes. Pick one with --class NAME: {listed}")
        return pictures
    if classes and fold(class_name) not in counts:
        raise InputError(f"The labels have no class {class_name!r}. They have: {listed}")
    wanted = fold(class_name)
    return [
        picture
        if picture.source in nameless
        else replace(picture, labels=tuple(each for each in picture.labels if fold(each.name or wanted) == wanted))
        for picture in pictures
    ]
