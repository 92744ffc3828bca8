"""The search: each view at each step of the octave judges cells by their anchors, then refines those that pass."""

import numpy as np

from sparsecade.detect.cascade.grid import ANCHOR, CELL, LONG_SIDE, STEPS, lattice_windows
from sparsecade.detect.cascade.tiles import MAX_HIT_MARGIN, MIN_HIT_MARGIN
from sparsecade.model.schema import Model
from sparsecade_export.graph.atlas import OVERHANG, Atlas
from sparsecade_export.graph.builder import Value, arange, concat, constant, in_blocks, loop, op, stack_columns, where
from sparsecade_export.graph.layers import Scaled, normalise, run_layers
from sparsecade_export.graph.weights import Weights, store_weights

CELLS_AT_ONCE = 2**15  # bounds the memory, whatever the image's size


def _plan(model: Model, scales: range) -> tuple[list[tuple], list[tuple], list[tuple]]:
    """The cascades, what turns their scores into margins, and their passes.

    A cascade is its step, width, height, 1 if it is mirrored, its first pass and its number of passes.
    A pass is its layers' span, then the x, y and side of the square of windows that takes each survivor's place.
    """
    passes: list[tuple] = []
    cascades, margins, first, sizes = [], [], 0, lattice_windows(model.window)
    for view in model.views:
        fine, stop = first + sum(layer.coarse for layer in view.layers), first + len(view.layers)
        for mirrored in range(1 + view.mirrored):
            x, y, own = 0, 0, []
            if first < fine:
                x, y = CELL - 1 - ANCHOR if mirrored else ANCHOR, ANCHOR
                own.append((first, fine, x, y, 1))
            if fine < stop:
                own.append((fine, stop, -x, -y, CELL))
            for step in sorted({scale % STEPS for scale in scales}):
                cascades.append((step, *sizes[step], mirrored, len(passes), len(own)))
                margins.append((view.layers[-1].threshold, view.weight))
            passes += own
        first = stop
    return cascades, margins, passes


def _scaled(weights: Weights, pitch: Value, step: Value, width: Value, height: Value, mirrored: Value) -> Scaled:
    x, gain, flip = weights.x[step], weights.gain[step], mirrored > 0
    taps = weights.y[step] * pitch + where(flip, width - x, x)
    return Scaled(width, height, taps.unsqueeze(2), where(flip, gain * -1, gain))


def _limits(size: Value, side: Value) -> tuple[Value, Value]:
    """Where a cell may start along one axis, at the earliest and the latest."""
    overhang = where(size >= LONG_SIDE, constant(OVERHANG, np.int32), CELL)
    return overhang * -1, side - size + overhang - (CELL - 1)


def _cells(atlas: Atlas, scaled: Scaled, step: Value, scales: range) -> Value:
    """The place of each cell's first window."""
    y, width, height, _, first_scale = atlas.bands.columns(5)
    x = arange(atlas.pitch / CELL) * CELL - OVERHANG
    left, right = _limits(scaled.width, width)
    top, bottom = _limits(scaled.height, height)
    scale, fits = first_scale + step, (scaled.width <= width) & (scaled.height <= height)
    wanted = (scale >= scales.start) & (scale < scales.stop) & fits & (y >= top) & (y <= bottom)
    inside = (x >= left) & (x <= where(wanted, right, -OVERHANG - 1).unsqueeze(1))
    places = (arange(y.size().cast(np.int32)) * (atlas.pitch * CELL) + OVERHANG).unsqueeze(1) + x
    return op("Compress", places, inside.flat())


def _spread(atlas: Atlas, place: Value, score: Value, x: Value, y: Value, side: Value) -> tuple[Value, Value]:
    """A square of windows for each one, with its score."""
    moves = (((arange(side) + y) * atlas.pitch).unsqueeze(1) + (arange(side) + x)).flat()
    places = place.unsqueeze(1) + moves
    return places.flat(), op("Expand", score.unsqueeze(1), op("Shape", places, dtype=np.int64)).flat()


def _boxes(atlas: Atlas, scaled: Scaled, place: Value) -> Value:
    row = place / atlas.pitch
    top, _, _, unit = atlas.bands[row / CELL].columns(4)
    boxes = stack_columns(place % atlas.pitch - OVERHANG, top + row % CELL, scaled.width, scaled.height)
    return (boxes * unit.unsqueeze(1)).cast(np.float32)


def find_hits(model: Model, scales: range, atlas: Atlas) -> Value:
    """Rows of x, y, width, height and margin, for the windows that pass every layer of a view."""
    weights = store_weights(model)
    plan = _plan(model, scales)
    cascades, margins = constant(plan[0], np.int32, "cascades"), constant(plan[1], np.float32, "cascade_margins")
    passes = constant(plan[2], np.int32, "passes")
    no_hits = constant(np.empty((0, 5)), np.float32)

    def run_cascade(index: Value, hits: Value) -> list[Value]:
        step, width, height, mirrored, first_pass, pass_count = cascades[index].columns(6)
        last_threshold, weight = margins[index].columns(2)
        scaled = _scaled(weights, atlas.pitch, step, width, height, mirrored)
        cells = _cells(atlas, scaled, step, scales)

        def run_pass(turn: Value, place: Value, score: Value) -> tuple[Value, Value]:
            first, stop, *square = passes[turn + first_pass.cast(np.int64)].columns(5)
            windows = normalise(atlas, scaled, *_spread(atlas, place, score, *square))
            return run_layers(atlas, weights, scaled, first.cast(np.int64), stop.cast(np.int64), windows)[:2]

        def run_batch(batch: slice) -> Value:
            start = cells[batch], constant([0], np.float32)
            place, score = loop("passes", pass_count, run_pass, *start, proceed=lambda place, _: place.size() > 0)
            margin = ((score - last_threshold) * weight + MIN_HIT_MARGIN).at_most(MAX_HIT_MARGIN)
            return concat(_boxes(atlas, scaled, place), margin.unsqueeze(1), axis=1)

        return [in_blocks("cells", cells.size(), CELLS_AT_ONCE, run_batch, hits)]

    return loop("cascades", len(plan[0]), run_cascade, no_hits)[0]
