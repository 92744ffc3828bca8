"""The files that describe a YOLO set: Ultralytics' YAML, Darknet's .data, and plain lists of class names."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import yaml

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.formats.text import MAX_MEGABYTES_FOR_AN_IMAGE, read_lines, read_text
from sparsecade_trainer.datasets.names import CLASS_LIST, absolute, set_folder_of, split_named
from sparsecade_trainer.datasets.records import Dataset, Problem, Split

DESCRIPTION_SUFFIXES = (".yaml", ".yml", ".data")
_LEVELS_UP = 3  # from `labels/train`, or `train/labels`, to the folder of data.yaml


@dataclass
class Description:
    """The names of a set's classes by their numbers, and where its splits are: folders, lists or single images."""

    path: Path
    names: dict[str, str] = field(default_factory=dict)
    has_points: bool = False
    places: list[tuple[Split, Path]] = field(default_factory=list)
    missing: list[tuple[Split, str]] = field(default_factory=list)

    def covers(self, folder: Path) -> bool:
        """Whether a folder of labels may belong to this set."""
        folders = [place for _, place in self.places if place.is_dir()]
        if not folders or len(folders) < len(self.places):
            return absolute(folder).is_relative_to(absolute(self.path.parent))
        return any(absolute(folder).is_relative_to(set_folder_of(place) or place) for place in folders)


def read_description(path: Path) -> Description | None:
    """What a YAML file, a .data file or a list of names says; None if it is about something else."""
    if CLASS_LIST.fullmatch(path.name):
        lines = read_lines(path, bool, MAX_MEGABYTES_FOR_AN_IMAGE)
        return Description(path, {str(index): name for index, (_, name) in enumerate(lines)})
    text = read_text(path, 1)
    if not re.search(r"\b(names|nc)\W?\s*[:=]", text):
        return None
    settings = _darknet_settings(text) if path.suffix.lower() == ".data" else _yaml_settings(text, path)
    names, description = settings.get("names"), Description(path, has_points="kpt_shape" in settings)
    if isinstance(names, str) and (listed := _find(names, [path.parent])) and CLASS_LIST.fullmatch(listed.name):
        names = (read_description(listed) or description).names
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else ())
    description.names = {str(key): name for key, name in pairs if isinstance(name, str)}

    bases = list(_bases(path.parent, settings.get("path")))
    for key, value in settings.items():
        if split := split_named(str(key)):
            for text in value if isinstance(value, list) else [value]:
                if isinstance(text, str) and text not in ("", "null", "~", "None"):
                    if place := _find(text, bases):
                        description.places.append((split, place))
                    else:
                        description.missing.append((split, text))
    return description if description.names or description.places else None


class Descriptions:
    """Finds the descriptions that go with a folder, and reads each once. One that the user `named` is the only one."""

    def __init__(self, into: Dataset, files: Sequence[Path] = (), named: Description | None = None) -> None:
        self._into, self._named = into, named
        self._in_set = [absolute(path) for path in files if path.suffix.lower() in DESCRIPTION_SUFFIXES]
        self._folders_of_set = {absolute(path.parent) for path in files if CLASS_LIST.fullmatch(path.name)}
        self._by_folder: dict[Path, list[Path]] = {}
        self._read: dict[Path, Description | None] = {}

    def near(self, folder: Path) -> Iterator[Description]:
        """The descriptions that cover a folder of images or labels: the nearest first, and YAML before the rest."""
        if self._named:
            yield self._named
        whole = absolute(folder)
        folders = [
            x for level, x in enumerate([whole, *whole.parents]) if level < _LEVELS_UP or x in self._folders_of_set
        ]
        for above in folders:
            if above not in self._by_folder:
                found = [path for path in above.glob("[!.]*.[dDlLnNtTyY]*") if _may_describe(path.name)]
                self._by_folder[above] = sorted(found, key=lambda path: (path.suffix.lower()[1] != "y", path.name))
        nearby = [path for above in folders for path in self._by_folder[above]]
        for path in nearby + self._in_set:
            if path not in self._read:
                try:
                    self._read[path] = read_description(path)
                except InputError as error:
                    self._read[path] = None
                    if path.suffix.lower() != ".data":  # which many other programs' files end in
                        self._into.problems.append(Problem(str(error)))
            if (description := self._read[path]) and description.covers(whole):
                yield description

    def class_names(self, folder: Path) -> Description | None:
        """The description that names the classes in a folder of labels."""
        return next((description for description in self.near(folder) if description.names), None)


def _may_describe(name: str) -> bool:
    return name.lower().endswith(DESCRIPTION_SUFFIXES) or CLASS_LIST.fullmatch(name) is not None


def _yaml_settings(text: str, path: Path) -> dict:
    try:
        settings = yaml.load(text, yaml.BaseLoader)  # every value stays a string: a class may be called "no"
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not usable YAML: {' '.join(str(error).split())}") from error
    return settings if isinstance(settings, dict) else {}


def _darknet_settings(text: str) -> dict:
    return {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in text.splitlines())}


def _bases(folder: Path, root: object) -> Iterator[Path]:
    """Where `path:` may lead: from the file, from the project above it, or from Ultralytics' `datasets` folder."""
    if isinstance(root, str) and root:
        starts = [folder, folder / "datasets", folder / "..", folder / "../datasets"]
        if found := _find(root, starts if PurePosixPath(root).name else starts[:1]):
            yield found
    yield folder


def _find(text: str, bases: list[Path]) -> Path | None:
    """The path as it is written or, since sets are moved, the longest end of it that is there.

    Roboflow writes `../train/images` for a folder beside the file, so that reading comes first.
    """
    parts = PurePosixPath(text.strip().replace("\\", "/")).parts
    is_roboflow = len(parts) > 1 and parts[0] == ".." and split_named(parts[1])
    ends = [parts[1:]] * bool(is_roboflow) + [parts[start:] for start in range(max(len(parts), 1))][:50]
    paths = (absolute(base.joinpath(*end)) for end in ends for base in bases)
    return next((path for path in paths if os.path.exists(path)), None)  # noqa: PTH110 (this never raises)
