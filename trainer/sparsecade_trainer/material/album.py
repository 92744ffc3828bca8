"""As many photos as a fixed amount of memory holds, with their halvings, laid out for the kernels that cut crops."""

from collections.abc import Sequence

import cv2
import numpy as np

from sparsecade_trainer.material.photos import Photo, Photos

ALBUM_BYTES = 400_000_000
LEVELS = 9


def fitting(photos: Sequence[Photo], channels: int, rng: np.random.Generator) -> list[Photo]:
    """All the photos if an album holds them, else a random choice that it does hold."""
    sizes = np.array([photo.shape[0] * photo.shape[1] * channels * 4 / 3 for photo in photos])
    order = rng.permutation(len(photos))
    if labelled := [index for index in order[:1000] if len(photos[index].objects)][:1]:
        order = np.concatenate([labelled, order[order != labelled[0]]])  # never an album without an object
    count = max(int(np.searchsorted(np.cumsum(sizes[order]), ALBUM_BYTES)), 1)
    return [photos[index] for index in np.sort(order[:count])]


class Album:
    """`levels[photo, level]` is a start in `pixels`, a width and a height.

    `boxes` are rows of centre, size and class; those of a photo run from its entry in `starts` to the next.
    """

    def __init__(self, source: Photos, photos: Sequence[Photo], channels: int) -> None:
        self.photos, self.channels = photos, channels
        shapes = np.array([photo.shape[1::-1] for photo in photos])
        sides = np.maximum(shapes[:, None] >> np.arange(LEVELS)[:, None], 1)
        sizes = sides.prod(axis=2) * channels
        self.levels = np.dstack([np.cumsum(sizes).reshape(sizes.shape) - sizes, sides])
        self.pixels = np.zeros(sizes.sum() + 8, np.uint8)
        for index, photo in enumerate(photos):
            self._add(index, source.image(photo))

        counts = [len(photo.boxes) for photo in photos]
        self.starts, self.owners = np.cumsum([0, *counts]), np.repeat(np.arange(len(photos)), counts)
        self.boxes = np.concatenate([np.column_stack([photo.boxes, photo.classes]) for photo in photos])
        self.boxes[:, :2] += self.boxes[:, 2:4] / 2
        self.objects = np.flatnonzero(self.boxes[:, 4] >= 0)  # the rows that are examples

    def image(self, index: int, level: int = 0) -> np.ndarray:
        """A view of a photo's pixels."""
        start, width, height = self.levels[index, level]
        flat = self.pixels[start : start + width * height * self.channels]
        return flat.reshape((height, width, 3) if self.channels == 3 else (height, width))

    def _add(self, index: int, image: np.ndarray) -> None:
        if (image.ndim == 3) != (self.channels == 3):
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY if image.ndim == 3 else cv2.COLOR_GRAY2BGR)
        self.image(index)[:] = image
        for level in range(1, LEVELS):
            height, width = (target := self.image(index, level)).shape[:2]
            image = target[:] = cv2.resize(
                image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
            )
