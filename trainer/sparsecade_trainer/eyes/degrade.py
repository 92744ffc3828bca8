"""What a poor camera and uneven light do to a face."""

import cv2
import numpy as np


def degrade(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy lit from one side, with another gamma, at 0.4 to 1 of the resolution, noisy and compressed."""
    height, width = grey.shape
    light = cv2.resize(np.exp(rng.normal(0, 0.25, (3, 3))).astype(np.float32), (width, height))
    tones = (np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.25)) * 255 * rng.uniform(0.5, 1)).astype(np.float32)
    ratio = min(rng.uniform(0.4, 1.2), 1)
    small = cv2.resize(cv2.LUT(grey, tones) * light, None, fx=ratio, fy=ratio, interpolation=cv2.INTER_AREA)
    noise = rng.standard_normal(small.shape, np.float32) * rng.uniform(0, 3)
    stored = np.clip(small + noise, 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        _, data = cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])
        stored = np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))
    return cv2.resize(stored, (width, height))


def defocus(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A blurred copy under sharp grain, as from a missed focus or a scanned print."""
    blurred = cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.6, 2))
    return np.clip(blurred + rng.normal(0, rng.uniform(0, 6), grey.shape), 0, 255).astype(np.uint8)
