"""From the label files of one input to pictures: reading each, finding its images, and settling which one counts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.io.folders import is_video
from sparsecade_trainer.datasets.classes import tidy_name
from sparsecade_trainer.datasets.descriptions import Descriptions
from sparsecade_trainer.datasets.formats.coco import read_coco
from sparsecade_trainer.datasets.formats.cvat import read_cvat
from sparsecade_trainer.datasets.formats.dlib import read_dlib
from sparsecade_trainer.datasets.formats.edge_impulse import read_edge_impulse
from sparsecade_trainer.datasets.formats.entries import ImageEntry
from sparsecade_trainer.datasets.formats.label_studio import read_label_studio
from sparsecade_trainer.datasets.formats.labelme import read_labelme
from sparsecade_trainer.datasets.formats.opencv import read_info
from sparsecade_trainer.datasets.formats.recognition import Format, format_of, is_about, unknown_format
from sparsecade_trainer.datasets.formats.tables import read_table
from sparsecade_trainer.datasets.formats.voc import read_voc
from sparsecade_trainer.datasets.formats.wider import read_wider
from sparsecade_trainer.datasets.formats.yolo import read_ndjson, read_yolo
from sparsecade_trainer.datasets.locator import Locator, PictureKey, file_key, picture_key
from sparsecade_trainer.datasets.names import set_folder_of, split_in_name, split_named
from sparsecade_trainer.datasets.records import Picture, Problem, Split
from sparsecade_trainer.datasets.splits import Listings, strictest

MAX_LISTED_FAULTS = 10  # of one file, or of one folder of small files
_READERS: dict[Format, Callable[[Path, Locator], Iterator[ImageEntry]]] = {
    Format.COCO: read_coco,
    Format.CVAT: read_cvat,
    Format.LABEL_STUDIO: read_label_studio,
    Format.LABELME: read_labelme,
    Format.VOC: read_voc,
    Format.NDJSON: read_ndjson,
    Format.EDGE_IMPULSE: read_edge_impulse,
    Format.TABLE: read_table,
    Format.DLIB: read_dlib,
    Format.WIDER: read_wider,
    Format.INFO: read_info,
}
_FOR_ONE_IMAGE = (Format.LABELME, Format.VOC, Format.YOLO)
_GUESSED = (Format.YOLO, Format.INFO, Format.WIDER, Format.VOC)  # other formats look like these at first
_UNKNOWN_FROM = 0.9  # of the labels being faulty


class LabelFiles:
    """Reads files into `pictures`. With `only`, what concerns other images is passed over, faults and all."""

    def __init__(
        self, locator: Locator, descriptions: Descriptions, listings: Listings, only: list[Path] | None = None
    ) -> None:
        self.pictures: list[Picture] = []
        self.problems: list[Problem] = []
        self.unknown: dict[Path, str] = {}  # a line for the user on each file in another format
        self.seen: set[PictureKey] = set()  # every image that a file lists
        self._locator, self._descriptions, self._listings = locator, descriptions, listings
        self._only = None if only is None else set(map(file_key, only))
        self._only_locator = None if only is None else Locator(Path(), only)
        self._found: dict[PictureKey, list[tuple[Format, Picture]]] = defaultdict(list)
        self._model_labelled: dict[PictureKey, Picture] = {}
        self._empty: dict[Path, str] = {}
        self._yolo_folders: set[Path] = set()
        self._has_names: dict[Path, bool] = {}  # of the classes, for each folder of YOLO labels

    def read(self, files: Sequence[Path], *, named: bool = False) -> None:
        """Read those of the files that hold labels. If the user `named` them, each must."""
        groups = defaultdict(list)
        for file in files:
            try:
                kind = format_of(file, self._locator)
            except InputError as error:
                self.problems += [Problem(str(error))] * self._concerns_us(file)
                continue
            if kind is Format.FOREIGN or (named and kind in (None, Format.LIST)):
                self.unknown[file] = unknown_format(f"{file}: empty, or not in a known format")
            elif kind not in (None, Format.LIST):
                groups[kind, file.parent if kind in _FOR_ONE_IMAGE else file].append(file)

        lists = [place for kind, place in groups if kind not in _FOR_ONE_IMAGE]
        has_train = any(split_in_name(place.stem) == "train" for place in lists)
        for kind, place in sorted(groups, key=lambda group: list(Format).index(group[0])):
            assert kind is not None
            split = None if kind in _FOR_ONE_IMAGE else (split_in_name if has_train else split_named)(place.stem)
            self._read_group(kind, place, groups[kind, place], split)
        self._refuse_mixed_sets()
        self._settle()

    def _read_group(self, kind: Format, place: Path, files: list[Path], split: Split | None) -> None:
        """Read one list, or one folder's files for single images."""
        entries: list[tuple[Path, ImageEntry]] = []
        faults = []
        read = self._yolo_reader(place) if kind is Format.YOLO else _READERS[kind]
        for file in files:
            try:
                entries += [(file, entry) for entry in read(file, self._locator)]
            except InputError as error:
                faults += [str(error)] * self._concerns_us(file)

        if not entries and not faults:
            self._empty[files[0]] = f"{files[0]}: holds no labelled pictures"
        boxes = [label.box for _, entry in entries if not entry.relative for label in entry.labels]
        if boxes and all(max(box) <= 1 for box in boxes) and any(0 < box[2] < 1 for box in boxes):
            cause = f"its boxes lie between 0 and 1, but {kind.value} has pixels. Multiply them by each image's size"
            entries, faults = [], [f"{files[0]}: {cause}"] * self._concerns_us(files[0])
        sound = sum(len(entry.labels) for _, entry in entries)
        unsound = [(file, fault) for file, entry in entries for fault in entry.faults]
        if kind in _GUESSED and len(unsound) > _UNKNOWN_FROM * (sound + len(unsound)):
            self.unknown[unsound[0][0]] = unknown_format(f"{unsound[0][1]}, so this is not in a known format")
            entries = [(file, entry) for file, entry in entries if entry.labels and not entry.faults]

        for file, entry in entries:
            faults += self._add(kind, file, entry, split)
        if self._only is None and entries and not (self.seen or faults or self.unknown):
            self._empty[files[0]] = f"{files[0]}: none of its images is in {self._locator.root}"
        if len(faults) > MAX_LISTED_FAULTS:
            faults[3:] = [f"{place}: {len(faults) - 3:,} more faults, the last being {faults[-1]}"]
        folders = files[0].parts[len(self._locator.root.parts) : -1]
        within = split or strictest(split_in_name(name, anywhere=False) for name in folders)
        self.problems += [Problem(fault, split=within) for fault in faults]

    def _concerns_us(self, file: Path) -> bool:
        return self._only_locator is None or is_about(file, self._only_locator)

    def _yolo_reader(self, folder: Path) -> Callable[[Path, Locator], Iterator[ImageEntry]]:
        found = self._descriptions.class_names(folder)
        self._has_names[folder] = found is not None
        return lambda path, _: read_yolo(path, found.names if found else {}, bool(found and found.has_points))

    def _add(self, kind: Format, file: Path, entry: ImageEntry, split: Split | None) -> list[str]:
        """Add the entry's picture, and return its faults."""
        if entry.name is None:
            return entry.faults if self._only is None else []
        try:
            image = self._locator.find(entry.name, file)
        except InputError as error:
            is_failure = self._only is None and not (entry.optional or entry.model_labelled)
            return [f"{entry.where}: {error}"] * is_failure
        if self._only is not None and file_key(image) not in self._only:
            return []
        picture = Picture(
            image,
            tuple(replace(x, name=name) if (name := tidy_name(x.name)) != x.name else x for x in entry.labels),
            size=entry.size,
            frame=entry.frame if is_video(image.name) else None,
            complete=entry.complete and not entry.faults,
            relative=entry.relative,
        )
        self.seen.add(key := picture_key(picture))
        if listed_in := entry.split or split:
            self._listings[key].add(listed_in)
        if kind is Format.YOLO and entry.labels:
            self._yolo_folders.add(file.parent)
        if entry.model_labelled:
            self._model_labelled[key] = picture
        else:
            self._found[key].append((kind, picture))
        return entry.faults

    def _refuse_mixed_sets(self) -> None:
        roots = sorted(filter(None, set(map(set_folder_of, self._yolo_folders))))
        if len(roots) > 1 and not all(self._has_names[folder] for folder in self._yolo_folders):
            raise InputError(
                f"{roots[0]} and {roots[1]} are separate YOLO sets, in which a class's number may mean different "
                "things. Give one set or its YAML file or, if they belong together, give each as an input"
            )

    def _settle(self) -> None:
        """For each image the first format counts that is sound, and a model's labels only where no person made any."""
        for found in self._found.values():
            sound = [(kind, picture) for kind, picture in found if picture.complete] or found
            self.pictures += [picture for kind, picture in found if kind is sound[0][0]]
        if not self._model_labelled:
            if not self.pictures:
                self.unknown |= self._empty
            return
        frames = list(self._model_labelled.values())
        if self.pictures:
            corrected = {picture.path.stem[-12:] for picture in self.pictures}  # a saved frame's name ends in a hash
            if left := [frame for frame in frames if frame.path.stem[-12:] not in corrected]:
                note = f"left out {len(left)} model-labelled frames that nobody corrected"
                self.problems.append(Problem(f"{left[0].path.parent}: {note}", failed=False))
        elif not self.unknown and not self.problems:  # these would be corrections that could not be read
            note = f"all {len(frames)} frames are model-labelled. Correct them first, or they teach the model's errors"
            self.problems.append(Problem(f"{frames[0].path.parent}: {note}", failed=False))
            self.pictures = frames
