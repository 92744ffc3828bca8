"""A model packed for the kernels: taps become offsets into a tile's integral images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsecade.detect.cascade.grid import ANCHOR, CELL, RATIOS, lattice_windows
from sparsecade.detect.cascade.terms import layer_terms
from sparsecade.jit.lanes import LANES
from sparsecade.model.features import MAX_TAPS
from sparsecade.model.schema import BINS, Layer, TableLayer, View

TILE_COLUMNS, TILE_ROWS = 64, 48  # in cells: a row of them is one bit mask, and a tile stays in the CPU's cache
CHUNK = CELL * LANES  # lattice points that are integrated at once

_FEATURE = np.dtype(
    [("taps", "u4", MAX_TAPS), ("gain", "f4"), ("offset", "f4"), ("spare", "u4"), ("table", "u1", BINS)]
)
_LAYER = np.dtype(
    [("bounds", "i4", 4), ("table", "i4"), ("zero", "i4")]
    + [(name, "f4") for name in ("low", "high", "scale", "carry", "bias", "threshold")]
)
_CASCADE = np.dtype(
    [(name, "i4") for name in ("step", "width", "height", "anchor", "first", "first_fine", "stop")]
    + [("corners", "u4", 4), ("split_corners", "u4", 4), ("weight", "f4")]
)


class Program(NamedTuple):
    """One cascade for each step of the octave, view and mirror image, with its layers and their features.

    A layer's features are `bounds[0]` to `bounds[3]`: those of two cells, then of three, then of four.
    """

    cascades: np.ndarray
    layers: np.ndarray
    features: np.ndarray
    pitch: int  # of a tile's integral images
    width: int  # of the largest window on the lattice
    height: int
    refines: bool  # whether there are fine layers; if not, only anchors can be hits


def _offsets(x: np.ndarray, y: np.ndarray, pitch: int, anchor: int | None) -> np.ndarray:
    """Taps of a cell's first window in the plain integral image or, given its anchor, in the split one."""
    if anchor is None:
        return y * pitch + x
    return (y + ANCHOR) * pitch + (x + anchor) % CELL * (pitch // CELL) + (x + anchor) // CELL


def _pack_layer(
    layer: Layer, window: tuple[int, int], step: int, mirrored: bool, pitch: int, anchor: int, start: int
) -> tuple[tuple, np.ndarray]:
    terms = layer_terms(layer, window, RATIOS[step], mirrored=mirrored)
    taps, table = terms.taps, isinstance(layer, TableLayer)
    features = np.zeros(len(layer.features), _FEATURE)
    features["taps"] = _offsets(taps.x, taps.y, pitch, anchor if layer.coarse else None)
    features["gain"] = terms.gain * taps.weight[:, 0]  # the kernel's first weight is 1
    features["offset"] = terms.offset
    if table:
        features["table"] = np.array(layer.weights) + 128
    counts = np.count_nonzero(taps.weight, axis=1)
    bounds = [start + np.count_nonzero(counts <= most) for most in (0, 6, 8, 9)]
    numbers = (terms.low, terms.high, terms.scale, layer.carry, layer.bias, layer.threshold)
    return (bounds, table, 128 * table * len(features), *numbers), features[np.argsort(counts, kind="stable")]


def pack(window: tuple[int, int], views: Sequence[View], steps: range) -> Program:
    """Pack the views' cascades. `taps` keeps every offset inside its window, whatever the features are."""
    sizes = lattice_windows(window)
    widest, tallest = sizes[steps[-1]].tolist()
    pitch = -(-(TILE_COLUMNS * CELL + widest) // CHUNK) * CHUNK
    layers: list[tuple] = []
    cascades, features, count = [], [np.zeros(0, _FEATURE)], 0
    for step in steps:
        width, height = sizes[step]
        x, y = np.array([0, width, 0, width]), np.array([0, 0, height, height])
        for view in views:
            for mirrored in (False, True)[: 1 + view.mirrored]:
                anchor, first = CELL - 1 - ANCHOR if mirrored else ANCHOR, len(layers)
                for layer in view.layers:
                    record, packed = _pack_layer(layer, window, step, mirrored, pitch, anchor, count)
                    layers.append(record)
                    features.append(packed)
                    count += len(packed)
                span = (first, first + sum(layer.coarse for layer in view.layers), len(layers))
                corners = (_offsets(x, y, pitch, None), _offsets(x, y, pitch, anchor))
                cascades.append((step, width, height, anchor, *span, *corners, view.weight))
    arrays = np.array(cascades, _CASCADE), np.array(layers, _LAYER), np.concatenate(features)
    return Program(*arrays, pitch, widest, tallest, any(not layer.coarse for view in views for layer in view.layers))
