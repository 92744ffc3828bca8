"""Scenes made from crops, which have no surroundings for a window or a network to see."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from sparsecade_trainer.material.photos import Photo, Photos, count_objects

_ROOM = 0.5  # on each side of a crop, in its own sizes
_FADES = (0.02, 0.3)  # shares of its size over which a crop's border fades into the scene
_MAX_SIZE = 128  # a larger crop is shrunk
_NO_BOXES, _NO_CLASSES = np.empty((0, 4)), np.empty(0, np.int64)


def mostly_crops(photos: Sequence[Photo]) -> bool:
    """Whether more objects were given as crops than in photos."""
    return 2 * sum(photo.picture.is_crop and len(photo.objects) for photo in photos) > count_objects(photos)


def with_scenes(photos: Photos, seed: int) -> Photos:
    """Each crop is pasted among pieces of the backgrounds on its own side of the split.

    For training, as many pieces of background are pasted alike, so that the seam says nothing.
    """
    rng, entries, held_out = np.random.default_rng(seed), [], []
    plain = [[p for p in photos.side(held_out=held) if not len(p.boxes)] for held in (False, True)]
    for photo, held in zip(photos.entries, photos.held_out.tolist(), strict=True):
        made = [photo]
        if photo.picture.is_crop and (backgrounds := plain[held] or plain[not held]):
            crop = photos.image(photo)
            if (zoom := _MAX_SIZE / np.sqrt(crop.shape[0] * crop.shape[1])) < 1:
                size = np.maximum(np.round(np.array(crop.shape[1::-1]) * zoom), 2).astype(int).tolist()
                crop = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
            made = [_pasted(photos, photo, crop, backgrounds, rng)]
            if not held:
                decoy = _pasted(photos, photo, _piece(photos, backgrounds, crop.shape, rng), backgrounds, rng)
                made.append(decoy._replace(boxes=_NO_BOXES, classes=_NO_CLASSES))
        entries += made
        held_out += [held] * len(made)
    return replace(photos, entries=entries, held_out=np.array(held_out))


def _piece(photos: Photos, backgrounds: list[Photo], shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A random part of a random background, in this shape."""
    image = photos.image(backgrounds[rng.integers(len(backgrounds))])
    most = min(image.shape[0] / shape[0], image.shape[1] / shape[1])
    height, width = (max(int(side * min(most, 2 ** rng.uniform(0, 1.5))), 1) for side in shape[:2])
    y, x = rng.integers(image.shape[0] - height + 1), rng.integers(image.shape[1] - width + 1)
    piece = cv2.resize(image[y : y + height, x : x + width], shape[1::-1], interpolation=cv2.INTER_AREA)
    if piece.ndim != len(shape):
        piece = cv2.cvtColor(piece, cv2.COLOR_BGR2GRAY if piece.ndim == 3 else cv2.COLOR_GRAY2BGR)
    return piece


def _pasted(
    photos: Photos, photo: Photo, crop: np.ndarray, backgrounds: list[Photo], rng: np.random.Generator
) -> Photo:
    height, width = crop.shape[:2]
    rows = [np.hstack([_piece(photos, backgrounds, crop.shape, rng) for _ in range(2)]) for _ in range(2)]
    top, left = int(height * _ROOM), int(width * _ROOM)
    border, fade = (cv2.BORDER_REFLECT, cv2.BORDER_REPLICATE)[rng.integers(2)], rng.uniform(*_FADES)
    reflected = cv2.copyMakeBorder(crop, top, height - top, left, width - left, border)
    down, across = (
        np.clip(1 - (np.abs(np.arange(2 * side) + 0.5 - start - side / 2) - side / 2) / (fade * side), 0, 1)
        for start, side in ((top, height), (left, width))
    )
    share = np.outer(down, across).astype(np.float32)
    scene = cv2.blendLinear(reflected, np.vstack(rows), share, 1 - share)
    zoom = width / photo.shape[1]
    boxes = photo.boxes * zoom + (left, top, 0, 0)
    return photo._replace(offset=photos.spool.write(scene), shape=scene.shape, zoom=photo.zoom * zoom, boxes=boxes)
