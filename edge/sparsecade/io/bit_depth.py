"""From deep pixels to 8 bits. Cameras store 10, 12 or 14 bits in 16 and do not say so, so the values decide."""

import cv2
import numpy as np

_FEW_SHARE = 1e-4  # so few pixels may be hot, whatever their values
_STUCK_SHARE = 0.01  # so many may be stuck, such as a whole column, if they lie far above the rest
_SOLID = np.ones((5, 5), np.uint8)  # a bright patch of this size is part of the scene
_UNIT_FLOATS, _COUNTED_FLOATS = (
    2,
    64,
)  # floats below the first have white at 1; those past the second count like integers


def eight_bits(pixels: np.ndarray) -> np.ndarray:
    """The top 8 of the bits in use. Hot and stuck pixels do not count, and become white."""
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0).clip(-(2**30), 2**30)
    if pixels.dtype.kind != "u" and _is_signed(pixels):
        return _stretched(pixels)
    if pixels.dtype.kind == "f":
        if _fits(pixels, _UNIT_FLOATS):
            return np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)
        if _fits(pixels, _COUNTED_FLOATS):
            return _stretched(pixels)
        pixels = np.rint(pixels).astype(np.int32)
    elif pixels.dtype == np.int8:
        pixels = pixels.astype(np.int16)
    spare = next(spare for spare in range(0, 64, 2) if _fits(pixels, 256 << spare))
    return (pixels >> spare).clip(0, 255).astype(np.uint8)


def _is_signed(pixels: np.ndarray) -> bool:
    """Whether values below zero are part of the picture, and not noise around its black."""
    return not _fits(-pixels.astype(np.float32), max(float(pixels.max()), 1e-9) / 4)


def _stretched(pixels: np.ndarray) -> np.ndarray:
    """Spread values that have no black and white of their own over the whole range."""
    low, high = np.quantile(pixels, [_FEW_SHARE, 1 - _FEW_SHARE])
    return np.rint((pixels.clip(low, high) - low) * (255 / ((high - low) or 1))).astype(np.uint8)


def _fits(pixels: np.ndarray, limit: float) -> bool:
    """Whether all values lie below the limit, but for the sensor's faults."""
    beyond = pixels >= limit
    count = np.count_nonzero(beyond)
    if count == 0 or count > _STUCK_SHARE * pixels.size:
        return count == 0
    just_beyond = np.count_nonzero(pixels[beyond] < 2 * limit)
    if count > _FEW_SHARE * pixels.size and just_beyond > count / 10:  # the tail of the scene's own highlights
        return False
    return not cv2.erode(beyond.astype(np.uint8), _SOLID, borderValue=(0, 0, 0, 0)).any()
