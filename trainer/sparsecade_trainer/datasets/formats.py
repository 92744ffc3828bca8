"""Telling from a file's name and content which kind of labels it holds."""

import re
from enum import Enum, auto
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.opencv import split_line
from sparsecade_trainer.datasets.text import read_text
from sparsecade_trainer.datasets.yolo import NAME_LIST, is_yolo_line

_TEXT = (".txt", ".dat", ".info", ".lst", ".idx", "")
_FOREIGN = (".json", ".jsonl", ".xml", ".csv", ".tsv")
_LIST_NAME = re.compile(r"annot|coco|instances|^(labels?|info|positives)$", re.IGNORECASE)
_HEAD = 65536
_FIRST_LINES = 20


class Format(Enum):
    """Where two formats describe one image, the earlier one counts."""

    COCO = auto()
    VOC = auto()
    YOLO = auto()
    INFO = auto()
    LIST = auto()  # of images alone
    FOREIGN = auto()  # about the images, but in no format that we read


def format_of(path: Path, locator: Locator) -> Format | None:
    """The kind of a file, or None if it has nothing to do with the pictures."""
    suffix = path.suffix.lower()
    if suffix not in _TEXT + _FOREIGN:
        return None
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD).decode("utf-8-sig", "ignore").replace("\0", "")  # its reader judges the encoding
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    beside_image = suffix in (".xml", ".txt", ".json") and locator.has(path.stem)
    if not beside_image and not head.strip():  # as a failed export leaves it
        return Format.FOREIGN if suffix in (*_FOREIGN, ".dat", ".info") or _LIST_NAME.search(path.stem) else None

    if suffix == ".json":
        text = head if path.stat().st_size <= _HEAD else read_text(path)
        if '"file_name"' in text and '"images"' in text and ('"bbox"' in text or '"image_id"' not in text):
            return Format.COCO
        about_boxes = '"bbox"' in text or (_LIST_NAME.search(path.stem) and '"sparsecade"' not in head)
        return Format.FOREIGN if beside_image or about_boxes or _names_an_image(head, locator) else None
    if suffix == ".xml" and (re.search(r"<annotation[\s>/]", head, re.IGNORECASE) or beside_image):
        return Format.VOC
    if suffix in _FOREIGN:
        return Format.FOREIGN if _names_an_image(head, locator) else None

    lines = [line for line in map(str.strip, head.splitlines()) if line and line[0] != "#"][:_FIRST_LINES]
    rests = [parts[1] for parts in map(split_line, lines) if parts]
    if any(re.match(r"\d", rest) for rest in rests):
        return Format.INFO
    if suffix == ".txt" and (beside_image or (any(map(is_yolo_line, lines)) and not NAME_LIST.fullmatch(path.name))):
        return Format.YOLO if beside_image or all(map(is_yolo_line, lines)) else None
    return Format.LIST if "" in rests else None


def _names_an_image(text: str, locator: Locator) -> bool:
    return any(
        locator.has(stem) for stem in re.findall(r"""(?<![^\\/"'>,;\t\n])([^\\/"'<>,;\t\n]{1,200})\.\w{3,4}\b""", text)
    )
