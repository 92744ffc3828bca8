"""The window's size, and the objects cut to its shape."""

import math

import cv2
import numpy as np

from sparsecade.model.schema import MAX_SIDE, MIN_SIDE
from sparsecade_trainer.datasets.records import Rectangle

AREA = 576
MIN_SHORT_SIDE = 12
SMALL_BOX = 0.2  # the quantile of the boxes' sizes that the window does not exceed
MIN_SIZE = 2 / 3  # of the window's; smaller objects would be mostly blur
MAX_STRETCH = 2.0  # beyond this, no box of the window's shape overlaps the object's by much more than half
MIN_INSIDE = 0.6


def derive_window(sizes: np.ndarray) -> tuple[int, int]:
    """A window of about 576 pixels in the median shape of boxes of these (n, 2) widths and heights."""
    root = math.sqrt(np.median(sizes[:, 0] / sizes[:, 1]))
    stretch = max(root, 1 / root)
    side = max(math.sqrt(AREA), MIN_SHORT_SIDE * stretch)
    side = min(side, float(np.quantile(np.sqrt(sizes.prod(axis=1)), SMALL_BOX)), MAX_SIDE / stretch)
    width, height = (min(max(round(length), MIN_SIDE), MAX_SIDE) for length in (side * root, side / root))
    return width, height


def zoom(box: Rectangle, window: tuple[int, int]) -> float:
    """How many times larger than the window the box is, side for side."""
    return math.sqrt(box[2] * box[3] / (window[0] * window[1]))


def in_window_shape(box: Rectangle, window: tuple[int, int]) -> Rectangle:
    """The box with the same centre and area, in the window's shape."""
    width, height = (zoom(box, window) * side for side in window)
    return box[0] + (box[2] - width) / 2, box[1] + (box[3] - height) / 2, width, height


def why_unsuitable(box: Rectangle, window: tuple[int, int], shape: tuple[int, ...]) -> str | None:
    """Why a box in an image of this shape is no good example, if it is none."""
    x, y, width, height = box
    if zoom(box, window) < MIN_SIZE:
        return f"too small for the {window[0]}x{window[1]} window"
    if not 1 / MAX_STRETCH <= width * window[1] / (height * window[0]) <= MAX_STRETCH:
        return f"too far from the shape of the {window[0]}x{window[1]} window"
    inside = max(min(x + width, shape[1]) - max(x, 0), 0) * max(min(y + height, shape[0]) - max(y, 0), 0)
    if inside < MIN_INSIDE * width * height:
        return f"largely outside the {shape[1]}x{shape[0]} image"
    return None


def cut_crop(grey: np.ndarray, box: Rectangle, window: tuple[int, int]) -> np.ndarray:
    """A (3h, 3w) crop whose middle (2h, 2w) is the box in the window's shape, reflected where the image ends."""
    step = zoom(box, window) / 2  # image pixels in one of the crop's
    size = 3 * window[0], 3 * window[1]
    left, top = box[0] + (box[2] - size[0] * step) / 2, box[1] + (box[3] - size[1] * step) / 2
    x0, y0 = max(math.floor(left - step), 0), max(math.floor(top - step), 0)
    part = grey[y0 : math.ceil(top + (size[1] + 1) * step), x0 : math.ceil(left + (size[0] + 1) * step)]
    across = down = 1.0
    if step > 1:  # shrink by area first; the warp then only shifts by a fraction of a pixel
        height, width = part.shape
        part = cv2.resize(part, (math.ceil(width / step), math.ceil(height / step)), interpolation=cv2.INTER_AREA)
        across, down = part.shape[1] / width, part.shape[0] / height
    to_part = [
        [step * across, 0, (left - x0 + step / 2) * across - 0.5],
        [0, step * down, (top - y0 + step / 2) * down - 0.5],
    ]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(part, np.array(to_part), size, flags=flags, borderMode=cv2.BORDER_REFLECT)
