"""The scan: each view at each step of the octave judges cells by their anchors, then refines those that pass."""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.cascade.grid import ANCHOR, CELL, STEPS, lattice_windows
from sparsecade.detect.cascade.tiles import MAX_HIT_MARGIN, MIN_HIT_MARGIN
from sparsecade.model.schema import Model
from sparsecade_export.graph.atlas import OVERHANG, Atlas, Octaves, scan_atlases
from sparsecade_export.graph.builder import Value, arange, concat, constant, in_blocks, loop, op, stack_columns, where
from sparsecade_export.graph.layers import Scaled, normalise, run_layers
from sparsecade_export.graph.pyramid import Levels, exact_halvings
from sparsecade_export.graph.search import Search, scale_ranges
from sparsecade_export.graph.weights import Weights, store_weights

CELLS_AT_ONCE = 2**15  # bounds the memory, whatever the image's size


class _CascadeRow(NamedTuple):
    """One view, or its mirror image, at one step. Each field is a number in the file, and a scalar in the graph."""

    window: Value  # its place in `Search.windows`
    step: Value
    stored_step: Value  # its place in `Search.steps`
    width: Value
    height: Value
    overhang_across: Value
    overhang_down: Value
    least_width: Value  # of a lattice that is scanned
    least_height: Value
    mirrored: Value
    first_pass: Value
    pass_count: Value


def _plan(model: Model, search: Search) -> tuple[np.ndarray, np.ndarray, list[tuple]]:
    """The cascades by window, what turns their scores into margins, and their passes.

    A pass is its layers' span, then the x, y and side of the square of windows that takes each survivor's place.
    """
    passes: list[tuple] = []
    cascades, margins, first = [], [], 0
    for view in model.views:
        window = view.window or model.window
        fine, stop = first + sum(layer.coarse for layer in view.layers), first + len(view.layers)
        for mirrored in range(1 + view.mirrored):
            x, y, own = 0, 0, []
            if first < fine:
                x, y = CELL - 1 - ANCHOR if mirrored else ANCHOR, ANCHOR
                own.append((first, fine, x, y, 1))
            if fine < stop:
                own.append((fine, stop, -x, -y, CELL))
            for index, step in enumerate(search.steps):
                size = lattice_windows(window)[step].tolist()
                extent = (*size, *map(search.overhang, size), *map(search.least_side, size))
                cascades.append((search.windows.index(window), step, index, *extent, mirrored, len(passes), len(own)))
                margins.append((view.layers[-1].threshold, view.weight))
            passes += own
        first = stop
    order = np.argsort([cascade[0] for cascade in cascades], kind="stable")
    return np.array(cascades)[order], np.array(margins)[order], passes


def _scaled(weights: Weights, pitch: Value, cascade: _CascadeRow) -> Scaled:
    x, y, gain = (part[cascade.stored_step] for part in (weights.x, weights.y, weights.gain))
    sign = cascade.mirrored * -2 + 1
    taps = y * pitch + x * sign + cascade.width * cascade.mirrored
    return Scaled(cascade.width, cascade.height, taps.unsqueeze(2), gain * sign.cast(np.float32))


def _cells(atlas: Atlas, cascade: _CascadeRow, scales: Value) -> Value:
    """The place of each cell's first window."""
    y, width, height, _, first_scale, next_strip = atlas.bands.columns(6)
    x, scale = arange(atlas.pitch / CELL) * CELL - OVERHANG, first_scale + cascade.step
    right = width - cascade.width + cascade.overhang_across - (CELL - 1)
    bottom = height - cascade.height + cascade.overhang_down - (CELL - 1)
    fits = (width >= cascade.least_width) & (height >= cascade.least_height)
    in_rows = (y >= cascade.overhang_down * -1) & (y <= bottom) & (y < next_strip)
    wanted = (scale >= scales[0]) & (scale < scales[1]) & fits & in_rows
    inside = (x >= cascade.overhang_across * -1) & (x <= where(wanted, right, -OVERHANG - 1).unsqueeze(1))
    places = (arange(y.size().cast(np.int32)) * (atlas.pitch * CELL) + OVERHANG).unsqueeze(1) + x
    return places.compress(inside.flat())


