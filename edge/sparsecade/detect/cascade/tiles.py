"""The walk over an image: tile by tile, the anchors through the coarse layers, then the surviving cells' windows."""

from typing import Any, NamedTuple

import numpy as np

from sparsecade.detect.cascade.blocks import Blocks
from sparsecade.detect.cascade.grid import ANCHOR, CELL, FIRST_CELL, STEPS
from sparsecade.detect.cascade.integral import Tile, integrate, phases
from sparsecade.detect.cascade.layers import enqueue, layer_score, normalise, run_layers, window_sum
from sparsecade.detect.cascade.program import TILE_COLUMNS, TILE_ROWS, Program
from sparsecade.jit import inline, kernel
from sparsecade.jit.lanes import LANES, QUAD, at_least, spread, take_ticket

ALL_LANES = (1 << LANES) - 1
_BORDER = -FIRST_CELL * CELL
MIN_HIT_MARGIN = 2.0**-10
MAX_HIT_MARGIN = 2.0**20

# A window that passed every layer, in pixels. Sorting by `rank` puts the greatest margin first, and breaks ties by
# scale, row and column.
HIT = np.dtype([("rank", "u8"), ("box", "i4", 4), ("score", "f4"), ("margin", "f4"), ("scale", "i4")])


class _Place(NamedTuple):
    """A tile's first cell, on the lattice of its octave."""

    octave: int
    left: int
    top: int
    lattice_width: int


@inline
def _record(hit: Any, program: Program, cascade: Any, place: _Place, x: int, y: int, score: float) -> None:
    x, y, unit = x + place.left * CELL, y + place.top * CELL, 1 << place.octave
    hit.box[0], hit.box[1], hit.box[2], hit.box[3] = x * unit, y * unit, cascade.width * unit, cascade.height * unit
    hit.score, hit.scale = score, place.octave * STEPS + cascade.step
    above = score - program.layers[cascade.stop - 1].threshold if cascade.stop > cascade.first else score
    hit.margin = min(above * cascade.weight + np.float32(MIN_HIT_MARGIN), np.float32(MAX_HIT_MARGIN))
    order = (hit.scale << 27) + (y + _BORDER) * (place.lattice_width + 2 * _BORDER) + x + _BORDER
    hit.rank = ((0x7FFFFFFF - np.float32(hit.margin).view(np.int32)) << 33) + order


@inline
def _queue_anchors(program: Program, cascade: Any, tile: Tile, octave: int, rows: int) -> int:
    """Queue the anchors of the wanted cells, in rows of 16, and return the number of quads."""
    count = 0
    for column in range(0, TILE_COLUMNS, LANES):  # strip by strip, so that the rows in use stay in the nearest cache
        for row in range(rows):
            alive = tile.wanted[cascade.step, row] >> column & ALL_LANES
            if alive == 0:
                continue
            at = row * CELL * program.pitch + column
            plain = (row * CELL + ANCHOR) * program.pitch + column * CELL + cascade.anchor
            squares = phases(
                window_sum(tile.squares, plain, None, cascade.corners),
                window_sum(tile.squares, plain + LANES, None, cascade.corners),
                window_sum(tile.squares, plain + 2 * LANES, None, cascade.corners),
                window_sum(tile.squares, plain + 3 * LANES, None, cascade.corners),
            )[0]
            sums = window_sum(tile.split, at, None, cascade.split_corners)
            inverse, lively = normalise(sums, squares, cascade.width * cascade.height, octave)
            if not cascade.first == cascade.first_fine < cascade.stop:  # without coarse layers, every cell goes on
                alive &= lively
            score = spread(0.0)
            if cascade.first < cascade.first_fine:  # the first layer sees whole rows, which a wide CPU loads at once
                layer = program.layers[np.uint32(cascade.first)]
                score = layer_score(program, layer, tile.split[np.uint64(at) :], None, inverse, score)
                alive &= at_least(score, spread(layer.threshold))
            places = (at, at + QUAD, at + 2 * QUAD, at + 3 * QUAD)
            count = enqueue(tile.anchors, count, places, inverse, score, alive)
    return count


