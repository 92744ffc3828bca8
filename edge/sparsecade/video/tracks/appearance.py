"""What an object looks like: histograms of brightness and of two colour differences, in stripes from top to bottom."""

import numpy as np

from sparsecade.detect.detections import FACE, Detections
from sparsecade.jit import inline, kernel

STRIPES, BINS = 5, 8
_ROWS, _COLUMNS = 5, 8  # samples in a stripe
_WIDTH = 0.6  # the share of the box that is sampled, since its sides show the background
_FACE_TOP, _FACE_HEIGHT = -0.15, 2.5  # in face heights: hair and clothes tell people apart better than a face's shades
_COLOUR_STEP = 0.07  # between bins, as a share of the brightness
_WEIGHTS = (0.33, 0.17, 0.07)  # brightness alone; brightness and each colour, for distances of like size
_DARK = 40  # grey levels added to that brightness, so that noise gives black no colour


def describe(frame: np.ndarray, found: Detections) -> np.ndarray:
    """A vector for each object. The distance between two is a weighted Hellinger distance between their histograms."""
    rows = frame.reshape(len(frame), -1)
    rows.flags.writeable = False  # or numba would compile once for each kind of array
    looks = np.zeros((len(found), 3 * STRIPES * BINS), np.float32)
    _histograms(rows, 1 if frame.ndim == 2 else 3, np.ascontiguousarray(found.boxes), found.labels == FACE, looks)
    return looks


@inline
def _count(looks: np.ndarray, index: int, histogram: int, position: float) -> None:
    """Share one sample between the two nearest bins."""
    position = min(max(position, 0.0), BINS - 1.001)
    low = int(position)
    looks[index, histogram * BINS + low] += 1 - (position - low)
    looks[index, histogram * BINS + low + 1] += position - low


@kernel
def _histograms(rows: np.ndarray, channels: int, boxes: np.ndarray, faces: np.ndarray, looks: np.ndarray) -> None:
    last = rows.shape[1] // channels - 1
    for index in range(len(boxes)):
        left, width = boxes[index, 0] + boxes[index, 2] * (1 - _WIDTH) / 2, boxes[index, 2] * _WIDTH
        top = boxes[index, 1] + boxes[index, 3] * (_FACE_TOP if faces[index] else 0.0)
        height = boxes[index, 3] * (_FACE_HEIGHT if faces[index] else 1.0)
        for down in range(STRIPES * _ROWS):
            y, first = (
                min(max(int(top + height * (down + 0.5) / (STRIPES * _ROWS)), 0), len(rows) - 1),
                down // _ROWS * 3,
            )
            for across in range(_COLUMNS):
                x = min(max(int(left + width * (across + 0.5) / _COLUMNS), 0), last) * channels
                blue, green, red = (
                    float(rows[y, x]),
                    float(rows[y, x + channels // 2]),
                    float(rows[y, x + channels - 1]),
                )
                grey = 0.114 * blue + 0.587 * green + 0.299 * red
                unit = 1 / (_COLOUR_STEP * (grey + _DARK))
                _count(looks, index, first, np.sqrt(grey) * (BINS + 1) / 16 - 1.5)
                _count(looks, index, first + 1, (red - grey) * unit + (BINS - 1) / 2)
                _count(looks, index, first + 2, (blue - grey) * unit + (BINS - 1) / 2)
        for each in range(looks.shape[1]):
            weight = _WEIGHTS[0 if channels == 1 else 2 if each // BINS % 3 else 1]
            looks[index, each] = np.sqrt(looks[index, each] * weight / (2 * STRIPES * _ROWS * _COLUMNS))
