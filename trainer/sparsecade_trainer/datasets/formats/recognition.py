"""Telling from a file's name and content which kind of labels it holds."""

import re
from enum import Enum
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.formats.opencv import split_line
from sparsecade_trainer.datasets.formats.tables import find_header
from sparsecade_trainer.datasets.formats.text import read_text
from sparsecade_trainer.datasets.formats.yolo import is_yolo_line
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.names import CLASS_LIST, LABEL_FOLDER, split_in_name

_TEXT = (".txt", ".dat", ".info", ".lst", ".idx", "")
_JSON = (".json", ".jsonl", ".ndjson", ".labels", ".manifest", ".odgt", ".geojson")
_TABLES = (".csv", ".tsv")
_OTHER_TEXT = (".xml", ".xgtf", ".idl", ".al", ".ann", ".gt", ".yaml", ".yml", ".pts")
_BINARY = (".mat", ".npy", ".npz", ".pkl", ".h5", ".parquet", ".xls", ".xlsx", ".zip", ".vbb")
_RECORDS = (".tfrecord", ".record")  # hold labelled photos, whatever their name
_LIST_NAME = re.compile(
    r"annot|coco|instances|bbox|boxes|ground.?truth|^(labels?|info|positives)$|(^|_)gt(_|$)", re.IGNORECASE
)
_BOX_KEYS = ("bbox", "bndbox", "boundingBox", "xmin", "polygon")
_NUMBER = re.compile(r"(?<![\w.])\d+(\.\d+)?(?!\w)")
_HEAD = 65536
_FIRST_LINES = 20


class Format(Enum):
    """Where two formats describe one image, the earlier one counts."""

    COCO = "COCO"
    CVAT = "CVAT XML"
    LABEL_STUDIO = "Label Studio JSON"
    LABELME = "LabelMe JSON"
    VOC = "Pascal VOC"
    NDJSON = "Ultralytics NDJSON"
    YOLO = "YOLO"
    EDGE_IMPULSE = "Edge Impulse"
    TABLE = "TensorFlow or Open Images CSV"
    DLIB = "dlib XML"
    WIDER = "WIDER FACE"
    INFO = "OpenCV info"
    LIST = "a list of images"
    FOREIGN = "about the images, but in no format that is read"


def unknown_format(fault: str) -> str:
    """The one line for labels that cannot be read, with the formats that can."""
    known = ", ".join(kind.value for kind in Format if kind not in (Format.LIST, Format.FOREIGN))
    return f"{fault}. Export the labels as one of: {known}. Beside crops, move such files away"


def is_named_as_labels(path: Path) -> bool:
    """Whether a file's name or folder says that it holds labels."""
    return bool(_LIST_NAME.search(path.stem) or split_in_name(path.stem) or LABEL_FOLDER.fullmatch(path.parent.name))


def format_of(path: Path, locator: Locator) -> Format | None:
    """The kind of a file, or None if it has nothing to do with the pictures."""
    suffix = path.suffix.lower()
    if suffix not in _TEXT + _JSON + _TABLES + _OTHER_TEXT + _BINARY + _RECORDS:
        return None
    beside_image = suffix not in ("", ".zip") and locator.has(path.stem)
    in_label_folder, has_list_name = bool(LABEL_FOLDER.fullmatch(path.parent.name)), bool(_LIST_NAME.search(path.stem))
    if suffix in _BINARY + _RECORDS:
        return Format.FOREIGN if suffix in _RECORDS or beside_image or in_label_folder or has_list_name else None
    try:
        head = _head(path)
    except OSError as error:
        if beside_image or suffix in _JSON + _TABLES or is_named_as_labels(path):
            raise InputError(f"{path}: {error.strerror}") from error
        return None
    if not beside_image and not head.strip():  # as a failed export leaves it
        is_labels = suffix in (*_JSON, *_TABLES, ".xml", ".dat", ".info") or has_list_name
        return Format.FOREIGN if is_labels else None

    if suffix in _JSON and "{" in head:
        return _json_format(path, head, beside_image, locator)
    if suffix == ".xml":
        if head.lstrip().startswith("<View"):  # Label Studio's labelling setup
            return None
        for root, kind in (("annotation", Format.VOC), ("annotations", Format.CVAT), ("dataset", Format.DLIB)):
            if re.match(rf"(\s|<[?!][^>]*>)*<{root}[\s>/]", head, re.IGNORECASE):
                return kind if kind is not Format.DLIB or "<images" in head else Format.FOREIGN
        if beside_image or re.search(r"<annotation[\s>/]", head, re.IGNORECASE):
            return Format.VOC
    if suffix in _TABLES + _TEXT and find_header(head):
        return Format.TABLE
    if suffix in _TEXT:
        return _text_format(path, head, beside_image and suffix == ".txt", locator)
    if suffix in (".yaml", ".yml"):  # a set's description may list its images
        return Format.FOREIGN if beside_image else None
    is_labels = in_label_folder or (has_list_name and _has_boxes(head.splitlines()))
    return Format.FOREIGN if is_labels or is_about(path, locator) else None


