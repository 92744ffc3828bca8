"""The cascades of a model with a verifier: which scales they scan, and their hits as boxes to look at."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from sparsecade.detect.cascade.grid import STEPS, scales
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.jit import kernel
from sparsecade.jit.sorting import falling_order
from sparsecade.model.schema import Sizes, View

PROPOSING_STEPS = range(0, STEPS, 2)  # the verifier moves boxes, so two scales in an octave are enough
SURROUND = 1.25  # a window is this many times as wide and as tall as its object
SLACK = 1.19  # between an object's size and that of the nearest scale, at most
MAX_PROPOSALS = 100_000


def proposing_scanner(window: tuple[int, int], views: Sequence[View], threads: int = 1) -> Scanner:
    """A scanner whose windows also cover objects that fill the image, or that its edge cuts."""
    return Scanner(window, views, threads, steps=PROPOSING_STEPS, overhanging=True)


def size_range(sizes: Sizes, shape: tuple[int, ...]) -> tuple[float, float]:
    """The sizes to seek in an image: the training objects' both in pixels and as shares of their pictures."""
    whole = math.sqrt(shape[0] * shape[1])
    return min(sizes.pixels[0], sizes.shares[0] * whole), max(sizes.pixels[1], sizes.shares[1] * whole)


@kernel
def _with_window_widths(regions: np.ndarray) -> np.ndarray:
    result = np.empty_like(regions)
    for row in range(len(regions)):
        for column, factor in enumerate((1.0, 1.0, 1.0, 1.0, SURROUND / SLACK, SURROUND * SLACK)):
            result[row, column] = min(max(regions[row, column] * factor, -(2.0**40)), 2.0**40)
    return result


@kernel
def _as_proposals(hits: np.ndarray) -> np.ndarray:
    keys, proposals = np.empty(len(hits), np.uint64), np.empty((min(len(hits), MAX_PROPOSALS), 5), np.float32)
    for at in range(len(hits)):
        keys[at] = ~hits[at].rank
    order = falling_order(keys)
    for at in range(len(proposals)):
        hit = hits[order[at]]
        for axis in range(2):
            proposals[at, axis], proposals[at, 2 + axis] = (
                hit.box[axis] + hit.box[2 + axis] / 2,
                hit.box[2 + axis] / SURROUND,
            )
        proposals[at, 4] = hit.margin
    return proposals


class Proposer:
    """Scans with each of a model's windows. `min_size` and `max_size` are widths, and replace the model's own range."""

    def __init__(
        self,
        window: tuple[int, int],
        views: Sequence[View],
        sizes: Sizes | None,
        min_size: int | None = None,
        max_size: int | None = None,
        threads: int = 1,
    ) -> None:
        self._sizes, self._bounds = sizes, (min_size, max_size)
        by_window: dict[tuple[int, int], list[View]] = {}
        for view in views:
            by_window.setdefault(view.window or window, []).append(view)
        self._scanners = {own: proposing_scanner(own, alike, threads) for own, alike in by_window.items()}
        self._scales = functools.lru_cache(64)(self.scales_for)

    def propose(self, image: np.ndarray, regions: np.ndarray | None = None, reach: float = 0.5) -> np.ndarray:
        """Rows of centre, size and margin, best first. The widths in `regions` are those of objects."""
        regions = None if regions is None else _with_window_widths(regions)
        parts = [
            scanner.hits(image, self._scales(window, image.shape[:2]), regions, reach)
            for window, scanner in self._scanners.items()
        ]
        return _as_proposals(np.concatenate(parts) if len(parts) > 1 else parts[0])

    def scales_for(self, window: tuple[int, int], shape: tuple[int, int]) -> range:
        """The scales at which a window scans an image. They depend on its area alone, which ONNX export relies on."""
        low, high = self.widths(window, shape)
        return scales(window, math.floor(low * SURROUND / SLACK), math.ceil(high * SURROUND * SLACK))

    def widths(self, window: tuple[int, int], shape: tuple[int, ...]) -> tuple[float, float]:
        """The narrowest and the widest object that a window is to find in an image."""
        stretch = math.sqrt(window[0] / window[1])
        low, high = (size * stretch for size in size_range(self._sizes, shape)) if self._sizes else (1, 2**20)
        min_size, max_size = self._bounds
        if min_size and min_size > high / 2:  # a bound beyond the model's range takes the other end with it
            high = 2**20
        if max_size and max_size < low * 2:
            low = 1
        return min_size or low, max_size or high
