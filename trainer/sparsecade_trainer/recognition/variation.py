"""Other pictures of the same person, made from one. Whatever changes among them says nothing about who it is."""

import cv2
import numpy as np
from tqdm import tqdm

from sparsecade.eyes.chip import SIDE
from sparsecade.eyes.face import ALIGNED, aligned_grid
from sparsecade.eyes.landmarks import fit_box
from sparsecade_trainer.eyes.degrade import degrade

_PIXELS = (np.arange(SIDE) + 1j * np.arange(SIDE)[:, None]).astype(np.complex64)
_RELIEF = ((0.12, 0, 0.07, 0.08, 0.13), (-0.06, 0.2, -0.15, 0.13, 0.08), (0.03, 0, 0.29, 0.16, 0.07))  # in boxes


def varied_people(
    chips: np.ndarray, points: np.ndarray, clutter: np.ndarray, pictures: int, rng: np.random.Generator
) -> np.ndarray:
    """Each chip as a person with several aligned pictures: (people, pictures, ALIGNED, ALIGNED)."""
    people = tqdm(zip(chips, points, strict=True), "varying faces", len(chips), disable=None)
    return np.array([[vary(chip, landmarks, clutter, rng) for _ in range(pictures)] for chip, landmarks in people])


def vary(grey: np.ndarray, points: np.ndarray, clutter: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The aligned face of a chip, with another backdrop, crop, light, camera, pose and alignment."""
    centre, edge = fit_box(points)
    if rng.random() < 0.6:
        grey = _change_backdrop(grey, (_PIXELS - centre) / edge, clutter[rng.integers(len(clutter))], rng)
    if rng.random() < 0.25:
        grey = _shade(grey, (_PIXELS - centre) / edge, abs(edge), rng)
    corner, step = aligned_grid(points)
    places = (corner + step * _PIXELS[:ALIGNED, :ALIGNED] - centre) / edge  # in the box, from its centre
    places = _turn(places, rng) + _smooth_noise(rng)
    stretch, shift = rng.standard_normal((2, 2)) @ (1, 1j)
    places = places * np.exp(0.03 * stretch) + 0.012 * shift
    grey = degrade(grey, rng)
    if rng.random() < 0.2:  # a tight crop, whose edge is repeated
        left, top, right, bottom = rng.uniform(0.4, 0.75, 4)
        places = places.real.clip(-left, right) + 1j * places.imag.clip(-top, bottom)
    places = (centre + edge * places).astype(np.complex64)
    return cv2.remap(grey, places.real, places.imag, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _change_backdrop(grey: np.ndarray, places: np.ndarray, scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Outside an oval around the head, a scene or a plain wall."""
    outside = np.clip((np.hypot(places.real / 0.52, (places.imag + 0.1) / 0.72) - 1) * 8, 0, 1)
    backdrop = scene if rng.random() < 0.6 else rng.uniform(20, 240)
    return (grey * (1 - outside) + backdrop * outside).astype(np.uint8)


def _shade(grey: np.ndarray, places: np.ndarray, side: float, rng: np.random.Generator) -> np.ndarray:
    """Lambertian light from a random direction, on an ellipsoid with a nose, eye sockets and lips."""
    x, y = np.abs(places.real).astype(np.float32), places.imag.astype(np.float32)
    depth = rng.uniform(0.3, 0.6) * np.sqrt(np.maximum(1 - (x / rng.uniform(0.45, 0.65)) ** 2 - (y / 0.9) ** 2, 0))
    for height, across, down, width, length in _RELIEF:
        depth += height * rng.uniform(0.5, 1.5) * np.exp(-(((x - across) / width) ** 2) - ((y - down) / length) ** 2)
    slope_y, slope_x = np.gradient(cv2.GaussianBlur(depth, (0, 0), 1.5) * side)
    light = rng.normal((0, -0.2, 0.6), (1, 0.6, 0))
    facing = (light[2] - slope_x * light[0] - slope_y * light[1]) / np.sqrt(1 + slope_x**2 + slope_y**2)
    ambient = rng.uniform(0.1, 0.7)
    gain = ambient + (1.1 - ambient) * np.maximum(facing, 0) / np.linalg.norm(light)
    return np.minimum(grey * gain, 255).astype(np.uint8)


def _turn(places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn and nod a head that is an ellipsoid with a nose: a point moves by its depth behind the eyes."""
    x, y = places.real, places.imag
    head = np.sqrt(np.maximum(1 - (x / 0.55) ** 2 - (y / 0.9) ** 2, 0))
    nose = 0.35 * np.exp(-((x / 0.08) ** 2) - ((y - 0.08) / 0.13) ** 2)
    return places + (head + nose - 0.92) * complex(rng.normal(0, 0.15), rng.normal(0, 0.09))


def _smooth_noise(rng: np.random.Generator) -> np.ndarray:
    """Small local moves, as of an expression."""
    return cv2.resize(rng.normal(0, 0.008, (4, 4, 2)), (ALIGNED, ALIGNED), interpolation=cv2.INTER_CUBIC) @ (1, 1j)