def _spread(atlas: Atlas, place: Value, score: Value, x: Value, y: Value, side: Value) -> tuple[Value, Value]:
    """A square of windows for each one, with its score."""
    moves = (((arange(side) + y) * atlas.pitch).unsqueeze(1) + (arange(side) + x)).flat()
    places = place.unsqueeze(1) + moves
    return places.flat(), op("Expand", score.unsqueeze(1), op("Shape", places, dtype=np.int64)).flat()


def _hit_rows(atlas: Atlas, cascade: _CascadeRow, place: Value, margin: Value) -> Value:
    row = place / atlas.pitch
    top, _, _, unit, first_scale = atlas.bands[row / CELL].columns(5)
    boxes = stack_columns(place % atlas.pitch - OVERHANG, top + row % CELL, cascade.width, cascade.height)
    scale = (first_scale + cascade.step).cast(np.float32)
    return concat((boxes * unit.unsqueeze(1)).cast(np.float32), stack_columns(margin, scale), axis=1)


def _octaves(grey: Value, levels: Levels, ranges: Value, search: Search) -> Octaves:
    """Those in which some window is wanted, and fits."""
    sizes = np.vstack([lattice_windows(window)[search.steps] for window in search.windows])
    narrowest, lowest = (min(map(search.least_side, sides)) for sides in sizes.T)
    width, height = levels.sides.columns(2)
    fitting = ((width >= narrowest) & (height >= lowest)).count()
    first = op("ReduceMin", ranges, keepdims=0) / STEPS
    stop = ((op("ReduceMax", ranges, keepdims=0) + (STEPS - 1)) / STEPS).at_most(fitting)
    return Octaves(grey.flat(), exact_halvings(grey, stop), levels, first, stop, int(sizes[:, 1].max()))


def find_hits(model: Model, search: Search, grey: Value, levels: Levels) -> Value:
    """Rows of x, y, width, height, margin and scale, for the windows that pass every layer of a view."""
    weights, plan = store_weights(model, search.steps), _plan(model, search)
    cascades, margins = constant(plan[0], np.int32, "cascades"), constant(plan[1], np.float32, "cascade_margins")
    passes = constant(plan[2], np.int32, "passes")
    ranges = scale_ranges(search, levels.starts[1])

    def run_cascade(atlas: Atlas, index: Value, hits: Value) -> list[Value]:
        cascade = _CascadeRow(*cascades[index].columns(len(_CascadeRow._fields)))
        last_threshold, weight = margins[index].columns(2)
        scaled, cells = _scaled(weights, atlas.pitch, cascade), _cells(atlas, cascade, ranges[cascade.window])

        def run_pass(turn: Value, place: Value, score: Value) -> tuple[Value, Value]:
            first, stop, *square = passes[turn + cascade.first_pass.cast(np.int64)].columns(5)
            windows = normalise(atlas, scaled, *_spread(atlas, place, score, *square))
            return run_layers(atlas, weights, scaled, first.cast(np.int64), stop.cast(np.int64), windows)[:2]

        def run_batch(batch: slice) -> Value:
            start, count = (cells[batch], constant([0], np.float32)), cascade.pass_count
            place, score = loop("passes", count, run_pass, *start, proceed=lambda place, _: place.size() > 0)
            margin = ((score - last_threshold) * weight + MIN_HIT_MARGIN).at_most(MAX_HIT_MARGIN)
            return _hit_rows(atlas, cascade, place, margin)

        return [in_blocks("cells", cells.size(), CELLS_AT_ONCE, run_batch, hits)]

    def scan(atlas: Atlas, hits: Value) -> Value:
        return loop("cascades", len(plan[0]), lambda index, hits: run_cascade(atlas, index, hits), hits)[0]

    return scan_atlases(_octaves(grey, levels, ranges, search), scan, constant(np.empty((0, 6)), np.float32))
