"""Pascal VOC: one XML file for each image."""

from collections.abc import Iterator
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.formats.entries import ImageEntry, bounding_box, image_size, turned_box
from sparsecade_trainer.datasets.formats.text import MAX_MEGABYTES_FOR_AN_IMAGE, is_set, number
from sparsecade_trainer.datasets.formats.xml_files import Element, read_xml, text_of
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.records import Label


def read_voc(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """The file's one entry. An object marked `difficult` becomes a box to ignore."""
    root = read_xml(path, "annotation", MAX_MEGABYTES_FOR_AN_IMAGE)
    entry = ImageEntry(locator.own_image(path, text_of(root, "filename")), str(path))
    with entry.noting_faults(str(path)):
        entry.size = image_size(*(number(text_of(root, f"size/{tag}") or "0") for tag in ("width", "height")))
    for element in root.iterfind("object"):
        with entry.noting_faults(where := f"{path}:{element.sourceline}"):
            entry.labels.append(_label(element, where))
    yield entry


def _label(element: Element, where: str) -> Label:
    corners = {tag: text_of(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")}
    if missing := [tag for tag, text in corners.items() if not text]:
        raise InputError(f"the object has no <bndbox/{missing[0]}>")
    box = bounding_box([number(text) for text in corners.values()])
    for attribute in element.iterfind("attributes/attribute"):  # as CVAT adds them
        if text_of(attribute, "name") == "rotation":
            box = turned_box(box, number(text_of(attribute, "value")))
    return Label(box, is_set(text_of(element, "difficult")), name=text_of(element, "name") or None, where=where)
