"""Labels and EXIF rotation: some tools show the stored pixels, others the upright picture."""

from dataclasses import replace

from sparsecade.errors import InputError
from sparsecade_trainer.data.records import Label, Picture

_SLACK = 2  # pixels by which a tool's size or box may differ from the image's


def turned(label: Label, orientation: int, size: tuple[int, int]) -> Label:
    """A label drawn on the stored pixels, moved onto the upright picture of this size."""

    def move(x: float, y: float) -> tuple[float, float]:
        if orientation > 4:
            x, y = y, x
        return size[0] - x if orientation in (2, 3, 6, 7) else x, size[1] - y if orientation in (3, 4, 7, 8) else y

    x, y, width, height = label.box
    (left, top), (right, bottom) = move(x, y), move(x + width, y + height)
    box = min(left, right), min(top, bottom), abs(right - left), abs(bottom - top)
    return replace(label, box=box, points=label.points and tuple(move(*point) for point in label.points))


def drawn_before_rotation(picture: Picture, size: tuple[int, int], orientation: int) -> bool:
    """Whether the size that the labelling tool saw is that of the stored pixels. InputError if it fits neither way."""
    if picture.size is None or _same(picture.size, size):
        return False
    if orientation > 4 and _same(picture.size, size[::-1]):
        return True
    raise InputError(
        f"{picture.path}: the image is {size[0]}x{size[1]}, but its labels were drawn on one of "
        f"{picture.size[0]}x{picture.size[1]}. Was it resized or turned since?"
    )


def _same(a: tuple[int, int], b: tuple[int, int]) -> bool:
    return abs(a[0] - b[0]) <= _SLACK and abs(a[1] - b[1]) <= _SLACK
