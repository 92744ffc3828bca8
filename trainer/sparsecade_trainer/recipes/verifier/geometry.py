"""What the labels say of the objects' shapes and sizes: a window for each shape, and the range to scan."""

from collections.abc import Sequence

import numpy as np

from sparsecade.detect.proposals import SURROUND
from sparsecade.model.schema import MAX_SIDE, Sizes
from sparsecade_trainer.material.photos import IGNORE, Photo
from sparsecade_trainer.material.scenes import mostly_crops

WINDOW_SIDES = (16, 20)  # the range for the root of a window's area
SHORTEST_SIDE = 10
MAX_SHAPES = 3
MAX_STRETCH = 2.3  # between a box's shape and its window's; they then overlap by half
COVERED_SHARE = 0.9  # of each class's boxes, that must have a window within that stretch
SMALLER, LARGER = 0.8, 1.6  # how far the range to scan reaches past the labels


def log_aspects(sizes: np.ndarray) -> np.ndarray:
    """The logarithm of width over height, for rows of the two."""
    return np.log(sizes[..., 0] / sizes[..., 1])


def derive_windows(photos: Sequence[Photo], tilt: float, sideways: bool) -> list[tuple[int, int]]:
    """The fewest windows that suit the boxes of every class, the one for most boxes first."""
    sizes = np.concatenate([photo.objects[:, 2:] for photo in photos])
    classes = np.concatenate([photo.classes[photo.classes != IGNORE] for photo in photos])
    sizes = np.hypot(sizes * np.cos(np.radians(tilt)), sizes[:, ::-1] * np.sin(np.radians(tilt)))
    if sideways:
        sizes, classes = np.concatenate([sizes, sizes[:, ::-1]]), np.tile(classes, 2)
    aspects = log_aspects(sizes)
    for count in range(1, MAX_SHAPES + 1):
        centres = np.linspace(np.quantile(aspects, 0.02), np.quantile(aspects, 0.98), 2 * count + 1)[1::2]
        for _ in range(10):
            nearest = np.abs(aspects[:, None] - centres).argmin(axis=1)
            centres = np.array([np.median(aspects[nearest == n]) for n in np.unique(nearest)])
        distances = np.abs(aspects[:, None] - centres)
        missed = np.bincount(classes, distances.min(axis=1) > np.log(MAX_STRETCH))
        if (missed <= np.maximum((1 - COVERED_SHARE) * np.bincount(classes), 2)).all():
            break
    side = np.clip(np.quantile(np.sqrt(sizes.prod(axis=1)), 0.02) * SURROUND, *WINDOW_SIDES)
    order = np.argsort(-np.bincount(distances.argmin(axis=1), minlength=len(centres)), kind="stable")
    return list(dict.fromkeys(_window(side, centre) for centre in centres[order]))


def _window(side: float, log_aspect: float) -> tuple[int, int]:
    root = np.exp(log_aspect / 2)
    side = max(side, SHORTEST_SIDE * max(root, 1 / root))
    return min(round(side * root), MAX_SIDE), min(round(side / root), MAX_SIDE)


def derive_sizes(photos: Sequence[Photo]) -> Sizes | None:
    """The range that holds each class but for its odd smallest. None if most objects are crops, which do not say."""
    scenes = [photo for photo in photos if len(photo.objects) and not photo.picture.is_crop]
    if mostly_crops(photos):
        return None
    classes = np.concatenate([photo.classes[photo.classes != IGNORE] for photo in scenes])
    stored = [np.sqrt(photo.objects[:, 2:].prod(axis=1)) for photo in scenes]
    pixels = np.concatenate([sizes / photo.zoom for sizes, photo in zip(stored, scenes, strict=True)])
    shares = np.concatenate([sizes / np.sqrt(p.shape[0] * p.shape[1]) for sizes, p in zip(stored, scenes, strict=True)])

    def span(values: np.ndarray) -> tuple[float, float]:
        low = min(np.quantile(values[classes == number], 0.02) for number in np.unique(classes))
        return float(f"{low * SMALLER:.3g}"), float(f"{values.max() * LARGER:.3g}")

    return Sizes(pixels=span(pixels), shares=span(shares))


def from_width(sizes: Sizes | None, width: int, photos: Sequence[Photo]) -> Sizes:
    """The range that starts, in an image of any size, at an object of the usual shape and this width."""
    aspect = np.median(log_aspects(np.concatenate([photo.objects[:, 2:] for photo in photos])))
    least = round(width / float(np.exp(aspect / 2)), 1)
    pixels, shares = (sizes.pixels[1], sizes.shares[1]) if sizes else (least, LARGER)
    return Sizes(pixels=(least, max(least, pixels)), shares=(1.0, max(shares, 1.0)))


def joined_sizes(first: Sizes | None, second: Sizes | None) -> Sizes | None:
    """The range that holds both."""
    if first is None or second is None:
        return None
    pixels, shares = (*first.pixels, *second.pixels), (*first.shares, *second.shares)
    return Sizes(pixels=(min(pixels), max(pixels)), shares=(min(shares), max(shares)))