@inline
def _queue_windows(program: Program, cascade: Any, tile: Tile, octave: int, anchors: int) -> int:
    """Queue the 4x4 windows of each cell whose anchor passed, with its score. Without fine layers, only the anchor."""
    count, pitch = 0, program.pitch
    rows = (0, pitch, 2 * pitch, 3 * pitch)
    for quad in range(anchors):
        for i in range(QUAD):
            score = tile.anchors.scores[quad * QUAD + i]
            if score == score:
                anchor = tile.anchors.places[quad] + i
                at = anchor + anchor % pitch * (CELL - 1)
                inverse, alive = spread(0.0), 1 << (ANCHOR * CELL + cascade.anchor)
                if cascade.first_fine < cascade.stop:
                    sums = window_sum(tile.sums, at, rows, cascade.corners)
                    squares = window_sum(tile.squares, at, rows, cascade.corners)
                    inverse, alive = normalise(sums, squares, cascade.width * cascade.height, octave)
                places = (at, at + rows[1], at + rows[2], at + rows[3])
                count = enqueue(tile.windows, count, places, inverse, spread(score), alive)
    return count


@inline
def _scan_tile(
    program: Program, cascade: Any, tile: Tile, place: _Place, rows: int, hits: np.ndarray, count: int
) -> int:
    """One cascade at one scale. Return the new count of hits."""
    quads = _queue_anchors(program, cascade, tile, place.octave, rows)
    quads = run_layers(program, (cascade.first + 1, cascade.first_fine), tile.split, tile.anchors, quads)
    quads = _queue_windows(program, cascade, tile, place.octave, quads)
    quads = run_layers(program, (cascade.first_fine, cascade.stop), tile.sums, tile.windows, quads)
    for window in range(quads * QUAD):
        score = tile.windows.scores[window]
        if score == score:
            if count < len(hits):
                y, x = divmod(tile.windows.places[window // QUAD] + window % QUAD, program.pitch)
                _record(hits[count], program, cascade, place, x, y, score)
            count += 1
    return count


@inline
def _mark_wanted(ranges: np.ndarray, octave: int, left: int, top: int, wanted: np.ndarray) -> tuple[int, int, int, int]:
    """Set the bits of the tile's wanted cells, counted from the corner of their bounding box. Return that box."""
    x0, y0, x1, y1 = left + TILE_COLUMNS, top + TILE_ROWS, left, top
    for marking in range(2):
        for i in range(len(ranges)):
            a, b = max(ranges[i, 1], left), max(ranges[i, 2], top)
            c, d = min(ranges[i, 3], left + TILE_COLUMNS), min(ranges[i, 4], top + TILE_ROWS)
            if ranges[i, 0] // STEPS != octave or a >= c or b >= d:
                continue
            if marking:
                bits = (((1 << (c - a - 1)) - 1) << 1 | 1) << (a - x0)
                for row in range(b - y0, d - y0):
                    wanted[ranges[i, 0] % STEPS, row] |= bits
            else:
                x0, y0, x1, y1 = min(x0, a), min(y0, b), max(x1, c), max(y1, d)
    return x0, y0, x1 - x0, y1 - y0


@kernel
def scan_tiles(
    program: Program, blocks: Blocks, ranges: np.ndarray, tile: Tile, tickets: np.ndarray, hits: np.ndarray
) -> int:
    """Scan the cells in `ranges`, and count the hits, of which `hits` gets as many as fit.

    Threads that share `tickets`, which starts as [0], share out the tiles.
    """
    count, passed, mine = 0, 0, take_ticket(tickets)
    for octave in range(ranges[len(ranges) - 1, 0] // STEPS, ranges[0, 0] // STEPS - 1, -1):
        width, height = blocks.width >> octave, blocks.height >> octave
        for tile_top in range(FIRST_CELL, height // CELL, TILE_ROWS):
            for tile_left in range(FIRST_CELL, width // CELL, TILE_COLUMNS):
                passed += 1
                if passed <= mine:
                    continue
                for step in range(STEPS):
                    for row in range(TILE_ROWS):
                        tile.wanted[step, row] = 0
                left, top, columns, rows = _mark_wanted(ranges, octave, tile_left, tile_top, tile.wanted)
                if columns > 0:
                    across, down = columns * CELL + program.width, rows * CELL + program.height
                    integrate(blocks, octave, left * CELL, top * CELL, across, down, program, tile)
                    place = _Place(octave, left, top, width)
                    for index in range(len(program.cascades)):
                        count = _scan_tile(program, program.cascades[index], tile, place, rows, hits, count)
                mine = take_ticket(tickets)
    return count
