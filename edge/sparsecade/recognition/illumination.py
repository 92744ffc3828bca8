"""Illumination normalisation: what is left of a face without its shading and without the camera's noise."""

import cv2
import numpy as np

_BLACK = 0.2  # of the mean tone, added before the logarithm so that the noise of deep shadow is not amplified
_MIN_CONTRAST = 0.3  # of the face's mean, added to each place's so that flat skin stays flat


def normalise(face: np.ndarray, band: tuple[float, float], radius: int) -> np.ndarray:
    """The detail that patterns of this radius see, as float32. `band` holds two sigmas, in radii.

    Light multiplies the tones, so it adds to their logarithm, and the wider blur takes it away. The narrower blur
    removes noise. What is left is divided by the contrast around it.
    """
    logarithm = np.log(face.astype(np.float32) + np.float32(_BLACK * cv2.mean(face)[0] + 1))
    fine, coarse = (_blur(logarithm, sigma * radius) for sigma in band)
    detail = fine - coarse
    contrast = cv2.blur(np.abs(detail), (4 * radius + 1,) * 2)
    return detail / (contrast + np.float32(_MIN_CONTRAST * cv2.mean(contrast)[0] + 1e-4))


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (2 * round(2.5 * sigma) + 1,) * 2, sigma)
