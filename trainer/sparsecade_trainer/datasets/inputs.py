"""Reading one input of `train` or `eval`: a folder, some files in one, or a YOLO set's description."""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sparsecade.errors import InputError
from sparsecade.io.folders import find_images, is_image, is_video, walk
from sparsecade_trainer.datasets.crops import are_photos, read_crops, take_backgrounds
from sparsecade_trainer.datasets.descriptions import DESCRIPTION_SUFFIXES, Description, Descriptions, read_description
from sparsecade_trainer.datasets.formats.opencv import read_list
from sparsecade_trainer.datasets.formats.recognition import Format, format_of, is_about, is_named_as_labels
from sparsecade_trainer.datasets.label_files import LabelFiles
from sparsecade_trainer.datasets.locator import Locator, file_key
from sparsecade_trainer.datasets.names import DERIVED_FOLDER, IMAGE_FOLDER, LABEL_FOLDER, absolute, set_folder_of
from sparsecade_trainer.datasets.records import Dataset, Problem
from sparsecade_trainer.datasets.splits import Listings, assign_splits, list_by_descriptions, list_by_files


class DataInput(NamedTuple):
    """A folder, and the files in it that were named, if any."""

    folder: Path
    files: list[Path]

    @property
    def name(self) -> str:
        """What models and messages call it."""
        name = self.folder.resolve().name + (f"/{self.files[0].name}" if len(self.files) == 1 else "")
        return name.encode(errors="replace").decode()


def group_inputs(paths: Sequence[str | Path]) -> list[DataInput]:
    """The inputs that the paths stand for. A shell pattern's files make one input."""
    inputs: dict[object, DataInput] = {}
    for path in map(Path, paths):
        if not os.path.exists(path):  # noqa: PTH110 (this never raises)
            raise InputError(f"{path}: no such file or folder")
        if path.is_dir():
            inputs[path] = DataInput(path, [])
        elif path.suffix.lower() == ".names":
            inputs[path.parent] = DataInput(path.parent, [])
        elif path.suffix.lower() in DESCRIPTION_SUFFIXES:
            inputs[path] = DataInput(path.parent, [path])
        else:
            kind = "image" if is_image(path) else path.suffix.lower()
            inputs.setdefault((path.parent, kind), DataInput(path.parent, [])).files.append(path)
    return list(inputs.values())


def read_input(source: DataInput, classes: Sequence[str] = ()) -> Dataset:
    """The input's pictures with their splits, and their labels as they were drawn."""
    return _InputReader(source, classes).read()


