"""The scan from Python: an image in, the windows that pass every layer out."""

import functools
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sparsecade.detect.cascade.blocks import Blocks, sum_blocks
from sparsecade.detect.cascade.grid import ANCHOR, CELL, STEPS, cell_ranges, lattice_windows
from sparsecade.detect.cascade.integral import new_tile
from sparsecade.detect.cascade.program import Program, pack
from sparsecade.detect.cascade.tiles import HIT, scan_tiles
from sparsecade.errors import InputError
from sparsecade.jit.pixels import flat_pixels
from sparsecade.model.schema import View

MAX_HITS = 10_000_000
_EVERYWHERE = np.array([[-(2**20), -(2**20), 2**21, 2**21, 0, 2**20]])
_ALL_STEPS = range(STEPS)
_SHEET = 32  # patches across and down, when many are scanned as one image


class _Memory(threading.local):
    """What a thread keeps from frame to frame."""

    def __init__(self, program: Program) -> None:
        self.tile = new_tile(program)
        self.hits = np.empty(4096, HIT)
        self.grey, self.sums = np.empty(0, np.uint8), np.empty(0, np.int32)

    def blocks(self, image: np.ndarray, ranges: np.ndarray, program: Program) -> Blocks:
        (height, width), pixels = image.shape[:2], flat_pixels(image)
        if len(self.grey) < width * height:
            self.grey, self.sums = np.zeros(width * height, np.uint8), np.zeros(width * height // 3 + 1, np.int32)
        grey, target = (pixels, self.grey[:0]) if image.ndim == 2 else (flat_pixels(self.grey), self.grey)
        sum_blocks(pixels, target, ranges, program, blocks := Blocks(grey, self.sums, width, height))
        return blocks


class Scanner:
    """Runs cascades over images. One scanner may be called from several threads."""

    def __init__(
        self,
        window: tuple[int, int],
        views: Sequence[View],
        threads: int = 1,
        *,
        steps: range = _ALL_STEPS,
        overhanging: bool = False,
    ) -> None:
        self.sizes, self.steps, self._overhanging = lattice_windows(window), steps, overhanging
        self._scanned_sizes = self.sizes * np.isin(_ALL_STEPS, steps)[:, None]
        self._program = pack(window, views, steps)
        self.refines = self._program.refines
        self._memory = _Memory(self._program)
        self._all_ranges = functools.lru_cache(16)(self._ranges)
        self._helpers = threads - 1
        self._pool = ThreadPoolExecutor(max(self._helpers, 1), "sparsecade-scan")

    def hits(
        self, image: np.ndarray, scales: range, regions: np.ndarray | None = None, reach: float = 0.5
    ) -> np.ndarray:
        """The hits, in no set order, in an image from `checked_pixels`. `cell_ranges` explains the regions."""
        if regions is None:
            return self._scan(image, self._all_ranges(image.shape[:2], scales))
        return self._scan(image, self._ranges(image.shape[:2], scales, regions, reach))

    def cell_scores(self, patches: np.ndarray, step: int) -> np.ndarray:
        """The score of each window, (n, CELL, CELL), in grey patches that each cover one cell; -inf where it fails."""
        count, height, width = patches.shape
        down, across = -(-height // CELL), -(-width // CELL)
        scores = np.full((count, CELL, CELL), -np.inf, np.float32)
        for start in range(0, count, _SHEET**2):
            batch = patches[start : start + _SHEET**2]
            sheet = np.zeros((-(-len(batch) // _SHEET) * _SHEET, down * CELL, across * CELL), np.uint8)
            sheet[: len(batch), :height, :width] = batch
            sheet = sheet.reshape(-1, _SHEET, down * CELL, across * CELL).swapaxes(1, 2)
            row, column = np.divmod(np.arange(len(batch)), _SHEET)
            left, top = column * across, row * down
            ranges = np.stack([np.full_like(left, step), left, top, left + 1, top + 1], axis=1)
            hits = self._scan(sheet.reshape(-1, _SHEET * across * CELL), ranges)
            (column, x), (row, y) = (
                np.divmod(hits["box"][:, 0], across * CELL),
                np.divmod(hits["box"][:, 1], down * CELL),
            )
            np.maximum.at(scores, (start + row * _SHEET + column, y, x), hits["score"])
        return scores

    def window_scores(self, patches: np.ndarray, step: int = 0) -> np.ndarray:
        """The score of each grey patch of the window's size at a step, taken as a cell's anchor; -inf if it fails."""
        margin = (ANCHOR, CELL - 1 - ANCHOR)
        return self.cell_scores(np.pad(patches, ((0, 0), margin, margin), "edge"), step)[:, ANCHOR, ANCHOR]

    def _ranges(
        self, shape: tuple[int, ...], scales: range, regions: np.ndarray = _EVERYWHERE, reach: float = 0.5
    ) -> np.ndarray:
        sizes, (height, width) = self._scanned_sizes, shape
        return cell_ranges(regions, reach, sizes, scales.start, scales.stop, width, height, self._overhanging)

    def _scan(self, image: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        if len(ranges) == 0:
            return np.empty(0, HIT)
        blocks = self._memory.blocks(image, ranges, self._program)
        while True:
            tickets = np.zeros(1, np.int64)
            helpers = [self._pool.submit(self._scan_share, blocks, ranges, tickets) for _ in range(self._helpers)]
            shares = [self._scan_share(blocks, ranges, tickets)]
            shares += [helper.result() for helper in helpers if not helper.cancel()]
            complete = [share for share in shares if share is not None]
            if len(complete) == len(shares):
                return np.concatenate(complete) if len(complete) > 1 else complete[0]

    def _scan_share(self, blocks: Blocks, ranges: np.ndarray, tickets: np.ndarray) -> np.ndarray | None:
        """This thread's hits, or None after making room for them."""
        memory = self._memory
        count = scan_tiles(self._program, blocks, ranges, memory.tile, tickets, memory.hits)
        if count <= len(memory.hits):
            return memory.hits.view(np.uint8)[: count * HIT.itemsize].copy().view(HIT)
        if count > MAX_HITS:
            raise InputError(f"the model accepts over {MAX_HITS:,} windows of this image: raise the smallest size")
        memory.hits = np.empty(min(2 * count, MAX_HITS), HIT)
        return None
