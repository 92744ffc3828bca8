"""The training faces as chips, with their landmarks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sparsecade.errors import InputError
from sparsecade.eyes.chip import cut_chip
from sparsecade.io.images import find_images, read_image
from sparsecade_trainer.datasets import Label, read_dataset

# In the data folder.
CALTECH, FAIRFACE, TURNED = "faces/caltech-train", "faces/fairface-train", "faces/fairface-turned"


def has_landmarks(label: Label, smallest: int) -> bool:
    """Whether the label is a face of `smallest` pixels or more with both eyes, the nose and the mouth."""
    points = np.array(label.points or ())
    return not label.ignore and label.box[2] >= smallest and len(points) == 4 and bool(np.isfinite(points).all())


def read_chips(paths: Sequence[Path], smallest: int) -> tuple[np.ndarray, np.ndarray]:
    """Chips (n, SIDE, SIDE) and their landmarks (n, 4), complex, of the faces that are `smallest` pixels or more."""
    chips, points = [], []
    for picture in read_dataset(paths).pictures:
        if labels := [label for label in picture.labels if has_landmarks(label, smallest)]:
            grey = read_image(picture.path, colour=False)
            for label in labels:
                chip = cut_chip(grey, label.box)
                chips.append(chip.grey)
                points.append(chip.from_image(np.array(label.points, float) @ (1, 1j)))
    if not chips:
        raise InputError(f"{paths[0]}: no face of {smallest} px or more has the four key points: eyes, nose, mouth")
    return np.array(chips), np.array(points)


def read_clutter(folder: Path, count: int, rng: np.random.Generator) -> np.ndarray:
    """Chips of random boxes in pictures that show no face."""
    if not (paths := find_images(folder)):
        raise InputError(f"{folder}: no images")
    chips = []
    for index in rng.integers(len(paths), size=count):
        grey = read_image(paths[index], colour=False)
        side = rng.uniform(0.2, 0.6) * min(grey.shape)
        y, x = rng.uniform(0, np.subtract(grey.shape, side))
        chips.append(cut_chip(grey, (x, y, side, side)).grey)
    return np.array(chips)
