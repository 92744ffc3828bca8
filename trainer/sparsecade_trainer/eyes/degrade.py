"""What a poor camera and uneven light do to a face."""

import cv2
import numpy as np

_Y, _X = np.mgrid[-0.5:0.5:24j, -0.5:0.5:24j]


def degrade(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy in uneven or dim light, with another gamma, at 0.33 to 1 of the resolution, noisy and compressed."""
    height, width = grey.shape
    exposure = rng.uniform(0.12, 0.4) if rng.random() < 0.2 else rng.uniform(0.5, 1)
    tones = (np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.25)) * 255 * exposure).astype(np.float32)
    lit = cv2.LUT(grey, tones) * cv2.resize(_light(rng), (width, height))
    ratio = min(rng.uniform(0.33, 1.2), 1)
    small = cv2.resize(lit, None, fx=ratio, fy=ratio, interpolation=cv2.INTER_AREA)
    noise = rng.standard_normal(small.shape, np.float32) * rng.uniform(0, 3)
    stored = np.clip(small + noise, 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        _, data = cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])
        stored = np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))
    return cv2.resize(stored, (width, height))


def _light(rng: np.random.Generator) -> np.ndarray:
    """A coarse map of gains: always uneven, and one time in three with a side of the face in shadow."""
    light = cv2.resize(np.exp(rng.normal(0, 0.25, (3, 3))), _X.shape)
    if rng.random() < 1 / 3:
        angle = rng.choice([0, np.pi]) + rng.normal(0, 0.5)  # mostly from the left or the right
        towards = _X * np.cos(angle) + _Y * np.sin(angle) - rng.normal(0, 0.06)
        shadow = rng.uniform(0.15, 0.6)
        light *= shadow + (1.2 - shadow) * (1 + np.tanh(towards / rng.uniform(0.05, 0.3))) / 2
    return light.astype(np.float32)


def defocus(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A blurred copy under sharp grain, as from a missed focus or a scanned print."""
    blurred = cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.6, 2))
    return np.clip(blurred + rng.normal(0, rng.uniform(0, 6), grey.shape), 0, 255).astype(np.uint8)
