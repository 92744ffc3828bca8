"""What a label file says of one image, and the geometry that turns any shape into an upright box."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.records import Label, Rectangle, Split

MAX_PIXELS_ACROSS = 1e6


@dataclass(slots=True)
class ImageEntry:
    """An image's name as the file spells it, and its labels. An entry without a name only carries faults."""

    name: str | None
    where: str
    labels: list[Label] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    size: tuple[int, int] | None = None
    frame: int | None = None
    split: Split | None = None
    relative: bool = False  # the boxes are fractions of the image's size
    complete: bool = True  # False if the image holds objects that have no box
    optional: bool = False  # the image is often absent, and that is no failure
    model_labelled: bool = False

    @contextmanager
    def noting_faults(self, where: str) -> Iterator[None]:
        """Read a label in this block. If it is unsound, that costs only itself."""
        try:
            yield
        except (InputError, msgspec.DecodeError) as error:
            self.faults.append(f"{where}: {error}")


def fault(where: str, cause: object) -> ImageEntry:
    """The entry for a record whose image is not known."""
    return ImageEntry(None, where, faults=[f"{where}: {cause}"])


def image_size(width: float | None, height: float | None) -> tuple[int, int] | None:
    """The size that a tool recorded; None where it wrote nothing, or 0."""
    if width and height and 0 < min(width, height) <= max(width, height) <= MAX_PIXELS_ACROSS:
        return round(width), round(height)
    return None


def checked_box(x: float, y: float, width: float, height: float) -> Rectangle:
    """The box; InputError if its numbers cannot be pixels."""
    if not all(abs(value) <= MAX_PIXELS_ACROSS for value in (x, y, width, height)):
        raise InputError(f"the box {x:g} {y:g} {width:g} {height:g} is not in pixels")
    if width < 0 or height < 0:
        raise InputError(f"the box has a negative size, {width:g}x{height:g}")
    return x, y, width, height


def bounding_box(coordinates: Sequence[float]) -> Rectangle:
    """The box around the points x, y, x, y...: two corners in any order, or a polygon."""
    if len(coordinates) < 4 or len(coordinates) % 2:
        raise InputError(f"a shape needs at least two points, but has {len(coordinates)} numbers")
    across, down = coordinates[::2], coordinates[1::2]
    return checked_box(min(across), min(down), max(across) - min(across), max(down) - min(down))


def turned_box(box: Rectangle, degrees: float, *, is_ellipse: bool = False) -> Rectangle:
    """The upright box around a rectangle, or the ellipse inside it, that is turned about its centre."""
    if not degrees:
        return box
    if not math.isfinite(degrees):
        raise InputError(f"the rotation is {degrees}")
    x, y, width, height = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    spans = (width * cos, height * sin), (width * sin, height * cos)
    across, down = (round(math.hypot(*span) if is_ellipse else sum(span), 6) for span in spans)
    return x + (width - across) / 2, y + (height - down) / 2, across, down
