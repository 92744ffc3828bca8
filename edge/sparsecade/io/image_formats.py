"""From an opened Pillow image to 8-bit grey or BGR: palettes, alpha, deep pixels and the EXIF orientation."""

import cv2
import numpy as np
from PIL import ExifTags, Image

from sparsecade.io.bit_depth import eight_bits
from sparsecade.io.jpeg import decode_by_opencv, decode_jpeg

_TAGS = ExifTags.Base
_WHITE_IS_ZERO, _SEPARATE_PLANES, _PREMULTIPLIED, _SIGNED = 0, 2, 1, 2  # values of TIFF's tags
_END_OF_JPEG = b"\xff\xd9"


class UnsupportedLayout(Exception):
    """A sound file whose pixels the decoders would get wrong."""


def orientation_of(image: Image.Image) -> int:
    """The turn that is left to do. The TIFF and HEIF decoders turn the pixels themselves."""
    if image.format == "TIFF" or not any(key in image.info for key in ("exif", "xmp", "Raw profile type exif")):
        return 1
    try:
        value = image.getexif().get(_TAGS.Orientation, 1)
    except (SyntaxError, ValueError, OSError):  # damaged metadata leaves the picture usable
        return 1
    return int(value) if value in range(1, 9) else 1


def decode(image: Image.Image, data: bytes, colour: bool) -> np.ndarray:
    """The pixels of the file `data`, which `image` has opened. Without `colour` they may be grey or BGR."""
    if image.format in ("JPEG", "MPO") and image.mode in ("L", "RGB"):
        if not data.endswith(_END_OF_JPEG):  # OpenCV is quicker, but would fill in a file that was cut short
            image.draft("L", (1, 1))
            image.load()
        return decode_jpeg(data, colour and image.layers > 1)  # type: ignore[attr-defined]
    if _has_deep_channels(image, data):
        return _deep_channels(image, data)
    return pixels_of(image)


def pixels_of(image: Image.Image) -> np.ndarray:
    """Any mode as grey or BGR. Transparent parts are white."""
    if image.mode.startswith(("I", "F")) or _tag(image, _TAGS.SampleFormat) == _SIGNED:
        return _deep_grey(image)
    is_grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        image = _on_white((image.convert("LA") if image.mode == "La" else image).convert("RGBA"))
    if is_grey:
        return np.array(image.convert("L"))
    return cv2.cvtColor(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), cv2.COLOR_RGB2BGR)


def _tag(image: Image.Image, tag: int) -> int | None:
    """The first value of a TIFF's tag."""
    value = getattr(image, "tag_v2", {}).get(tag)
    return next(iter(value), None) if isinstance(value, tuple) else value


def _deep_grey(image: Image.Image) -> np.ndarray:
    tiles = getattr(image, "tile", None) or ()  # older Pillows swap the bytes again, after libtiff has done so
    swapped = any(tile[0] == "libtiff" and tile[3][0] in ("F;32BF", "I;32BS", "I;32B") for tile in tiles)
    stored = np.asarray(image).byteswap() if swapped else np.asarray(image)
    if image.mode == "L":
        stored = stored.view(np.int8)
    elif image.mode == "I" and image.format == "TIFF" and _tag(image, _TAGS.SampleFormat) != _SIGNED:
        stored = stored.view(np.uint32)
    if _tag(image, _TAGS.PhotometricInterpretation) == _WHITE_IS_ZERO:
        return 255 - eight_bits(stored)
    if (clear := image.info.get("transparency")) is not None:
        return np.where(stored == clear, np.uint8(255), eight_bits(np.where(stored == clear, 0, stored)))
    return eight_bits(stored)


def _has_deep_channels(image: Image.Image, data: bytes) -> bool:
    """Whether several channels have over 8 bits each. Pillow would keep only the top byte."""
    if len(image.getbands()) == 1:
        return False
    if image.format == "PNG":
        return data[24] == 16
    if image.format == "PPM":
        return image.tile[0][3] == ("RGB", 65535)  # type: ignore[attr-defined]
    if image.format == "JPEG2000":
        return data[data.index(b"\xff\x4f\xff\x51") + 42] & 0x7F >= 8  # the first channel's bits, less one
    return _tag(image, _TAGS.BitsPerSample) == 16


def _deep_channels(image: Image.Image, data: bytes) -> np.ndarray:
    if _tag(image, _TAGS.PlanarConfiguration) == _SEPARATE_PLANES:
        raise UnsupportedLayout("a 16-bit TIFF with a plane for each colour")
    if image.mode not in ("RGB", "RGBA", "LA"):
        raise UnsupportedLayout(f"16-bit {image.mode}")
    if image.format != "PPM":  # which Pillow would decode value by value
        image.load()  # reports damage in words, where OpenCV would print to the terminal
    elif len(data) < image.tile[0][2] + 6 * image.width * image.height:  # type: ignore[attr-defined]
        raise ValueError("the file is cut short")
    deep = decode_by_opencv(data, cv2.IMREAD_UNCHANGED)
    if deep.ndim == 2 or deep.shape[2] == 3 or not image.has_transparency_data:
        return eight_bits(deep if deep.ndim == 2 else deep[..., :3])
    alpha = deep[..., 3]
    blue_first = np.dstack([eight_bits(np.where(alpha[..., None], deep[..., :3], 0)), eight_bits(alpha)])
    mode = "RGBa" if _tag(image, _TAGS.ExtraSamples) == _PREMULTIPLIED else "RGBA"
    return np.array(_on_white(Image.frombytes(mode, alpha.shape[::-1], blue_first.tobytes()).convert("RGBA")))


def _on_white(image: Image.Image) -> Image.Image:
    white = Image.new("RGB", image.size, "white")
    white.paste(image, mask=image)
    return white
