"""The published recipe's windows: crops, spread over the sizes at which the scan rounds its features."""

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
MIN_OBJECTS = 1000  # fewer are made up to this with augmented copies
TRAINING_TO_VALIDATION = 10  # the ratio of the windows that are drawn for each
CROP_TOLERANCE = 1.25  # a background within this factor of the objects' crops, side for side, is a crop itself

# Augmentation. Linear layers accept every blend of their examples, so each kind lets backgrounds in too: keep it mild.
MAX_SHIFT, MAX_LOG_ZOOM = 0.25, 0.04  # in window pixels, and as a logarithm
TURN = 5.0  # degrees, the deviation
MAX_LOG_GAMMA = 1.0
MAX_SHARPENING, SHARPENING_RADIUS = 4.0, 1.5  # of an unsharp mask: resampled crops are softer than the scan's windows


def object_windows(
    material: Material, pose: Pose, rng: np.random.Generator, *, held_out: bool, augmented: bool
) -> Windows:
    """The objects on one side of the split, in the pose: as they are, or `augmented` as a scan meets them."""
    posed = (material.facing != 0) | (not pose.facing_left)
    side = posed & (material.held_out == held_out)
    chosen = rng.permutation(np.flatnonzero(side if side.any() else posed))[:MAX_SAMPLES]
    wanted = (MAX_SAMPLES if augmented else MIN_OBJECTS) // (TRAINING_TO_VALIDATION if held_out else 1)
    rows = np.resize(chosen, max(len(chosen), wanted))
    flipped = material.facing[rows] > 0 if pose.facing_left else (rng.random(len(rows)) < 0.5) & pose.mirror
    crops, plain = list(zip(material.crops[rows], flipped, strict=True)), 0 if augmented else len(chosen)
    patches = [_middle(crop, pose, flip) for crop, flip in crops[:plain]]
    patches += [_augmented(crop, pose, flip, rng) for crop, flip in crops[plain:]]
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
    return _at_every_step([_middle(crop, Pose(), flipped=False) for crop in crops], material.window)


def passing(windows: Windows, window: tuple[int, int], layers: Sequence[Layer]) -> Windows:
    """The windows that the scan lets through these layers."""
    scanner = Scanner(window, [View(layers=list(layers))])
    scores = [scanner.window_scores(patches, step) for step, patches in enumerate(windows.patches)]
    return windows.take(np.flatnonzero(np.concatenate(scores) > -np.inf))


def _augmented(crop: np.ndarray, pose: Pose, flipped: bool, rng: np.random.Generator) -> np.ndarray:
    """`_middle`, a little off in angle, size and place, and with another sharpness and gamma."""
    turn, zoom = rng.normal(0, TURN), np.exp(rng.uniform(-MAX_LOG_ZOOM, MAX_LOG_ZOOM))
    patch = _middle(crop / np.float32(255), pose, flipped, turn, zoom, rng.uniform(-MAX_SHIFT, MAX_SHIFT, 2))
    patch += rng.uniform(0, MAX_SHARPENING) * (patch - cv2.GaussianBlur(patch, (0, 0), SHARPENING_RADIUS))
    gamma = np.exp(rng.uniform(-MAX_LOG_GAMMA, MAX_LOG_GAMMA))
    return np.rint(255 * patch.clip(0, 1) ** gamma).astype(np.uint8)


def _middle(
    crop: np.ndarray, pose: Pose, flipped: bool, turn: float = 0, zoom: float = 1, shift: np.ndarray | float = 0
) -> np.ndarray:
    """The object in one of the material's crops, at twice the window's size."""
    outer = np.array(crop.shape[::-1])
    inner = outer * 2 // 3
    to_crop = cv2.getRotationMatrix2D((0, 0), pose.tilt + turn, zoom * (1 + 2 * pose.margin))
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
