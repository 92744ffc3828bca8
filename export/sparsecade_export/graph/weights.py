"""The model as tensors. The file holds a few bytes for each feature, and the graph spreads them into taps."""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.cascade.grid import RATIOS
from sparsecade.detect.cascade.terms import layer_terms
from sparsecade.model.features import CELLS, KINDS, Taps, taps
from sparsecade.model.schema import BINS, Layer, Model, TableLayer
from sparsecade_export.graph.builder import Value, constant

TABLES = "table_weights"  # the tensor with a row for every feature, in the model's order; zeros in a linear layer


class Weights(NamedTuple):
    """The features of all views in one list, those of a layer by rising number of taps."""

    x: Value  # (steps, features, taps)
    y: Value
    gain: Value  # (steps, features, 1)
    offset: Value  # (features, 1)
    tap_weights: Value  # (features, 1, taps)
    tap_counts: Value  # (features,)
    tables: Value  # (features, BINS)
    spans: Value  # (layers, 2): the first feature, and the one after the last
    numbers: Value  # (layers, 6): low, high, scale, carry, bias, threshold
    is_table: Value  # (layers,)


def _cells(scaled: Taps, kinds: np.ndarray) -> np.ndarray:
    """The x, y, width and height of each feature's first cell, from which its taps follow."""
    points = np.stack([scaled.x, scaled.y], axis=1)
    return np.hstack([points.min(axis=2), np.ptp(points, axis=2) // CELLS[kinds]])


def _tables(layer: Layer) -> np.ndarray:
    return np.array(layer.weights) if isinstance(layer, TableLayer) else np.zeros((len(layer.features), BINS))


def store_weights(model: Model, steps: list[int]) -> Weights:
    """Store the model's layers, with their terms at some steps of an octave."""
    layers = [layer for view in model.views for layer in view.layers]
    placed = [(layer, view.window or model.window) for view in model.views for layer in view.layers]
    terms = [[layer_terms(layer, window, RATIOS[step]) for layer, window in placed] for step in steps]
    lengths = np.array([len(layer.features) for layer in layers])
    kinds = [layer.feature_array()[:, 0] for layer in layers]
    patterns = taps(np.array([(kind, 0, 0, 1, 1) for kind in range(len(KINDS))]), model.window)
    counts = np.count_nonzero(patterns.weight, axis=1)
    order = np.lexsort((counts[np.concatenate(kinds)], np.repeat(np.arange(len(layers)), lengths)))

    def stored(name: str, values: np.ndarray | list) -> Value:
        """Whole numbers in the narrowest type that holds them."""
        array = np.array(values, np.int64)
        narrow = next(
            dtype for dtype in (np.uint8, np.int8, np.int16, np.int32) if (array.astype(dtype) == array).all()
        )
        return constant(array, narrow, name).cast(np.int32)

    cells = [np.vstack([_cells(t.taps, k) for t, k in zip(step, kinds, strict=True)])[order] for step in terms]
    x, y, width, height = (column.unsqueeze(2) for column in stored("cells", cells).columns(4))
    kind = stored("kinds", np.concatenate(kinds)[order])
    gains = [np.concatenate([each.gain for each in step])[order, None] for step in terms]
    numbers = [
        (each.low, each.high, each.scale, layer.carry, layer.bias, layer.threshold)
        for each, layer in zip(terms[0], layers, strict=True)
    ]
    tables = constant(np.vstack([_tables(layer) for layer in layers]), np.int8, TABLES)
    return Weights(
        x=x + width * stored("tap_columns", patterns.x)[kind],
        y=y + height * stored("tap_rows", patterns.y)[kind],
        gain=constant(gains, np.float32, "gains"),
        offset=constant(np.concatenate([each.offset for each in terms[0]])[order, None], np.float32, "offsets"),
        tap_weights=stored("tap_weights", patterns.weight[:, None])[kind],
        tap_counts=constant(counts, np.int64, "tap_counts")[kind],
        tables=tables.cast(np.int32)[stored("table_rows", order)],
        spans=constant(np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()]), np.int64, "layer_features"),
        numbers=constant(numbers, np.float32, "layer_numbers"),
        is_table=constant([isinstance(layer, TableLayer) for layer in layers], bool, "layer_is_table"),
    )
