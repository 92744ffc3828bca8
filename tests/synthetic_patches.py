"""Small patches for the selection tests, and rectangle features computed the slow, plain way."""

import numpy as np

CELL_WEIGHTS = [[[1, -1]], [[1], [-1]], [[1, -2, 1]], [[1], [-2], [1]], [[1, -1], [-1, 1]]]


def backgrounds(count, seed, side=10):
    """Coarse and fine noise."""
    rng = np.random.default_rng(seed)
    coarse = rng.normal(0, 15, (count, side // 2, side // 2)).repeat(2, axis=1).repeat(2, axis=2)
    return (128 + coarse + rng.normal(0, 10, (count, side, side))).clip(50, 255).astype(np.uint8)


def objects(count, seed, side=10):
    """Noise with the same faint pattern all over, so that no few features capture it."""
    return backgrounds(count, seed, side) - np.random.default_rng(99).integers(0, 20, (side, side), np.uint8)


def labelled(count, seed=0):
    """`count` objects, then as many backgrounds, and their targets."""
    return np.concatenate([objects(count, seed), backgrounds(count, seed + 1)]), np.repeat([1.0, -1.0], count)


def plain_values(patches, features):
    """(features, patches), from the pixels."""
    normalised = patches / np.maximum(patches.std(axis=(1, 2)), 4)[:, None, None]
    rows = []
    for kind, x, y, width, height in features:
        mask = np.kron(CELL_WEIGHTS[kind], np.ones((height, width))) / (width * height)
        rows.append((normalised[:, y : y + mask.shape[0], x : x + mask.shape[1]] * mask).sum(axis=(1, 2)))
    return np.array(rows)


def plain_matrix(values):
    """The paper's A, before it is divided by its norm."""
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], axis=1)
    return (values.T - median) / (upper - lower)
