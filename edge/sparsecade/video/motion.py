"""Where the picture has changed, judged from a sparse sample of its pixels.

Each sample has a background value: a running mean while it is still, and its latest value once it changes. So a
passing object leaves no trail to scan. A square of samples moves when several of them change.
"""

import numpy as np

from sparsecade.detect.detections import Box
from sparsecade.jit import inline, kernel

Region = list[int]  # x, y, width and height, in which the windows' centres lie; their smallest and largest width

SQUARE = 3  # samples across and down
MIN_CHANGES = 2  # in a square that moves
MIN_STEP = 12  # grey levels by which a sample must change
NOISE_FACTOR = 6  # times the median difference: four deviations of Gaussian noise
MAX_NOISE = 8  # grey levels of median difference that are put down to noise
GLOBAL_SHARE = 0.6  # of the watched squares: more is a change of light, or a shaken camera
SIZE_FACTOR = 2  # a patch of motion may be part of an object up to this many times its size
_FINE = 16  # background values and noise are in this fraction of a grey level


def sample_step(side: int) -> int:
    """The pixels between samples at which an object whose shorter side is `side` pixels cannot move unnoticed."""
    return min(max(side // SQUARE, 4), 16)


class Motion:
    """The background of frames of one size. `watched` has a 0 or 1 for each square of `SQUARE * step` pixels."""

    def __init__(self, watched: np.ndarray, step: int) -> None:
        rows, columns = watched.shape
        self._watched, self._step = watched, step
        self._background = np.zeros((rows * SQUARE, columns * SQUARE), np.int32)
        self._noise = float(_FINE)
        self._moved = np.zeros((rows, columns), np.int32)
        self._regions = np.zeros((rows * columns, 6), np.int64)
        self._most = GLOBAL_SHARE * int(watched.sum())
        self._pending = False

    def update(self, image: np.ndarray) -> bool:
        """Note what has moved. If most of the picture has, return True and take it as the new background."""
        rows = image.reshape(len(image), -1)
        rows.flags.writeable = False  # or numba would compile once for each kind of array
        arguments = rows, 1 if image.ndim == 2 else 3, self._step, self._background, self._watched, self._moved
        moving, louder = _compare(*arguments, max(MIN_STEP * _FINE, int(NOISE_FACTOR * self._noise)), int(self._noise))
        # The noise settles where half of the differences are above it.
        self._noise = min(max(self._noise * (0.75 + louder / 2), _FINE), MAX_NOISE * _FINE)
        if moving > self._most:
            _compare(*arguments, -1, 0)
            self._moved.fill(0)
            return True
        self._pending |= moving > 0
        return False

    def is_still(self, box: Box) -> bool:
        """Whether nothing has moved under the box since the regions were last taken."""
        if not self._pending:
            return True
        (x, y, width, height), side = box, SQUARE * self._step
        return not self._moved[y // side : (y + height) // side + 1, x // side : (x + width) // side + 1].any()

    def take_regions(self) -> list[Region]:
        """A rectangle around each patch that has moved since the last call."""
        if not self._pending:
            return []
        self._pending = False
        return self._regions[: _merge(self._moved, SQUARE * self._step, self._regions)].tolist()


@inline
def _sample(row: np.ndarray, x: int, channels: int, last: int) -> int:
    """The mean of two neighbouring pixels, of their green if they have colour."""
    left, right = min(x, last) * channels + channels // 2, min(x + 1, last) * channels + channels // 2
    return (np.int64(row[np.uint64(left)]) + row[np.uint64(right)]) * (_FINE // 2)


@kernel
def _compare(
    rows: np.ndarray,
    channels: int,
    step: int,
    background: np.ndarray,
    watched: np.ndarray,
    moved: np.ndarray,
    limit: int,
    noise: int,
) -> tuple[int, float]:
    """Update the background and mark the squares that move. Return their count, and the share of loud samples."""
    last, louder, moving = rows.shape[1] // channels - 1, 0, 0
    for top in range(len(moved)):
        for left in range(moved.shape[1]):
            changes = 0
            for down in range(SQUARE):
                y = top * SQUARE + down
                row, known = rows[np.uint64(min(y * step + step // 2, len(rows) - 1))], background[y]
                for across in range(SQUARE):
                    x = left * SQUARE + across
                    difference = _sample(row, x * step + step // 2, channels, last) - known[np.uint64(x)]
                    changed = abs(difference) > limit
                    known[np.uint64(x)] += difference if changed else (difference + 4) >> 3
                    changes += changed
                    louder += abs(difference) > noise
            moves = (changes >= MIN_CHANGES) & (watched[top, left] != 0)
            moved[top, left] |= moves
            moving += moves
    return moving, louder / background.size


@kernel
def _merge(moved: np.ndarray, side: int, regions: np.ndarray) -> int:
    """Clear the marks, write a region around each group of squares that touch, and return their count."""
    rows, columns = moved.shape
    stack, count = np.empty((moved.size, 2), np.int64), 0
    for row in range(rows):
        for column in range(columns):
            if not moved[row, column]:
                continue
            left, top, right, bottom = column, row, column, row
            stack[0, 0], stack[0, 1], moved[row, column], depth = column, row, 0, 1
            while depth:
                depth -= 1
                x, y = stack[depth, 0], stack[depth, 1]
                left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
                for v in range(max(y - 1, 0), min(y + 2, rows)):
                    for u in range(max(x - 1, 0), min(x + 2, columns)):
                        if moved[v, u]:
                            stack[depth, 0], stack[depth, 1], moved[v, u], depth = u, v, 0, depth + 1
            width, height = (right - left + 1) * side, (bottom - top + 1) * side
            region = regions[count]
            region[0], region[1], region[2], region[3] = left * side, top * side, width, height
            region[4], region[5] = 0, SIZE_FACTOR * max(width, height)
            count += 1
    return count
