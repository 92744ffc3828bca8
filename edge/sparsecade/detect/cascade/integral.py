"""The integral images of one tile.

They wrap around at 32 bits and start from whatever the memory held. Both cancel in every rectangle's sum, so a
window's answer does not depend on its tile.
"""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.cascade.blocks import Blocks, octave_start
from sparsecade.detect.cascade.grid import CELL, FIRST_CELL, STEPS
from sparsecade.detect.cascade.layers import Queue
from sparsecade.detect.cascade.program import CHUNK, TILE_COLUMNS, TILE_ROWS, Program
from sparsecade.jit import inline
from sparsecade.jit.lanes import (
    LANES,
    QUAD,
    Lanes,
    aligned,
    every_other,
    load,
    running_sum,
    spread,
    store,
    to_float,
    to_int,
)


class Tile(NamedTuple):
    """One thread's working memory."""

    sums: np.ndarray
    split: np.ndarray  # `sums`, each row sorted by column modulo CELL, so that neighbouring anchors lie side by side
    squares: np.ndarray  # of the blocks' means
    line: np.ndarray
    wanted: np.ndarray  # (STEPS, TILE_ROWS): a bit for each cell to scan
    anchors: Queue
    windows: Queue


def new_tile(program: Program) -> Tile:
    """Memory for a tile. The spare rows are for unwanted lanes, which read past the end of theirs."""
    size = (TILE_ROWS * CELL + program.height + 2) * program.pitch
    wanted = np.zeros((STEPS, TILE_ROWS), np.int64)
    cells = TILE_ROWS * TILE_COLUMNS
    queues = [
        Queue(aligned(count // QUAD), aligned(count, np.float32), aligned(count, np.float32))
        for count in (cells + LANES, cells * CELL * CELL + LANES)
    ]
    return Tile(aligned(size), aligned(size), aligned(size), aligned(program.pitch), wanted, *queues)


@inline
def phases(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """64 integers in a row, sorted by their place modulo 4."""
    even_low, odd_low = every_other(a, b)
    even_high, odd_high = every_other(c, d)
    zero, two = every_other(even_low, even_high)
    one, three = every_other(odd_low, odd_high)
    return zero, one, two, three


@inline
def _read_line(row: np.ndarray, left: int, line: np.ndarray) -> None:
    """Copy `row` from column `left` on, repeating its first and last values past its ends."""
    first = max(-left, 0)
    stop = min(len(row) - left, len(line))
    source, target = row[left + first :], line[first:stop]
    for x in range(len(target)):
        target[x] = source[x]
    for x in range(first):
        line[x] = row[0]
    for x in range(stop, min(stop - FIRST_CELL * CELL, len(line))):
        line[x] = row[len(row) - 1]


@inline
def _advance(tile: Tile, x: int, places: tuple, per_pixel: Lanes, row: Lanes, row_squares: Lanes) -> tuple:
    values = load(tile.line, x, None)
    means = to_float(values) * per_pixel
    row, row_squares = running_sum(values, row), running_sum(to_int(means * means), row_squares)
    above, here, refines = places
    sums = row + load(tile.sums, above * refines + x, None)  # only fine layers need more than its latest row
    store(tile.sums, here * refines + x, None, sums)
    store(tile.squares, here + x, None, row_squares + load(tile.squares, above + x, None))
    return sums, row, row_squares


@inline
def integrate(
    blocks: Blocks, octave: int, left: int, top: int, columns: int, rows: int, program: Program, tile: Tile
) -> None:
    """Integrate `columns` by `rows` lattice points, from the point (left, top) on."""
    width, height, start = blocks.width >> octave, blocks.height >> octave, octave_start(blocks, octave)
    per_pixel, pitch = spread(1 / (1 << 2 * octave)), program.pitch
    for y in range(rows):
        at = min(max(top + y - 1, 0), height - 1) * width
        if octave == 0:
            _read_line(blocks.grey[at : at + width], left - 1, tile.line[:columns])
        else:
            _read_line(blocks.sums[start + at : start + at + width], left - 1, tile.line[:columns])
        places = max(y - 1, 0) * pitch, y * pitch, program.refines
        row = row_squares = spread(0)
        for x in range(0, columns, CHUNK):
            a, row, row_squares = _advance(tile, x, places, per_pixel, row, row_squares)
            b, row, row_squares = _advance(tile, x + LANES, places, per_pixel, row, row_squares)
            c, row, row_squares = _advance(tile, x + 2 * LANES, places, per_pixel, row, row_squares)
            d, row, row_squares = _advance(tile, x + 3 * LANES, places, per_pixel, row, row_squares)
            a, b, c, d = phases(a, b, c, d)
            at, plane = y * pitch + (x >> 2), pitch >> 2
            store(tile.split, at, None, a)
            store(tile.split, at + plane, None, b)
            store(tile.split, at + 2 * plane, None, c)
            store(tile.split, at + 3 * plane, None, d)
