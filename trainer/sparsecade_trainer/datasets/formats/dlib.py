"""dlib's XML, as its imglab tool writes it."""

from collections.abc import Iterator
from pathlib import Path

from sparsecade_trainer.datasets.formats.entries import ImageEntry, checked_box, image_size
from sparsecade_trainer.datasets.formats.text import MAX_MEGABYTES, is_set
from sparsecade_trainer.datasets.formats.xml_files import numbers_of, read_xml, text_of
from sparsecade_trainer.datasets.locator import Locator
from sparsecade_trainer.datasets.records import Label


def read_dlib(path: Path, locator: Locator) -> Iterator[ImageEntry]:
    """An entry for each image."""
    for image in read_xml(path, "dataset", MAX_MEGABYTES).iterfind("images/image"):
        entry = ImageEntry(image.get("file", ""), f"{path}:{image.sourceline}")
        with entry.noting_faults(entry.where):
            entry.size = image_size(*numbers_of(image, "width", "height", default="0"))
        for shape in image.iterfind("box"):
            with entry.noting_faults(where := f"{path}:{shape.sourceline}"):
                box = checked_box(*numbers_of(shape, "left", "top", "width", "height"))
                ignore = is_set(shape.get("ignore")) or is_set(shape.get("difficult"))
                entry.labels.append(Label(box, ignore, name=text_of(shape, "label") or None, where=where))
        yield entry
