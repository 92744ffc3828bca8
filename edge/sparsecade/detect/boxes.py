"""Overlap between boxes, each a row of x, y, width and height."""

import numpy as np


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each of n boxes shares with each of m, (n, m)."""
    a, b = first[:, None], second[None]
    sides = np.minimum(a[..., :2] + a[..., 2:4], b[..., :2] + b[..., 2:4]) - np.maximum(a[..., :2], b[..., :2])
    return np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, (n, m)."""
    shared = intersection(first, second)
    union = (first[:, 2] * first[:, 3])[:, None] + second[:, 2] * second[:, 3] - shared
    return shared / np.maximum(union, 1e-12)
