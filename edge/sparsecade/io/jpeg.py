"""Decoding a grey or colour JPEG, so that the grey of its colours is the grey that the file stores."""

import cv2
import numpy as np


def decode_jpeg(data: bytes, colour: bool) -> np.ndarray:
    """The stored pixels, in grey or BGR."""
    luma = decode_by_opencv(data, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION)
    if not colour:
        return luma
    return with_luma(decode_by_opencv(data, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION), luma)


def decode_by_opencv(data: bytes, flags: int) -> np.ndarray:
    """ValueError where OpenCV gives nothing."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError("its pixels cannot be decoded")
    return pixels


def with_luma(bgr: np.ndarray, luma: np.ndarray) -> np.ndarray:
    """Change the pixels in place, until their grey is `luma`.

    A decoder clips each channel to 0..255, which changes the grey of a vivid pixel. Some white or black restores it.
    """
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    wrong = np.flatnonzero(grey != luma)
    pixels = bgr.reshape(-1, 3)
    for start in range(0, len(wrong), 1 << 16):
        at = wrong[start : start + (1 << 16)]
        colours, wanted = pixels[at].astype(np.float32), luma.ravel()[at].astype(np.float32)
        found = cv2.cvtColor(colours[None], cv2.COLOR_BGR2GRAY)[0]
        added = np.where(wanted > found, np.float32(255), np.float32(0))
        share = (wanted - found) / (added - found)
        pixels[at] = np.rint(colours + share[:, None] * (added[:, None] - colours))
    return bgr
