"""The check on every array or Pillow image that a user hands in as an image."""

import cv2
import numpy as np
from PIL import Image

from sparsecade.errors import InputError
from sparsecade.io.image_formats import orientation_of, pixels_of
from sparsecade.io.orientation import upright

MAX_PIXELS = 120_000_000
MAX_SIDE = 32_768


def checked_pixels(image: np.ndarray | Image.Image) -> np.ndarray:
    """A grey, BGR or BGRA array of bytes, or a Pillow image, as a contiguous grey (h, w) or BGR (h, w, 3) array.

    A Pillow image is turned upright by its EXIF data, as its file would be.
    """
    if isinstance(image, Image.Image):
        image = _from_pillow(image)
    if not isinstance(image, np.ndarray):
        kind = type(image).__name__
        raise InputError(f"an image must be a numpy array or a Pillow image, not {kind}; read_image(path) gives one")
    if image.dtype != np.uint8:
        raise InputError(f"an image must hold uint8 values from 0 to 255, not {image.dtype}")
    if image.ndim == 3 and image.shape[2] in (1, 4):
        image = image[:, :, 0] if image.shape[2] == 1 else image[:, :, :3]
    if image.ndim != 2 and image.shape[2:] != (3,):
        raise InputError(f"an image must have the shape (height, width) or (height, width, 3), not {image.shape}")
    _check_size(image.shape[1], image.shape[0])
    return np.ascontiguousarray(image)


def as_grey(image: np.ndarray | Image.Image) -> np.ndarray:
    """The checked image in grey."""
    image = checked_pixels(image)
    if image.ndim == 2:
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.size else image[:, :, 0]


def _check_size(width: int, height: int) -> None:
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise InputError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels, {MAX_SIDE:,} on a side")


def _from_pillow(image: Image.Image) -> np.ndarray:
    _check_size(*image.size)
    if 0 in image.size:
        return np.zeros(image.size[::-1], np.uint8)
    try:
        return upright(pixels_of(image), orientation_of(image))
    except (OSError, ValueError) as error:  # Pillow decodes a file only now
        raise InputError(f"the Pillow image cannot be read: {error}") from error