def is_about(path: Path, locator: Locator) -> bool:
    """Whether a file is named after one of the images, as `gt_IMAGE.txt` and `IMAGE.jpg.json` are, or names one."""
    stem = path.stem
    shortened = [x for x in (stem.partition("_")[2], stem.rpartition("_")[0]) if not x.isdigit()]
    try:
        return any(map(locator.has, [stem, Path(stem).stem, *shortened])) or _names_an_image(_head(path), locator)
    except OSError:
        return False


def _head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_HEAD).decode("utf-8-sig", "ignore").replace("\0", "")  # its reader judges the encoding


def _json_format(path: Path, head: str, beside_image: bool, locator: Locator) -> Format | None:
    if re.search(r'(?m)^\{[^\n]*"type"\s*:\s*"(dataset|image)"', head) and re.search(r'"class_names"|"file"', head):
        return Format.NDJSON
    is_whole = path.stat().st_size <= _HEAD or path.suffix.lower() not in (".json", ".labels")
    text = head if is_whole else read_text(path)

    def has(*keys: str) -> bool:
        return all(f'"{key}"' in text for key in keys)

    if has("file_name", "images", "annotations") and (has("bbox") or not has("image_id")) and not has("segments_info"):
        return Format.COCO
    if has("shapes", "imagePath"):
        return Format.LABELME
    if has("boundingBoxes") or has("files", "category", "path"):
        if path.suffix.lower() == ".labels":
            return Format.EDGE_IMPULSE
    elif text.lstrip()[0] != "{" and has("data", "result") and (has("annotations") or has("predictions")):
        return Format.LABEL_STUDIO
    if re.search(r'"format"\s*:\s*"sparsecade"', head):  # a model
        return None
    is_labels = any(map(has, _BOX_KEYS)) or _LIST_NAME.search(path.stem) or LABEL_FOLDER.fullmatch(path.parent.name)
    return Format.FOREIGN if is_labels or beside_image or is_about(path, locator) else None


def _text_format(path: Path, head: str, beside_image: bool, locator: Locator) -> Format | None:
    lines = [line for line in map(str.strip, head.splitlines()) if line and line[0] != "#"][:_FIRST_LINES]
    rests = [(split_line(line) or (line, None))[1] for line in lines]
    if any(re.match(r"\d", rest or "") for rest in rests):
        return Format.INFO
    if path.stem.endswith("_bbx_gt") or any(
        rest == "" and line.strip(",;\t").isdecimal() for rest, line in zip(rests, lines[1:], strict=False)
    ):
        return Format.WIDER
    if beside_image:
        return Format.YOLO
    if CLASS_LIST.fullmatch(path.name) and not _has_boxes(lines):
        return None
    if path.suffix.lower() == ".txt" and lines and all(is_yolo_line(line) and "." in line for line in lines):
        is_other = _LIST_NAME.search(path.stem) or is_about(path, locator)
        return Format.FOREIGN if is_other else Format.YOLO  # whose image is missing
    if _has_boxes(lines) and (is_named_as_labels(path) or is_about(path, locator)):
        return Format.FOREIGN
    return Format.LIST if "" in rests else None


def _has_boxes(lines: list[str]) -> bool:
    """Whether a third of the lines or more have numbers enough for a box."""
    return 0 < len(lines) <= 3 * sum(len(_NUMBER.findall(line)) >= 4 for line in lines)


def _names_an_image(text: str, locator: Locator) -> bool:
    """Whether the text has an image's name, or its stem if that is too long to be there by chance."""
    names = re.findall(r"""(?<![^\\/"'>,;\t\n])([^\\/"'<>,;\t\n]{1,200})\.\w{3,4}\b""", text)
    stems = [word for word in re.findall(r"[\w-]{6,}", text) if not word.isalpha()]
    return any(map(locator.has, {*names, *stems}))
