"""Rectangle features, and the integral-image taps that compute them at a scale.

An array of features has one row each: kind (an index into KINDS), x, y, cell width, cell height, in window pixels.
"""

from typing import Literal, NamedTuple, get_args

import numpy as np

Kind = Literal["2h", "2v", "3h", "3v", "4"]
KINDS: tuple[Kind, ...] = get_args(Kind)
CELLS = np.array([(2, 1), (1, 2), (3, 1), (1, 3), (2, 2)])  # cells across and down, for each kind
MAX_TAPS = 9

# The weights on the cell edges of one axis, for cells weighted (1), (1, -1) and (1, -2, 1).
_EDGES = {1: (-1, 1), 2: (-1, 2, -1), 3: (-1, 3, -3, 1)}


def _pattern(across: int, down: int) -> list[tuple[int, int, int]]:
    """Column, row and weight of each tap. The longer axis runs fastest, so 2h and 2v, 3h and 3v share weights."""
    found = [(i, j, a * b) for j, b in enumerate(_EDGES[down]) for i, a in enumerate(_EDGES[across])]
    if down > across:
        found.sort()
    return found + [(0, 0, 0)] * (MAX_TAPS - len(found))


_PATTERNS = np.array([_pattern(across, down) for across, down in CELLS])


class Taps(NamedTuple):
    """Feature i is `sum(weight[i] * integral[y[i], x[i]]) / area[i]`: a difference between the means of its cells."""

    x: np.ndarray  # (features, MAX_TAPS), from the window's corner
    y: np.ndarray
    weight: np.ndarray  # 0 where a kind has fewer taps
    area: np.ndarray  # (features,), of one cell


def scaled_window(window: tuple[int, int], ratio: float) -> tuple[int, int]:
    """The window's width and height at `ratio` times its own size."""
    return int(window[0] * ratio + 0.5), int(window[1] * ratio + 0.5)


def taps(features: np.ndarray, window: tuple[int, int], ratio: float = 1.0, *, mirrored: bool = False) -> Taps:
    """Rescale features by `ratio`: round the cell size, keep the cells equal and the centre in place.

    Every tap lies inside the scaled window. Mirrored taps give the values that the mirrored image would.
    """
    size = np.array(scaled_window(window, ratio))
    kind, corner, cell = features[:, 0], features[:, 1:3], features[:, 3:5]
    count = CELLS[kind]
    scaled = np.minimum(np.floor(cell * ratio + 0.5), size // count).astype(np.int64)
    start = np.floor((corner + cell * count / 2) * ratio - scaled * count / 2 + 0.5).astype(np.int64)
    start = np.clip(start, 0, size - scaled * count)
    pattern = _PATTERNS[kind]
    x, y = (start[:, axis, None] + pattern[:, :, axis] * scaled[:, axis, None] for axis in (0, 1))
    if mirrored:
        return Taps(size[0] - x, y, -pattern[:, :, 2], scaled.prod(axis=1))
    return Taps(x, y, pattern[:, :, 2], scaled.prod(axis=1))
