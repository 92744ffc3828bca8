"""What an object looks like: histograms of brightness and of two colour differences, in stripes from top to bottom."""

import numpy as np

from sparsecade.detect.detections import FACE, Detections
from sparsecade.jit import inline, kernel

STRIPES, BINS = 5, 8
_ROWS, _COLUMNS = 5, 8  # samples in a stripe
_WIDTH = 0.6  # the share of the box that is sampled, since its sides show the background
_FACE_TOP, _FACE_HEIGHT = -0.15, 2.5  # in face heights: hair and clothes tell people apart better than a face's shades
_COLOUR_STEP = 0.07  # between bins, as a share of the brightness
_DARK = 40  # grey levels added to that brightness, so that noise gives black no colour
_BRIGHTNESS_BIN = np.sqrt(np.arange(256)) * (BINS + 1) / 16 - 1.5  # finer in the dark
_WEIGHTS = (0.33, 0.17, 0.07)  # brightness alone; brightness and each colour, for distances of like size


def describe(frame: np.ndarray, found: Detections) -> np.ndarray:
    """A vector for each object. The distance between two is a weighted Hellinger distance between their histograms."""
    rows = frame.reshape(len(frame), -1)
    rows.flags.writeable = False  # or numba would compile once for each kind of array
    looks = np.zeros((len(found), 3 * STRIPES * BINS), np.float32)
    _histograms(rows, 1 if frame.ndim == 2 else 3, np.ascontiguousarray(found.boxes), found.labels == FACE, looks)
    return looks


@inline
def _count(look: np.ndarray, histogram: int, position: float) -> None:
    """Share one sample between the two nearest bins."""
    position = min(max(position, 0.0), BINS - 1.001)
    low = int(position)
    look[np.uint64(histogram * BINS + low)] += 1 - (position - low)
    look[np.uint64(histogram * BINS + low + 1)] += position - low


@inline
def _count_pixel(look: np.ndarray, stripe: int, row: np.ndarray, x: int, channels: int) -> None:
    grey = float(row[np.uint64(x * channels)])
    if channels == 3:
        blue, red = grey, float(row[np.uint64(3 * x + 2)])
        grey = 0.114 * blue + 0.587 * row[np.uint64(3 * x + 1)] + 0.299 * red
        unit = 1 / (_COLOUR_STEP * (grey + _DARK))
        _count(look, STRIPES + stripe, (red - grey) * unit + (BINS - 1) / 2)
        _count(look, 2 * STRIPES + stripe, (blue - grey) * unit + (BINS - 1) / 2)
    _count(look, stripe, _BRIGHTNESS_BIN[np.uint64(grey)])


@kernel
def _histograms(rows: np.ndarray, channels: int, boxes: np.ndarray, faces: np.ndarray, looks: np.ndarray) -> None:
    last_column, last_row = rows.shape[1] // channels - 1, len(rows) - 1
    for index in range(len(boxes)):
        look, width, height = looks[index], boxes[index, 2], boxes[index, 3]
        left, across = boxes[index, 0] + width * (1 - _WIDTH) / 2, width * _WIDTH / _COLUMNS
        top = boxes[index, 1] + height * (_FACE_TOP if faces[index] else 0.0)
        down = height * (_FACE_HEIGHT if faces[index] else 1.0) / (STRIPES * _ROWS)
        for v in range(STRIPES * _ROWS):
            row = rows[min(max(int(top + down * (v + 0.5)), 0), last_row)]
            for u in range(_COLUMNS):
                _count_pixel(look, v // _ROWS, row, min(max(int(left + across * (u + 0.5)), 0), last_column), channels)
        for each in range(channels * STRIPES * BINS):
            weight = _WEIGHTS[0 if channels == 1 else 1 if each < STRIPES * BINS else 2]
            look[each] = np.sqrt(look[each] * np.float32(weight / (2 * STRIPES * _ROWS * _COLUMNS)))
