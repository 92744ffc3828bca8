"""Reading XML, with each element's line."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from sparsecade.errors import InputError
from sparsecade.io.files import read_limited
from sparsecade_trainer.datasets.formats.text import number

if TYPE_CHECKING:
    from lxml.etree import _Element

Element: TypeAlias = "_Element"


def read_xml(path: Path, root_tag: str, megabytes: int) -> Element:
    """The tree, with tags in lower case and without namespaces. Nothing outside the file is read."""
    from lxml import etree  # here, so that sets without XML do not wait for it

    data = read_limited(path, megabytes)
    blank = data[: len(data) - len(data.lstrip())]  # XML allows nothing before its declaration, but editors do
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(data[len(blank) :], parser)
    except etree.XMLSyntaxError as error:
        cause = " ".join(str(error.msg).split())
        raise InputError(f"{path}:{(error.lineno or 1) + blank.count(10)}: not usable XML: {cause}") from error
    declarations: Any = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise InputError(f"{path}: not usable XML: it declares entities")
    for element in root.iter("{*}*"):
        if (tag := element.tag.rpartition("}")[2].rpartition(":")[2].lower()) != element.tag:
            element.tag = tag
    if root.tag != root_tag:
        raise InputError(f"{path}: starts with <{root.tag}>, not <{root_tag}>")
    return root


def text_of(element: Element, tag: str) -> str:
    """The text of the first child at this path, or an empty string."""
    return (element.findtext(tag) or "").strip()


def numbers_of(element: Element, *names: str, default: str | None = None) -> list[float]:
    """The values of these attributes. InputError if one is no number, or is missing and has no default."""
    values = [element.get(name) or default for name in names]
    if None in values:
        raise InputError(f"the <{element.tag}> has no {names[values.index(None)]}")
    return [number(str(value)) for value in values]
