"""Pixel conversion that kernels of several folders share."""

import numpy as np

from sparsecade.jit import inline


def flat_pixels(image: np.ndarray, *, by_row: bool = False) -> np.ndarray:
    """A contiguous image as kernels take it: read-only, or numba would compile once for each kind of array."""
    pixels = image.reshape(len(image), -1) if by_row else image.ravel()
    pixels.setflags(write=False)
    return pixels


@inline
def grey_row(pixels: np.ndarray, grey: np.ndarray) -> None:
    """Fill `grey` from flat BGR pixels, with the weights of OpenCV's BGR2GRAY."""
    for x in range(len(grey)):
        weighted = np.int32(pixels[3 * x]) * 3735 + np.int32(pixels[3 * x + 1]) * 19235
        grey[x] = np.uint32(weighted + np.int32(pixels[3 * x + 2]) * 9798 + 16384) >> 15
