"""Pascal VOC: one XML file for each image."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from sparsecade.errors import InputError
from sparsecade.io.files import read_limited
from sparsecade_trainer.datasets.locator import Locator, fold
from sparsecade_trainer.datasets.records import Dataset, Label, Picture, checked_box
from sparsecade_trainer.datasets.text import MAX_MEGABYTES_FOR_AN_IMAGE, number

MAX_DEPTH = 50


def read_voc(path: Path, locator: Locator, into: Dataset) -> None:
    """Add the file's picture. An object marked `difficult` becomes a box to ignore."""
    root = _parse(path)
    if root.tag != "annotation":
        raise InputError(f"{path}: not Pascal VOC: it starts with <{root.tag}>, not <annotation>")
    labels, objects = [], root.findall("object")
    for element in objects:
        where = f"{path}:{element.get('line')}"
        try:
            left, top, right, bottom = (_number(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
            box = checked_box(min(left, right), min(top, bottom), abs(right - left), abs(bottom - top))
        except InputError as error:
            into.report(where, error)
            continue
        difficult = _text(element, "difficult").lower() in ("1", "true", "yes")
        labels.append(Label(box, difficult, name=_text(element, "name") or None, where=where))
    try:
        width, height = (round(number(_text(root, f"size/{tag}") or "0")) for tag in ("width", "height"))
        image = _image(path, _text(root, "filename"), locator)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    size = (width, height) if width and height else None
    into.pictures.append(Picture(image, tuple(labels), size=size, complete=len(labels) == len(objects)))


def _parse(path: Path) -> Element:
    """The tree, with tags in lower case and each element's line as an attribute."""
    parser, builder, depth = expat.ParserCreate(), TreeBuilder(), 0

    def start(tag: str, _attributes: dict) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise ValueError(f"nested deeper than the limit of {MAX_DEPTH}")
        builder.start(tag.lower(), {"line": str(parser.CurrentLineNumber)})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.lower())

    def refuse_entity(*_: object) -> None:
        raise ValueError("it declares entities")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
    data = read_limited(path, MAX_MEGABYTES_FOR_AN_IMAGE)
    blank = data[: len(data) - len(data.lstrip())]  # XML allows nothing before its declaration, but editors do
    try:
        parser.Parse(data[len(blank) :], True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        cause = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        raise InputError(f"{path}:{parser.CurrentLineNumber + blank.count(10)}: not usable XML: {cause}") from error
    return builder.close()


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _number(element: Element, tag: str) -> float:
    if not (text := _text(element, tag)):
        raise InputError(f"the object has no <{tag}>")
    return number(text)


def _image(path: Path, named: str, locator: Locator) -> Path:
    """The image with the XML file's own name comes first: `<filename>` goes stale when files are renamed."""
    stale = locator.has(path.stem) and fold(Path(named.replace("\\", "/")).stem) != fold(path.stem)
    return locator.find(path.stem if stale or not named else named, path)
