"""Decoding every image that is not a plain JPEG: other formats, EXIF rotation, palettes, alpha and deep pixels."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from sparsecade.errors import InputError, MissingExtraError

_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "WEBP", "TIFF", "JPEG2000", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_ORIENTATION, _BITS_PER_SAMPLE = 0x0112, 0x0102

# Pillow warns of damaged metadata and of sizes under our own limit. Neither changes the pixels.
warnings.filterwarnings("ignore", module=r"PIL\.")


def decode(data: bytes, path: Path, megapixels: int, colour: bool) -> np.ndarray:
    """The upright image in grey or BGR."""
    with _opened(io.BytesIO(data), path, megapixels) as image:
        pixels = _decode(image, data, colour)
        orientation = _orientation(image)
    if colour != (pixels.ndim == 3):
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR if colour else cv2.COLOR_BGR2GRAY)
    return _upright(pixels, orientation)


def measure(file: io.BufferedIOBase, path: Path, megapixels: int) -> tuple[int, int, int]:
    """The upright width and height, and the EXIF orientation."""
    with _opened(file, path, megapixels) as image:
        orientation = _orientation(image)
        width, height = image.size[::-1] if orientation > 4 else image.size
        return width, height, orientation


@contextmanager
def _opened(file: io.BufferedIOBase, path: Path, megapixels: int) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever fails in the block becomes an InputError."""
    start = file.read(12)
    too_large = f"{path}: larger than the limit of {megapixels} megapixels"
    try:
        heif = start[4:8] == b"ftyp" and start[8:] in _HEIF_BRANDS
        image = Image.open(file, formats=_heif_formats() if heif else _formats(start))  # type: ignore[arg-type]
        if image.width * image.height > megapixels * 1_000_000:
            raise InputError(f"{too_large} ({image.width}x{image.height})")
        yield image
    except InputError:
        raise
    except MissingExtraError as error:
        raise InputError(f"{path}: {error}") from error
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        cause = "not an image in a known format, or a damaged one" if start else "the file is empty"
        raise InputError(f"{path}: {cause}") from error
    except Exception as error:  # each decoder has its own errors for damaged data
        raise InputError(f"{path}: damaged image: {' '.join(str(error).split())}") from error


def _formats(start: bytes) -> tuple[str, ...]:
    """The formats to try. Pillow loads its rarer plug-ins, which takes a while, only when one is named."""
    if start.startswith((b"\xff\xd8", b"\x89PNG")):
        return _FORMATS[:2]
    Image.init()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


@cache
def _heif_formats() -> tuple[str, ...]:
    try:
        import pillow_heif
    except ModuleNotFoundError as error:
        raise MissingExtraError("HEIC", "train") from error
    pillow_heif.register_heif_opener()
    return ("HEIF", *_formats(b""))


def _orientation(image: Image.Image) -> int:
    """The turn that is left to do. The TIFF and HEIF decoders turn the pixels themselves."""
    if image.format == "TIFF" or not any(key in image.info for key in ("exif", "xmp", "Raw profile type exif")):
        return 1
    try:
        value = image.getexif().get(_ORIENTATION, 1)
    except (SyntaxError, ValueError, OSError):  # damaged metadata leaves the picture usable
        return 1
    return int(value) if value in range(1, 9) else 1


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)


def _decode(image: Image.Image, data: bytes, colour: bool) -> np.ndarray:
    """The stored pixels as uint8, grey or BGR, whichever is quicker to get."""
    if image.format in ("JPEG", "MPO") and image.mode in ("L", "RGB"):
        if data.endswith(b"\xff\xd9"):  # OpenCV is quicker, but may fill in a file that was cut short
            return _by_opencv(data, int(colour) | cv2.IMREAD_IGNORE_ORIENTATION)
        image.draft("RGB" if colour else "L", None)
    if image.mode.startswith(("I", "F")):
        return _eight_bits(np.asarray(image))
    if _has_deep_colour(image, data):
        image.load()  # reports damage in words, where OpenCV would print to the terminal
        deep = _by_opencv(data, cv2.IMREAD_UNCHANGED)
        if deep.ndim == 2 or deep.shape[2] == 3:
            return _eight_bits(deep)
        blue_first = Image.fromarray(np.dstack([_eight_bits(deep[..., :3]), _eight_bits(deep[..., 3])]))
        return np.array(_on_white(blue_first))
    if image.has_transparency_data:
        image = _on_white(image.convert("RGBA"))
    if image.mode in ("1", "L"):
        return np.array(image.convert("L"))
    return cv2.cvtColor(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), cv2.COLOR_RGB2BGR)


def _by_opencv(data: bytes, flags: int) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError("its pixels cannot be decoded")
    return pixels


def _has_deep_colour(image: Image.Image, data: bytes) -> bool:
    """Whether several channels have 16 bits each. Pillow would keep only the top byte."""
    if image.mode not in ("RGB", "RGBA", "LA"):
        return False
    if image.format == "PNG":
        return data[24] == 16
    if image.format == "PPM":
        return image.tile[0].args == ("RGB", 65535)  # type: ignore[attr-defined]
    return image.format == "TIFF" and np.max(image.getexif().get(_BITS_PER_SAMPLE, 8)) == 16


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """The top 8 of the bits in use: cameras store 10, 12 or 14 bits in 16. Floats up to 1 span the whole range."""
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels, posinf=0).clip(0, 2**30)
        pixels = np.rint(pixels * 255 if pixels.max() <= 1 else pixels).astype(np.int32)
    spare = max(int(pixels.max()).bit_length() - 8, 0)
    return (pixels.clip(0) >> (spare + spare % 2)).astype(np.uint8)


def _on_white(image: Image.Image) -> Image.Image:
    white = Image.new("RGB", image.size, "white")
    white.paste(image, mask=image)
    return white
