"""The eight ways to turn and mirror a picture, numbered as in EXIF: 1 is upright, and 5 to 8 swap the axes."""

import cv2
import numpy as np

CLOCKWISE = {0: 1, 90: 6, 180: 3, 270: 8}  # the orientation that asks for a turn by so many degrees
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # as `cv2.flip` takes them, after the swap


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The pixels as they are meant to be seen."""
    if orientation > 4:
        pixels = cv2.transpose(pixels)
    return cv2.flip(pixels, _FLIPS[orientation]) if orientation in _FLIPS else pixels


def upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """The width and height that `upright` gives."""
    return (size[1], size[0]) if orientation > 4 else size
