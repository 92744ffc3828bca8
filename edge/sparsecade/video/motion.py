"""Where the picture has changed, judged from a sparse sample of its pixels.

Each sample has a background value: a running mean while it is still, and its latest value once it changes. So a
passing object leaves no trail to scan. A square of samples moves when several of them change.

Motion is slight while it changes few samples, and only where something has been moving already: someone sways, or a
flag flutters. That seldom brings a new object, so its search can wait.
"""

import numpy as np

from sparsecade.detect.detections import Box
from sparsecade.jit import inline, kernel
from sparsecade.jit.pixels import flat_pixels

Region = list[int]  # x, y, width and height, in which the windows' centres lie; their smallest and largest width

SQUARE = 3  # samples across and down
MIN_CHANGES = 2  # in a square that moves
SLIGHT_CHANGES = 8  # that a square with slight motion may gather until its region is taken
RESTLESS_SECONDS = 2.0  # for which motion in a square, or next to it, makes further motion there no news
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
    """The background of frames of one size. `watched` has a 0 or 1 for each square of `SQUARE * step` pixels.

    `pending` says that there are regions to take, and `urgent` that their motion is more than slight.
    """

    def __init__(self, watched: np.ndarray, step: int) -> None:
        rows, columns = watched.shape
        self.pending = self.urgent = False
        self._watched, self._step = watched, step
        self._background = np.zeros((rows * SQUARE, columns * SQUARE), np.int32)
        self._noise = float(_FINE)
        self._changes = np.zeros((rows, columns), np.int32)  # in the latest frame
        self._moved = np.zeros((rows, columns), np.int32)  # the changes since the regions were taken
        self._times = np.full((rows, columns), -np.inf)  # of the latest motion in each square, or next to it
        self._regions = np.zeros((rows * columns, 6), np.int64)
        self._most = GLOBAL_SHARE * int(watched.sum())
        self._moving = 0

    def update(self, image: np.ndarray, now: float) -> bool:
        """Note what has moved. If most of the picture has, return True and take it as the new background."""
        rows = flat_pixels(image, by_row=True)
        arguments = rows, 1 if image.ndim == 2 else 3, self._step, self._background, self._watched, self._changes
        limit = max(MIN_STEP * _FINE, int(NOISE_FACTOR * self._noise))
        self._moving, louder = _compare(*arguments, limit, int(self._noise))
        # The noise settles where half of the differences are above it.
        self._noise = min(max(self._noise * (0.75 + louder / 2), _FINE), MAX_NOISE * _FINE)
        if self._moving > self._most:
            _compare(*arguments, -1, 0)
            self._moved.fill(0)
            self.pending = self.urgent = False
            return True
        if self._moving:
            self.pending = True
            self.urgent |= _gather(self._changes, self._moved, self._times, now)
        return False

    def is_still(self, box: Box) -> bool:
        """Whether nothing moved under the box in the latest frame."""
        if not self._moving:
            return True
        (x, y, width, height), side = box, SQUARE * self._step
        squares = self._changes[y // side : (y + height) // side + 1, x // side : (x + width) // side + 1]
        return not np.count_nonzero(squares)

    def take_regions(self) -> list[Region]:
        """A rectangle around each patch that has moved since the last call."""
        if not self.pending:
            return []
        self.pending = self.urgent = False
        return self._regions[: _merge(self._moved, SQUARE * self._step, self._regions)].tolist()


@inline
def _sample_row(row: np.ndarray, channels: int, step: int, samples: np.ndarray) -> None:
    """Each sample is the mean of two neighbouring pixels, of their green if they have colour."""
    last, green = len(row) // channels - 1, row[channels // 2 :]
    inside = min((last - 1 - step // 2) // step + 1, len(samples))
    for x in range(inside):
        at = (x * step + step // 2) * channels
        samples[np.uint64(x)] = (np.int32(green[np.uint64(at)]) + green[np.uint64(at + channels)]) * (_FINE // 2)
    for x in range(max(inside, 0), len(samples)):
        samples[x] = np.int32(green[last * channels]) * _FINE


@inline
def _compare_row(samples: np.ndarray, known: np.ndarray, limit: np.int32, noise: np.int32, changed: np.ndarray) -> int:
    """Update a row of the background, add 1 to `changed` for each sample that did, and count the loud ones."""
    louder = np.int32(0)
    for x in range(len(samples)):
        difference = np.int32(samples[x] - known[x])
        size = np.int32(abs(difference))
        known[x] += difference if size > limit else np.int32(difference + 4) >> 3
        changed[x] += size > limit
        louder = np.int32(louder + (size > noise))
    return int(louder)


@kernel
def _compare(
    rows: np.ndarray,
    channels: int,
    step: int,
    background: np.ndarray,
    watched: np.ndarray,
    changes: np.ndarray,
    limit: int,
    noise: int,
) -> tuple[int, float]:
    """Update the background, and write the changes of the squares that move, 0 for all others.

    Return the count of those squares, and the share of loud samples.
    """
    samples, changed = np.empty(background.shape[1], np.int32), np.empty(background.shape[1], np.int32)
    louder = moving = 0
    for top in range(len(changes)):
        changed.fill(0)
        for y in range(top * SQUARE, (top + 1) * SQUARE):
            _sample_row(rows[min(y * step + step // 2, len(rows) - 1)], channels, step, samples)
            louder += _compare_row(samples, background[y], np.int32(limit), np.int32(noise), changed)
        for left in range(changes.shape[1]):
            count = 0
            for across in range(SQUARE):
                count += changed[np.uint64(left * SQUARE + across)]
            moves = (count >= MIN_CHANGES) & (watched[top, left] != 0)
            changes[top, left] = count * moves
            moving += moves
    return moving, louder / background.size


@kernel
def _gather(changes: np.ndarray, moved: np.ndarray, times: np.ndarray, now: float) -> bool:
    """Add a frame's changes to `moved`, note their time, and say whether any is more than slight."""
    rows, columns = changes.shape
    urgent = False
    for y in range(rows):
        for x in range(columns):
            if changes[y, x]:
                moved[y, x] += changes[y, x]
                urgent |= moved[y, x] > SLIGHT_CHANGES or now - times[y, x] > RESTLESS_SECONDS
    for y in range(rows):
        for x in range(columns):
            if changes[y, x]:
                for v in range(max(y - 1, 0), min(y + 2, rows)):
                    for u in range(max(x - 1, 0), min(x + 2, columns)):
                        times[v, u] = now
    return urgent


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
