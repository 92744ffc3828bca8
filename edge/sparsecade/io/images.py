"""The one image reader, for training and detection: any common file becomes upright 8-bit grey or BGR."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from sparsecade.errors import InputError, MissingExtraError
from sparsecade.io.arrays import MAX_PIXELS
from sparsecade.io.files import read_limited
from sparsecade.io.folders import find_files, find_images, is_image, is_video
from sparsecade.io.image_formats import UnsupportedLayout, decode, orientation_of
from sparsecade.io.memory import enough_memory
from sparsecade.io.orientation import upright, upright_size

__all__ = ["Header", "find_files", "find_images", "is_image", "is_video", "read_header", "read_image"]

MAX_MEGAPIXELS = MAX_PIXELS // 1_000_000
MAX_MEGABYTES = 500

_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "WEBP", "TIFF", "JPEG2000", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# A frame header of lossless, hierarchical or JPEG-LS coding.
_RARE_JPEG = re.compile(rb"\xff\xd8.*?\xff[\xc3\xc5-\xc7\xcb\xcd-\xcf\xf7]\x00[\x0b\x11]", re.DOTALL)
_REMEDY = "Save it as an ordinary PNG or JPEG"

# Pillow warns of damaged metadata and of sizes under our own limit. Neither changes the pixels.
warnings.filterwarnings("ignore", module=r"PIL\.")


class Header(NamedTuple):
    """The size of the upright image, and the EXIF orientation (1 to 8) that makes the stored pixels upright."""

    width: int
    height: int
    orientation: int


def read_image(path: str | Path, *, colour: bool | None = None) -> np.ndarray:
    """The upright image as uint8: BGR (h, w, 3) or grey (h, w), as the file is, unless `colour` says which.

    The grey of the BGR result equals the grey result, which is quicker to get. Transparent parts are white.
    """
    path = Path(path)
    with enough_memory(path):
        data = read_limited(path, MAX_MEGABYTES)
        with _opened(io.BytesIO(data), path) as image:
            pixels = decode(image, data, colour is not False)
            orientation = orientation_of(image)
        if colour is not None and colour != (pixels.ndim == 3):
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR if colour else cv2.COLOR_BGR2GRAY)
        return upright(pixels, orientation)


def read_header(path: Path) -> Header:
    """The image's size and orientation, without its pixels."""
    try:
        with path.open("rb") as file, _opened(file, path) as image:
            orientation = orientation_of(image)
            return Header(*upright_size(image.size, orientation), orientation)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


@contextmanager
def _opened(file: BinaryIO, path: Path) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever fails in the block becomes an InputError."""
    start = file.read(16)
    too_large = f"{path}: larger than the limit of {MAX_MEGAPIXELS} megapixels"
    try:
        with enough_memory(path):
            image = Image.open(file, formats=_formats(start))
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"{too_large} ({image.width}x{image.height})")
            yield image
    except InputError:
        raise
    except MissingExtraError as error:
        raise InputError(f"{path}: {error}") from error
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnsupportedLayout as error:
        raise InputError(f"{path}: {error} is not supported. {_REMEDY}") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: {_why_unidentified(file, start)}") from error
    except Exception as error:  # each decoder has its own errors
        raise InputError(f"{path}: {_in_words(error, file)}") from error


def _formats(start: bytes) -> tuple[str, ...]:
    """The formats to try. Pillow loads its rarer plug-ins, which takes a while, only when one is named."""
    if start.startswith((b"\xff\xd8", b"\x89PNG")):
        return _FORMATS[:2]
    Image.init()
    heif = _heif_format() if start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS else ()
    return (*heif, *(name for name in _FORMATS if name in Image.OPEN))


@cache
def _heif_format() -> tuple[str]:
    try:
        import pillow_heif
    except ModuleNotFoundError as error:
        raise MissingExtraError("HEIC", "train") from error
    pillow_heif.register_heif_opener()
    return ("HEIF",)


def _why_unidentified(file: BinaryIO, start: bytes) -> str:
    """`Image.open` keeps the cause to itself, so the plug-in that knows the file's first bytes is asked again."""
    for name in _formats(start):
        opener, knows = Image.OPEN[name]
        if knows and knows(start):
            try:
                file.seek(0)
                opener(file, "")
            except Exception as error:
                return _in_words(error, file)
    if not start:
        return "the file is empty"
    return f"not an image in a supported format ({', '.join(_FORMATS)} or HEIC)"


def _in_words(error: Exception, file: BinaryIO) -> str:
    """A decoder's complaint, sorted by its words: Pillow has no error classes for these causes."""
    words = " ".join(str(error).split())
    if any(sign in words.lower() for sign in ("out of memory", "error -9")):
        return "there is not enough memory for a picture of this size"
    if any(
        sign in words.lower()
        for sign in ("unsupported", "not supported", "cannot handle", "unknown pixel mode", "unknown raw mode")
    ):
        return f"this variant of its format is not supported ({words}). {_REMEDY}"
    file.seek(0)
    if _RARE_JPEG.match(file.read(1 << 16)) or isinstance(error.__cause__, KeyError):  # a TIFF's unknown compression
        return f"this kind of compression is not supported. {_REMEDY}"
    return f"damaged image: {words}"