class _InputReader:
    def __init__(self, source: DataInput, classes: Sequence[str]) -> None:
        self._folder, self._files, self._classes = source.folder, source.files, classes
        self._found = Dataset(names=[source.name])
        self._listings: Listings = defaultdict(set)
        self._descriptions = Descriptions(self._found)

    def read(self) -> Dataset:
        if not self._files:
            self._read_folder()
        elif self._files[0].suffix.lower() not in DESCRIPTION_SUFFIXES:
            self._read_files()
        elif not (description := read_description(self._files[0])):
            raise InputError(f"{self._files[0]}: describes no YOLO set: it has no `names`")
        elif not description.places:
            self._read_folder_of(description)
        else:
            self._read_described(description)
            list_by_descriptions(self._found.pictures, [description], self._listings)
            assign_splits(self._found, self._folder, self._listings, by_folders=False)
            return self._found

        pictures = self._found.pictures
        folders = {picture.path.parent for picture in pictures if picture.relative}
        nearby = [description for folder in folders for description in self._descriptions.near(folder)]
        list_by_descriptions(pictures, nearby, self._listings)
        list_by_files(pictures, self._folder, self._listings)
        assign_splits(self._found, self._folder, self._listings)
        return self._found

    def _read_files(self) -> None:
        first = self._files[0]
        if is_video(first):
            raise InputError(f"{first}: a video has no labels. Give its label file, or use it with --backgrounds")
        if first.suffix.lower() == ".vec":
            raise InputError(f"{first}: give the info file or the crops that this .vec file was made from")
        if is_voc_list := absolute(self._folder).parent.name == "ImageSets":
            self._folder = _above(self._folder, 2)
        locator = Locator(self._folder)
        if is_image(first):
            self._read_images(self._files)
        elif is_voc_list or all(format_of(file, locator) is Format.LIST for file in self._files):
            self._read_images([image for file in self._files for image in read_list(file, locator, self._found)])
        else:
            labels = self._labels(self._files, locator, named=True)
            self._found.problems += map(Problem, labels.unknown.values())
            self._take(labels, [])

    def _read_folder(self, named: Description | None = None) -> None:
        files = list(walk(self._folder))
        images = [path for path in files if is_image(path.name)]
        self._descriptions = Descriptions(self._found, files, named)
        labels = self._labels(files, Locator(self._folder, files))
        if labels.pictures or labels.unknown or labels.problems:
            self._take(labels, images)
        else:
            self._read_images(images, is_searched=True)

    def _read_folder_of(self, description: Description) -> None:
        """A description none of whose splits can be found stands for its folder, but not for other sets in it."""
        self._read_folder(description)
        roots = {set_folder_of(picture.path.parent) for picture in self._found.pictures}
        if description.missing and not (roots and roots <= {None, absolute(self._folder)}):
            raise InputError(f"{description.path}: its images are not at {description.missing[0][1]!r}")

    def _read_described(self, description: Description) -> None:
        for split, text in description.missing:
            cause = f"{description.path}: its {split} split is not at {text!r}"
            self._found.problems.append(Problem(cause, failed=split == "train", split=split))
        self._descriptions = Descriptions(self._found, named=description)
        by_root = defaultdict(list)
        for place in dict.fromkeys(place for _, place in description.places):
            if place.is_dir() or is_image(place):
                images = find_images(place) if place.is_dir() else [place]
            else:
                images = read_list(place, Locator(place.parent), self._found)
            for image in images:
                by_root[set_folder_of(image.parent) or image.parent].append(image)
        for root, images in by_root.items():
            files = list(walk(root))
            self._take(self._labels(files, Locator(root, files), only=images), images)

    def _read_images(self, images: list[Path], *, is_searched: bool = False) -> None:
        """Images whose labels, if they have any, lie in their folder or in one of the two above it."""
        for steps in range(is_searched, 3) if images else ():
            if labels := self._labels_in(_above(self._folder, steps), images):
                self._take(labels, images)
                return
        read_crops(self._folder, images, self._classes, self._found)

    def _labels_in(self, root: Path, images: list[Path]) -> LabelFiles | None:
        """What the root's own files and its folders of labels say of these images. The root may be a home folder."""
        depth = len(absolute(root).parts)
        branches = {name for x in {image.parent for image in images} for name in absolute(x).parts[depth : depth + 1]}
        is_set = root == self._folder or any(map(IMAGE_FOLDER.fullmatch, branches))
        try:
            files = list(walk(root, lambda name: bool(LABEL_FOLDER.fullmatch(name)) or (is_set and name in branches)))
        except InputError:
            return None
        first_folder = len(root.parts)
        other_sets = {path.parts[first_folder] for path in files if is_image(path.name)} - branches
        label_files = [path for path in files if not is_image(path.name) and path.parts[first_folder] not in other_sets]
        locator = Locator(root, images)
        labels = self._labels(label_files, locator, only=images)
        if labels.pictures:  # they may be about namesakes in another folder
            first, everything = labels.pictures[0], Locator(root)
            self._listings.clear()
            labels = self._labels(label_files, everything, only=images)
            if not (labels.pictures or is_set) and are_photos(images):
                raise InputError(f"{root}: cannot tell if its labels are of {first.path} or of another of that name")
        labels.unknown = {
            path: text
            for path, text in labels.unknown.items()
            if (is_set + is_named_as_labels(path) + is_about(path, locator)) >= 2
        }
        return labels if labels.pictures or labels.unknown or (labels.problems and is_set) else None

    def _labels(
        self, files: list[Path], locator: Locator, *, named: bool = False, only: list[Path] | None = None
    ) -> LabelFiles:
        labels = LabelFiles(locator, self._descriptions, self._listings, only)
        labels.read([path for path in files if not is_image(path.name)], named=named)
        return labels

    def _take(self, labels: LabelFiles, images: list[Path]) -> None:
        """Add the labelled pictures. Any other image may hold objects, so it must not become a background."""
        self._found.pictures += labels.pictures
        self._found.problems += labels.problems
        if not labels.pictures:
            self._found.problems[:0] = map(Problem, labels.unknown.values())
            return
        depth = len(self._folder.parts)
        seen = {key for key, _ in labels.seen}
        rest = [
            x for x in images if file_key(x) not in seen and not any(map(DERIVED_FOLDER.fullmatch, x.parts[depth:-1]))
        ]
        if left := take_backgrounds(self._folder, rest, self._found):
            rest_only, read_only = Locator(self._folder, left), Locator(self._folder, [x.path for x in labels.pictures])
            lost = (x for x in labels.unknown if is_about(x, rest_only) and not is_about(x, read_only))
            self._found.problems += [Problem(labels.unknown[path]) for path in islice(lost, 1)]
            remedy = "If they hold no object, give them empty labels or pass them with --backgrounds"
            self._found.note(
                self._folder, f"left out {len(left)} images without labels, such as {left[0].name}. {remedy}"
            )


def _above(folder: Path, steps: int) -> Path:
    return Path(os.path.normpath(folder.joinpath(*[".."] * steps))) if steps else folder
