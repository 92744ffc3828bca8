"""Grouping near-duplicates, such as copies and neighbouring video frames, without comparing all pairs."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

ALIKE = 0.92  # correlation between two signatures: a shift by 4% of the width stays above it
ALIKE_IN_A_ROW = 0.85  # enough for pictures that follow each other in name order
_SIDE = 8
_SORTINGS, _BITS, _REACH = 12, 24, 4

_DOWN, _ACROSS = np.indices((_SIDE, _SIDE)).reshape(2, -1)
_EMPHASIS = np.hypot(_DOWN, _ACROSS).astype(np.float32)  # on detail: all crops of one class share their outline
_MIRROR = (1 - 2 * (_ACROSS % 2)).astype(np.float32)


def signature(grey: np.ndarray) -> np.ndarray:
    """The picture's lowest frequencies, which survive resizing, compression and a change of exposure."""
    small = cv2.resize(grey, (2 * _SIDE, 2 * _SIDE), interpolation=cv2.INTER_AREA)
    return cv2.dct(small.astype(np.float32))[:_SIDE, :_SIDE].ravel()


def group_duplicates(signatures: np.ndarray, families: Sequence[str]) -> np.ndarray:
    """A group number for each picture. Pictures of one family, and mirror images, share a group too.

    Signatures are sorted by the sides of random planes that they lie on, which brings like ones together, and each
    is compared with the next few. Several sortings make a miss unlikely.
    """
    count = len(signatures)
    unit = signatures * _EMPHASIS
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1e-3)
    pairs = [_alike(unit, np.arange(count), 1, ALIKE_IN_A_ROW)]

    both = np.concatenate([unit, unit * _MIRROR])
    rng = np.random.default_rng(0)
    for _ in range(_SORTINGS):
        sides = both @ rng.standard_normal((_SIDE * _SIDE, _BITS), np.float32)
        order = np.argsort((sides > sides.mean(axis=0)) @ (1 << np.arange(_BITS, dtype=np.int32)), kind="stable")
        ordered = both[order]
        pairs += [_alike(ordered, order % count, gap, ALIKE) for gap in range(1, _REACH + 1)]

    first: dict[str, int] = {}
    pairs.append(np.array([(first.setdefault(family, index), index) for index, family in enumerate(families)]).T)
    a, b = np.concatenate(pairs, axis=1)
    return connected_components(coo_array((np.ones(len(a), bool), (a, b)), shape=(count, count)), directed=False)[1]


def _alike(unit: np.ndarray, pictures: np.ndarray, gap: int, least: float) -> np.ndarray:
    """The (2, k) pairs of pictures that stand `gap` apart and are alike."""
    found = np.flatnonzero(np.einsum("ij,ij->i", unit[:-gap], unit[gap:]) >= least)
    return np.stack([pictures[found], pictures[found + gap]])
