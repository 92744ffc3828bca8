"""Illumination normalisation: what is left of a face without its shading and without the camera's noise."""

import cv2
import numpy as np

_BLACK = 0.1  # of the mean tone, added before the logarithm so that the noise of deep shadow is not amplified
_MAX_CONTRAST = 3  # in mean deviations; stronger edges are compressed


def normalise(face: np.ndarray, band: tuple[float, float]) -> np.ndarray:
    """A difference of Gaussians on the logarithm of the tones, as uint8. `band` holds their two sigmas, in pixels.

    Light multiplies the tones, so it adds to their logarithm, and the wider blur takes it away. The narrower blur
    removes noise, and the detail that a face has only near the camera.
    """
    logarithm = np.log(face.astype(np.float32) + np.float32(_BLACK * cv2.mean(face)[0] + 1))
    fine, coarse = (cv2.GaussianBlur(logarithm, (0, 0), sigma) for sigma in band)
    detail = fine - coarse
    scale = _MAX_CONTRAST * float(np.abs(detail).mean()) + 1e-4
    return (128 + 127 * np.tanh(detail / scale)).astype(np.uint8)
