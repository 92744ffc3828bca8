"""The dictionary: five kinds of rectangle feature at every place and size in the window (section III-B)."""

import numpy as np

from sparsecade.model.features import CELLS


def _spans(side: int, cells: int) -> np.ndarray:
    """Every (start, cell length) at which `cells` equal cells fit along one side."""
    spans = [(start, cell) for cell in range(1, side // cells + 1) for start in range(side - cells * cell + 1)]
    return np.array(spans, dtype=np.int64).reshape(-1, 2)


def dictionary(window: tuple[int, int], most: int | None = None, rng: np.random.Generator | None = None) -> np.ndarray:
    """The features (p, 5) of a window (width, height), sorted by kind: all, or a uniform sample of `most`.

    Features are numbered and only the drawn numbers are decoded, so a large window costs no more than a small one.
    """
    axes = [(_spans(window[0], across), _spans(window[1], down)) for across, down in CELLS]
    firsts = np.cumsum([0] + [len(across) * len(down) for across, down in axes])
    if most is None or most >= firsts[-1]:
        numbers = np.arange(firsts[-1])
    else:
        numbers = np.sort((rng or np.random.default_rng(0)).choice(firsts[-1], most, replace=False, shuffle=False))
    features = np.empty((len(numbers), 5), np.int64)
    features[:, 0] = np.searchsorted(firsts, numbers, side="right") - 1
    for kind, (across, down) in enumerate(axes):
        rows = features[:, 0] == kind
        i, j = np.divmod(numbers[rows] - firsts[kind], len(down))
        features[rows, 1::2], features[rows, 2::2] = across[i], down[j]
    return features


def neighbours(features: np.ndarray, window: tuple[int, int]) -> np.ndarray:
    """The features, and those that differ from one by a pixel in one or two of place and cell size."""
    steps = np.array([(1, *step) for step in np.ndindex(3, 3, 3, 3)]) - 1
    near = (features[:, None] + steps[np.count_nonzero(steps, axis=1) <= 2]).reshape(-1, 5)
    fits = (near[:, 1:3] >= 0) & (near[:, 3:] >= 1) & (near[:, 1:3] + near[:, 3:] * CELLS[near[:, 0]] <= window)
    return np.unique(near[fits.all(axis=1)], axis=0)
