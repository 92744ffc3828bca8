"""Whether mirrored and turned objects may stand for their class, as the examples themselves show.

An object and its changed copy are compared with the class in other photos: with its nearest examples, and with its
mean. Where the class is symmetric, the copy is the nearer half of the time. An arrow's or a digit's hardly ever is.
"""

from dataclasses import replace

import numpy as np

from sparsecade_trainer.material.album import Album
from sparsecade_trainer.sampling.cuts import Augmentation, in_grey, plain_cuts, render, turned

MAX_EXAMPLES = 400  # of a class
MIN_EXAMPLES = 8
HARMFUL, HARMLESS = 0.12, 0.35  # shares of the copies that are nearer: no crop is changed, and the most are
MAX_SHARES = (0.5, 0.2, 0.2)  # of the crops, for each change: most stay upright, as most objects are
_SIDE, _CELL, _DIRECTIONS = 32, 8, 8
_TIE = 0.01
_CHANGES = {"mirrored": (0.0, True), "flipped": (np.pi, False), "quarter_turned": (np.pi / 2, False)}


def with_symmetries(augmentation: Augmentation, album: Album, rng: np.random.Generator) -> Augmentation:
    """The augmentation with each change as often as the least symmetric class allows."""
    nearer = np.array(list(nearer_shares(album, rng).values()))
    mirrored, flipped, sideways = (
        (((nearer - HARMFUL) / (HARMLESS - HARMFUL)).clip(0, 1) * MAX_SHARES).round(2).tolist()
    )
    spun = min(flipped, sideways) / 2
    return replace(augmentation, mirrored=mirrored, flipped=flipped, quarter_turned=sideways, spun=spun)


def nearer_shares(album: Album, rng: np.random.Generator) -> dict[str, float]:
    """For each change, the share of copies that are nearer than their objects, in the class where it is least."""
    shares: dict[str, list[float]] = {name: [] for name in _CHANGES}
    classes = album.boxes[album.objects, 4]
    for number in np.unique(classes):
        rows = rng.permutation(album.objects[classes == number])[:MAX_EXAMPLES]
        if len(rows) < MIN_EXAMPLES:
            continue
        owners = album.owners[rows] if len(np.unique(album.owners[rows])) >= MIN_EXAMPLES else rows
        cuts, apart = plain_cuts(album.owners[rows], album.boxes[rows]), owners[:, None] != owners
        examples = _described(album, cuts)
        own = _likeness(examples, examples, apart)
        for name, (angle, mirrored) in _CHANGES.items():
            copies = _described(album, turned(cuts, np.full(len(rows), angle), np.full(len(rows), mirrored)))
            nearer = _likeness(copies, examples, apart) > own - _TIE
            shares[name].append(float(min(nearer.mean(), _taken_for_examples(examples - copies, apart).mean())))
    return {name: min(found, default=0.0) for name, found in shares.items()}


def _taken_for_examples(differences: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Which copies lie on the examples' side of the line from the other photos' mean copy to their mean example."""
    directions = apart.astype(np.float32) @ differences
    return (differences * directions).sum(axis=1) < _TIE * np.linalg.norm(directions, axis=1)


def _likeness(queries: np.ndarray, examples: np.ndarray, apart: np.ndarray) -> np.ndarray:
    return np.sort(np.where(apart, queries @ examples.T, -1), axis=1)[:, -5:].mean(axis=1)


def _described(album: Album, cuts: np.ndarray) -> np.ndarray:
    """Histograms of gradient direction, as vectors of length 1."""
    down, across = np.gradient(in_grey(render(album, cuts, (_SIDE, _SIDE), 1.1)), axis=(1, 2))
    angles = np.arange(_DIRECTIONS, dtype=np.float32) * (2 * np.pi / _DIRECTIONS)
    along = np.maximum(across[..., None] * np.cos(angles) + down[..., None] * np.sin(angles), 0) ** 2
    cells = along.reshape(len(cuts), _SIDE // _CELL, _CELL, _SIDE // _CELL, _CELL, _DIRECTIONS).sum(axis=(2, 4))
    vectors = cells.reshape(len(cuts), -1) ** 0.25
    vectors -= vectors.mean(axis=1, keepdims=True)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
