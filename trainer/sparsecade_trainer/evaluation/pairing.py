"""Pairing a model's classes with those of the labels that it is measured on."""

from collections.abc import Sequence
from typing import NamedTuple

from sparsecade.errors import InputError
from sparsecade_trainer.datasets import Dataset
from sparsecade_trainer.datasets.classes import UNNAMED, class_key, parse_choice, require_one_class


class Pairing(NamedTuple):
    """The labels' classes that are measured, and the name under which each of the model's classes counts."""

    measured: list[str]
    counts_as: dict[str, str]


def pair_classes(model_classes: Sequence[str], dataset: Dataset, choices: Sequence[str]) -> Pairing:
    """Classes pair by name, after the merges of `--class`. Notes on what is left out are added to the data set.

    Labels of one class that the model does not name are compared with all that the model finds.
    """
    own = {class_key(name): name for name in dataset.classes}
    for choice in choices:
        name, members = (choice, []) if class_key(choice) in own else parse_choice(choice)
        own = {class_key(member): own.get(class_key(name), name) for member in members} | own
    counts_as = {name: own[class_key(name)] for name in model_classes if class_key(name) in own}
    where = ", ".join(dataset.names)

    if not counts_as:
        if len(model_classes) == 1:
            require_one_class(dataset.pictures)
        elif len(dataset.classes) > 1:
            raise InputError(
                f"{where}: the labels have {_listed(dataset.classes)}, but the model finds {_listed(model_classes)}. "
                "Give a class the model's name with --class NAME=A"
            )
        only = dataset.classes[0]
        if UNNAMED not in (only, *model_classes):
            dataset.note(where, f"compared the model's {_listed(model_classes)} with the labels' {only!r}")
        return Pairing([only], dict.fromkeys(model_classes, only))

    if unknown := [name for name in dataset.classes if name not in counts_as.values()]:
        dataset.note(where, f"left out {_listed(unknown)}, which the model does not know")
    if not choices and (unlabelled := [name for name in model_classes if name not in counts_as]):
        dataset.note(where, f"has no labels of {_listed(unlabelled)}, so such detections are not counted")
    measured = [name for name in dataset.classes if name not in unknown]
    return Pairing(measured, {name: counts_as.get(name, name) for name in model_classes})


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
