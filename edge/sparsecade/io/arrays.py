"""The check on every array that a user hands in as an image."""

import cv2
import numpy as np

from sparsecade.errors import InputError

MAX_PIXELS = 120_000_000
LONGEST_SIDE = 32_768


def checked_pixels(image: np.ndarray) -> np.ndarray:
    """A grey, BGR or BGRA array of bytes as a contiguous grey (h, w) or BGR (h, w, 3) one."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image must be a numpy array, not {type(image).__name__}; read_image(path) gives one")
    if image.dtype != np.uint8:
        raise InputError(f"an image must hold uint8 values from 0 to 255, not {image.dtype}")
    if image.ndim == 3 and image.shape[2] in (1, 4):
        image = image[:, :, 0] if image.shape[2] == 1 else image[:, :, :3]
    if image.ndim != 2 and image.shape[2:] != (3,):
        raise InputError(f"an image must have the shape (height, width) or (height, width, 3), not {image.shape}")
    height, width = image.shape[:2]
    if height * width > MAX_PIXELS or max(height, width) > LONGEST_SIDE:
        raise InputError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels, {LONGEST_SIDE:,} on a side")
    return np.ascontiguousarray(image)


def as_grey(image: np.ndarray) -> np.ndarray:
    """The checked image in grey."""
    image = checked_pixels(image)
    if image.ndim == 2:
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.size else image[:, :, 0]
