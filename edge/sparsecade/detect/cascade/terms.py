"""A layer at one scale, as the numbers that every runtime computes with."""

from typing import NamedTuple

import numpy as np

from sparsecade.model.features import Taps, taps
from sparsecade.model.schema import BINS, Layer, TableLayer

LINEAR_UNIT = 2.0**-12  # a linear layer's terms are whole multiples of this
LINEAR_BOUND = 2.0**19


class Terms(NamedTuple):
    """Feature i has the level `trunc(clamp(sum * inverse * gain[i] + offset[i], low, high))`, in 32-bit floats.

    `sum` is its weighted taps, and `inverse` the window's normalising factor. A table layer adds up the weights at
    those levels and a linear layer the levels themselves; `scale` times that total goes into the score.
    """

    taps: Taps
    gain: np.ndarray
    offset: np.ndarray
    low: float
    high: float
    scale: float


def bin_factors(ranges: np.ndarray, area: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gain and offset that cut each (low, high) range into bins, for cells of the given area."""
    slope = BINS / (ranges[:, 1] - ranges[:, 0])
    return (slope / area).astype(np.float32), (-slope * ranges[:, 0]).astype(np.float32)


def layer_terms(layer: Layer, window: tuple[int, int], ratio: float, *, mirrored: bool = False) -> Terms:
    """The layer with its features rescaled by `ratio`."""
    scaled = taps(layer.feature_array(), window, ratio, mirrored=mirrored)
    if isinstance(layer, TableLayer):
        return Terms(scaled, *bin_factors(np.array(layer.ranges), scaled.area), 0, BINS - 1, layer.scale)
    gain = (np.array(layer.weights) / LINEAR_UNIT / scaled.area).astype(np.float32)
    return Terms(scaled, gain, np.zeros_like(gain), -LINEAR_BOUND, LINEAR_BOUND, LINEAR_UNIT)
