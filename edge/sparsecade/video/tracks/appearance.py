"""What an object looks like: histograms of brightness and of two colour differences, in stripes from top to bottom.

A look has two halves. The absolute one tells objects apart best, but changes with the light. The relative one divides
each channel by its mean over the object, and so holds when that walks from daylight into a dim hall.
"""

import numpy as np

from sparsecade.detect.detections import FACE, Detections
from sparsecade.jit import inline, kernel
from sparsecade.jit.pixels import flat_pixels

STRIPES, BINS = 5, 8
_ROWS, _COLUMNS = 5, 8  # samples in a stripe
_SAMPLES = STRIPES * _ROWS * _COLUMNS
_WIDTH = 0.6  # the share of the box that is sampled, since its sides show the background
_FACE_TOP, _FACE_HEIGHT = -0.15, 2.5  # in face heights: hair and clothes tell people apart better than a face's shades
_COLOUR_STEP = 0.07  # between bins, as a share of the brightness
_DARK = 40  # grey levels added to that brightness, so that noise gives black no colour
_BRIGHTNESS_BIN = np.sqrt(np.arange(256)) * (BINS + 1) / 16 - 1.5  # finer in the dark
_LOGARITHM = np.log(np.arange(256) + 12)
_LOG_STEP, _LOG_COLOUR_STEP = 0.3, 0.1  # between the relative half's bins
_MIDDLE = (BINS - 1) / 2
# For each half: brightness alone; brightness and each colour. They give distances of like size.
_WEIGHTS = np.array([(0.33, 0.17, 0.07), (0.4, 0.2, 0.1)])


def describe(frame: np.ndarray, found: Detections) -> np.ndarray:
    """The look of each object, (n, 2, bins)."""
    rows = flat_pixels(frame, by_row=True)
    looks = np.zeros((len(found), 2, 3 * STRIPES * BINS), np.float32)
    _histograms(rows, 1 if frame.ndim == 2 else 3, np.ascontiguousarray(found.boxes), found.labels == FACE, looks)
    return looks


@kernel
def look_distance(one: np.ndarray, other: np.ndarray, relative: float) -> float:
    """A weighted, squared Hellinger distance, in which the relative half has this share."""
    total = 0.0
    for half, share in enumerate((1 - relative, relative)):
        for each in range(one.shape[1]):
            total += share * (one[half, each] - other[half, each]) ** 2
    return total


@inline
def _count(histograms: np.ndarray, histogram: int, position: float) -> None:
    """Share one sample between the two nearest bins."""
    position = min(max(position, 0.0), BINS - 1.001)
    low = int(position)
    histograms[np.uint64(histogram * BINS + low)] += 1 - (position - low)
    histograms[np.uint64(histogram * BINS + low + 1)] += position - low


@inline
def _sample(rows: np.ndarray, channels: int, box: np.ndarray, is_face: bool, pixels: np.ndarray) -> None:
    """Fill `pixels` with rows of grey, red and blue."""
    last_column, last_row = rows.shape[1] // channels - 1, len(rows) - 1
    left, across = box[0] + box[2] * (1 - _WIDTH) / 2, box[2] * _WIDTH / _COLUMNS
    top = box[1] + box[3] * (_FACE_TOP if is_face else 0.0)
    down = box[3] * (_FACE_HEIGHT if is_face else 1.0) / (STRIPES * _ROWS)
    for v in range(STRIPES * _ROWS):
        row = rows[min(max(int(top + down * (v + 0.5)), 0), last_row)]
        for u in range(_COLUMNS):
            at, pixel = min(max(int(left + across * (u + 0.5)), 0), last_column) * channels, pixels[v * _COLUMNS + u]
            blue, green, red = row[at], row[at + channels // 2], row[at + channels - 1]
            pixel[0], pixel[1], pixel[2] = (29 * blue + 150 * green + 77 * red) >> 8, red, blue


@inline
def _mean_logarithm(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += float(_LOGARITHM[value])
    return total / len(values)


@inline
def _count_pixels(pixels: np.ndarray, channels: int, absolute: np.ndarray, relative: np.ndarray) -> None:
    light = _mean_logarithm(pixels[:, 0])
    for index in range(_SAMPLES):
        grey, stripe = pixels[index, 0], index // (_ROWS * _COLUMNS)
        _count(absolute, stripe, _BRIGHTNESS_BIN[grey])
        _count(relative, stripe, (_LOGARITHM[grey] - light) * (1 / _LOG_STEP) + _MIDDLE)
    for channel in range(1, channels):
        cast = _mean_logarithm(pixels[:, channel]) - light
        for index in range(_SAMPLES):
            grey, colour = pixels[index, 0], pixels[index, channel]
            histogram = channel * STRIPES + index // (_ROWS * _COLUMNS)
            _count(absolute, histogram, (float(colour) - grey) / (_COLOUR_STEP * (grey + _DARK)) + _MIDDLE)
            tint = _LOGARITHM[colour] - _LOGARITHM[grey] - cast
            _count(relative, histogram, tint * (1 / _LOG_COLOUR_STEP) + _MIDDLE)


@kernel
def _histograms(rows: np.ndarray, channels: int, boxes: np.ndarray, faces: np.ndarray, looks: np.ndarray) -> None:
    pixels = np.empty((_SAMPLES, 3), np.uint8)
    for index in range(len(boxes)):
        look = looks[index]
        _sample(rows, channels, boxes[index], faces[index], pixels)
        _count_pixels(pixels, channels, look[0], look[1])
        for half in range(2):
            for each in range(channels * STRIPES * BINS):
                weight = _WEIGHTS[half, 0 if channels == 1 else 1 if each < STRIPES * BINS else 2]
                look[half, each] = np.sqrt(look[half, each] * np.float32(weight / (2 * _SAMPLES)))
