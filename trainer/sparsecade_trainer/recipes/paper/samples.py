"""The published recipe's windows: crops as they are, spread over the sizes at which the scan rounds its features."""

from collections.abc import Sequence

import cv2
import numpy as np

from sparsecade.detect.cascade.grid import STEPS, lattice_windows
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.model.schema import Layer, Pose, View
from sparsecade_trainer.material import Material
from sparsecade_trainer.material.window import cut_crop
from sparsecade_trainer.sampling.windows import Windows

MAX_SAMPLES = 4000  # of each class, for training
MIN_OBJECTS = 1000  # fewer are made up to this with jittered copies
TRAINING_TO_VALIDATION = 10  # the ratio of the windows that are drawn for each
MAX_SHIFT, MAX_LOG_ZOOM = 1.0, 0.087  # of such a copy: a window pixel, and half the step between two scales
CROP_TOLERANCE = 1.25  # a background within this factor of the objects' crops, side for side, is a crop itself


def object_windows(
    material: Material, pose: Pose, rng: np.random.Generator, *, held_out: bool, jittered: bool
) -> Windows:
    """The objects on one side of the split, in the pose: as they are, or `jittered` as the scan meets them."""
    posed = (material.facing != 0) | (not pose.facing_left)
    side = posed & (material.held_out == held_out)
    chosen = rng.permutation(np.flatnonzero(side if side.any() else posed))[:MAX_SAMPLES]
    wanted = (MAX_SAMPLES if jittered else MIN_OBJECTS) // (TRAINING_TO_VALIDATION if held_out else 1)
    rows = np.resize(chosen, max(len(chosen), wanted))
    flipped = material.facing[rows] > 0 if pose.facing_left else (rng.random(len(rows)) < 0.5) & pose.mirror
    jitter = rng.uniform(-1, 1, (len(rows), 3))
    jitter[: 0 if jittered else len(chosen)] = 0
    patches = [
        _middle(material.crops[row], pose, flip, np.exp(MAX_LOG_ZOOM * zoom), MAX_SHIFT * np.array(shift))
        for row, flip, (zoom, *shift) in zip(rows, flipped, jitter, strict=True)
    ]
    return _at_every_step(patches, material.window)


def background_crops(material: Material) -> np.ndarray:
    """Which backgrounds were cut out as the objects were, and so are one window each."""
    shapes = [origin.box[:1:-1] for origin in material.origins if origin.background is None]
    if not shapes:
        return np.zeros(len(material.backgrounds), bool)
    ratios = material.backgrounds.shapes[:, :2] / np.median(shapes, axis=0)
    return (np.maximum(ratios, 1 / ratios) <= CROP_TOLERANCE).all(axis=1) & ~material.backgrounds.annotated


def background_windows(material: Material, rng: np.random.Generator, *, held_out: bool) -> Windows:
    """The background crops on one side of the split. They are resampled as objects are, so that blur is no clue."""
    side = background_crops(material) & (material.backgrounds.held_out == held_out)
    greys = (material.backgrounds[row].grey for row in rng.permutation(np.flatnonzero(side))[:MAX_SAMPLES])
    crops = (cut_crop(grey, (0, 0, grey.shape[1], grey.shape[0]), material.window) for grey in greys)
    return _at_every_step([_middle(crop, Pose(), False, 1.0, np.zeros(2)) for crop in crops], material.window)


def passing(windows: Windows, window: tuple[int, int], layers: Sequence[Layer]) -> Windows:
    """The windows that the scan lets through these layers."""
    scanner = Scanner(window, [View(layers=list(layers))])
    scores = [scanner.window_scores(patches, step) for step, patches in enumerate(windows.patches)]
    return windows.take(np.flatnonzero(np.concatenate(scores) > -np.inf))


def _middle(crop: np.ndarray, pose: Pose, flipped: bool, zoom: float, shift: np.ndarray) -> np.ndarray:
    """The object in one of the material's crops, at twice the window's size."""
    outer = np.array(crop.shape[::-1])
    inner = outer * 2 // 3
    to_crop = cv2.getRotationMatrix2D((0, 0), pose.tilt, zoom * (1 + 2 * pose.margin))
    to_crop[0] *= -1 if flipped else 1
    to_crop[:, 2] = (outer - 1) / 2 + 2 * shift - to_crop[:, :2] @ (inner - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(crop, to_crop, inner.tolist(), flags=flags, borderMode=cv2.BORDER_REFLECT)


def _at_every_step(patches: list[np.ndarray], window: tuple[int, int]) -> Windows:
    windows = Windows([], [])
    for step, (width, height) in enumerate(lattice_windows(window).tolist()):
        resized = [cv2.resize(patch, (width, height), interpolation=cv2.INTER_AREA) for patch in patches[step::STEPS]]
        windows.patches.append(np.array(resized, np.uint8).reshape(-1, height, width))
        windows.scores.append(np.zeros(len(resized), np.float32))
    return windows
