"""The one image reader, for training and detection: any common file becomes upright 8-bit grey or BGR."""

import struct
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.errors import InputError
from sparsecade.io.arrays import MAX_PIXELS
from sparsecade.io.files import read_limited
from sparsecade.io.folders import find_files, find_images, is_image, is_video

__all__ = ["Header", "find_files", "find_images", "is_image", "is_video", "read_header", "read_image"]

MAX_MEGAPIXELS = MAX_PIXELS // 1_000_000
MAX_MEGABYTES = 500

_HEAD = 8192  # bytes within which a plain JPEG's pixels start
_FRAMES, _METADATA, _SCAN = (0xFFC0, 0xFFC1, 0xFFC2), 0xFFE1, 0xFFDA  # JPEG markers


class Header(NamedTuple):
    """The size of the upright image, and the EXIF orientation (1 to 8) that makes the stored pixels upright."""

    width: int
    height: int
    orientation: int


def read_image(path: str | Path, *, colour: bool = False) -> np.ndarray:
    """The upright image as uint8: grey (h, w), or BGR (h, w, 3). Transparent parts are white."""
    path = Path(path)
    data = read_limited(path, MAX_MEGABYTES)
    if data.endswith(b"\xff\xd9") and _plain_jpeg(data[:_HEAD]):
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), int(colour) | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is not None:
            return pixels
    from sparsecade.io.image_formats import decode

    return decode(data, path, MAX_MEGAPIXELS, colour)


def read_header(path: Path) -> Header:
    """The image's size and orientation, without its pixels."""
    try:
        with path.open("rb") as file:
            if header := _plain_jpeg(file.read(_HEAD)):
                return header
            from sparsecade.io.image_formats import measure

            file.seek(0)
            return Header(*measure(file, path, MAX_MEGAPIXELS))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _plain_jpeg(head: bytes) -> Header | None:
    """The header of a grey or colour JPEG within the limit and without EXIF data, else None.

    For these, the commonest files, Pillow's import and its parse would cost more than decoding a small one.
    """
    header, at = None, 2
    while head.startswith(b"\xff\xd8") and at + 10 <= len(head):
        marker, length, bits, height, width, channels = struct.unpack_from(">HHBHHB", head, at)
        if marker == _SCAN:
            return header
        if marker in _FRAMES and not header and bits == 8 and channels in (1, 3):
            header = Header(width, height, 1)
            if not 0 < width * height <= MAX_MEGAPIXELS * 1_000_000:
                break
        elif marker == _METADATA or marker in _FRAMES or not 0xFFC4 <= marker < 0xFFFF:
            break
        at += 2 + length
    return None
