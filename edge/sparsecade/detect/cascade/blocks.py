"""Grey pixels, and their exact sums over each lattice's blocks, computed only where a wanted window lies.

The integral image of an octave's block sums is the image's own integral image, read at every `unit`-th pixel.
"""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.cascade.grid import CELL, STEPS
from sparsecade.detect.cascade.program import Program
from sparsecade.jit import inline, kernel
from sparsecade.jit.pixels import grey_row


class Blocks(NamedTuple):
    """`grey` is octave 0, flat. `sums` holds the later octaves, one after another."""

    grey: np.ndarray
    sums: np.ndarray
    width: int
    height: int


@inline
def octave_start(blocks: Blocks, octave: int) -> int:
    """Where an octave begins in `sums`."""
    start = 0
    for earlier in range(1, octave):
        start += (blocks.width >> earlier) * (blocks.height >> earlier)
    return start


@inline
def _sum_row(finer: np.ndarray, pitch: int, sums: np.ndarray) -> None:
    lower = finer[pitch:]
    for x in range(len(sums)):
        sums[x] = finer[2 * x] + finer[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]


@inline
def _find_spans(ranges: np.ndarray, program: Program, blocks: Blocks, spans: np.ndarray) -> None:
    """For each octave and row, the columns that its own windows or a later octave's need."""
    for octave in range(len(spans) - 1, -1, -1):
        width, height = blocks.width >> octave, blocks.height >> octave
        for y in range(height):
            if octave + 1 < len(spans) and y >> 1 < height >> 1:
                spans[octave, y, 0], spans[octave, y, 1] = (
                    2 * spans[octave + 1, y >> 1, 0],
                    2 * spans[octave + 1, y >> 1, 1],
                )
            else:
                spans[octave, y, 0], spans[octave, y, 1] = width, 0
        for index in range(len(ranges)):
            if ranges[index, 0] // STEPS == octave:
                left, right = max(ranges[index, 1] * CELL, 0), min(ranges[index, 3] * CELL + program.width, width)
                for y in range(max(ranges[index, 2] * CELL, 0), min(ranges[index, 4] * CELL + program.height, height)):
                    spans[octave, y, 0] = min(spans[octave, y, 0], left)
                    spans[octave, y, 1] = max(spans[octave, y, 1], right)


@inline
def _fill(pixels: np.ndarray, grey: np.ndarray, blocks: Blocks, spans: np.ndarray) -> None:
    for row in range(blocks.height):  # each row of sums follows the rows that it needs, while they are in the cache
        octave, y = 0, row
        while octave < len(spans):
            width, left, right = blocks.width >> octave, spans[octave, y, 0], spans[octave, y, 1]
            at, count = y * width + left, right - left
            if count > 0 and octave == 0 and len(grey):
                grey_row(pixels[at * 3 :], grey[at : at + count])
            elif count > 0 and octave > 0:
                at += octave_start(blocks, octave)
                pitch = blocks.width >> (octave - 1)
                source = 2 * (y * pitch + left)
                if octave == 1:
                    _sum_row(blocks.grey[source:], pitch, blocks.sums[at : at + count])
                else:
                    source += octave_start(blocks, octave - 1)
                    _sum_row(blocks.sums[source:], pitch, blocks.sums[at : at + count])
            if y % 2 == 0:
                break
            octave, y = octave + 1, y >> 1


@kernel
def sum_blocks(pixels: np.ndarray, grey: np.ndarray, ranges: np.ndarray, program: Program, blocks: Blocks) -> None:
    """Fill `blocks` under the cells in `ranges`, which must not be empty.

    For flat BGR `pixels`, `grey` is the memory behind `blocks.grey`. A grey image is that itself, and `grey` is empty.
    """
    spans = np.empty((ranges[len(ranges) - 1, 0] // STEPS + 1, blocks.height, 2), np.int32)
    _find_spans(ranges, program, blocks, spans)
    _fill(pixels, grey, blocks, spans)
