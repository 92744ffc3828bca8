"""YOLO: one text file for each image, with boxes as fractions of its size, and the classes' names in a file nearby."""

import re
from pathlib import Path
from typing import NamedTuple

import yaml

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.records import Dataset, Label, Picture
from sparsecade_trainer.datasets.text import MAX_MEGABYTES_FOR_AN_IMAGE, fields, number, read_lines, read_text

NAME_LIST = re.compile(r"_?(classes|labels|names)\.txt|.*\.(names|labels)", re.IGNORECASE)
_LEVELS_UP = 3  # from `labels/train`, or `train/labels`, to the folder of data.yaml
_LARGEST_FRACTION = 1.5  # boxes may reach a little past the image


class _Classes(NamedTuple):
    names: dict[str, str]
    has_points: bool = False


class YoloReader:
    """Reads label files, and remembers which class names go with each folder."""

    def __init__(self) -> None:
        self._classes: dict[Path, _Classes] = {}

    def __call__(self, path: Path, locator: Locator, into: Dataset) -> None:
        """Add the file's picture. An empty file makes it a background."""
        if path.parent not in self._classes:
            self._classes[path.parent] = _Classes({})  # a broken list is reported once
            self._classes[path.parent] = _find_classes(path.parent)
        try:
            image = locator.find(path.stem, path)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        labels, lines = [], read_lines(path, is_yolo_line, MAX_MEGABYTES_FOR_AN_IMAGE)
        for where, text in lines:
            try:
                labels.append(_label(fields(text), self._classes[path.parent], where))
            except InputError as error:
                into.report(where, error)
        into.pictures.append(Picture(image, tuple(labels), complete=len(labels) == len(lines), relative=True))


def is_yolo_line(text: str) -> bool:
    """Whether a line holds a box, sound or not: a class's number and more numbers, or a name and four."""
    numeric = [re.fullmatch(r"[-+.,\de]*\d", field) is not None for field in fields(text)]
    return numeric[:2] == [True, True] or (len(numeric) == 5 and all(numeric[1:]))


def _label(parts: list[str], classes: _Classes, where: str) -> Label:
    if len(parts) < 5:
        raise InputError(f"expected a class, centre x, centre y, width and height, but found {len(parts)} values")
    values = [number(part) for part in parts[1:]]
    is_polygon = len(values) >= 6 and len(values) % 2 == 0 and not classes.has_points
    if is_polygon and max(values) <= _LARGEST_FRACTION:
        x, y = min(values[::2]), min(values[1::2])
        width, height = max(values[::2]) - x, max(values[1::2]) - y
    else:
        width, height = values[2:4]
        x, y = values[0] - width / 2, values[1] - height / 2
    if max(abs(x), abs(y), width, height) > _LARGEST_FRACTION or min(width, height) < 0:
        raise InputError("YOLO boxes are fractions of the image's size, from 0 to 1")
    key = re.sub(r"[.,]0*(e\+0+)?$", "", parts[0])
    return Label((x, y, width, height), name=classes.names.get(key, key), where=where)


def _find_classes(folder: Path) -> _Classes:
    """The names in the nearest data.yaml, classes.txt or *.names."""
    whole = folder.absolute()
    for above in [whole, *whole.parents][:_LEVELS_UP]:
        for path in sorted(above.glob("[!.]*.[lLnNtTyY]*"), key=lambda path: path.suffix.lower()[1] != "y"):
            if path.suffix.lower() in (".yaml", ".yml") and (classes := _yaml_classes(path)):
                return classes
            if NAME_LIST.fullmatch(path.name):
                lines = read_lines(path, bool, MAX_MEGABYTES_FOR_AN_IMAGE)
                return _Classes({str(index): name for index, (_, name) in enumerate(lines)})
    return _Classes({})


def _yaml_classes(path: Path) -> _Classes | None:
    text = read_text(path, 1)
    if not re.search(r"\bnames\W?\s*:", text):
        return None
    try:
        settings = yaml.load(text, yaml.BaseLoader)  # every value stays a string: a class may be called "no"
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not usable YAML: {' '.join(str(error).split())}") from error
    names = settings.get("names") if isinstance(settings, dict) else None
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else ())
    found = {str(key): name for key, name in pairs if isinstance(name, str)}
    return _Classes(found, "kpt_shape" in settings) if found else None
