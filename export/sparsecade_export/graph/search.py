"""Which scales a detector scans in an image, as the runtime itself decides it."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sparsecade.detect.cascade.grid import CELL, LONG_SIDE, OVERHANGING_LONG_SIDE, STEPS, scales
from sparsecade.detect.detector import Detector
from sparsecade.detect.proposals import PROPOSING_STEPS, Proposer
from sparsecade.io.arrays import MAX_PIXELS
from sparsecade_export.graph.atlas import OVERHANG
from sparsecade_export.graph.builder import Value, constant

Window = tuple[int, int]
Ranges = tuple[range, ...]


class Search(NamedTuple):
    """A detector's different windows, and for an image's area the scales of each."""

    windows: list[Window]
    steps: list[int]
    proposing: bool
    scales: Callable[[int], Ranges]

    def overhang(self, size: int) -> int:
        """The lattice points by which a window may leave the image, along a side of this size."""
        return OVERHANG if size >= (OVERHANGING_LONG_SIDE if self.proposing else LONG_SIDE) else CELL

    def least_side(self, size: int) -> int:
        """The shortest side of a lattice that holds a window's side of this size."""
        return size - self.proposing * self.overhang(size)


def search_of(detector: Detector) -> Search:
    """With the detector's own bounds on sizes."""
    model, bounds = detector.model, (detector.min_size, detector.max_size)
    if not model.verifier:
        searched = scales(model.window, *bounds)
        return Search([model.window], sorted({scale % STEPS for scale in searched}), False, lambda _: (searched,))
    windows = list(dict.fromkeys(view.window or model.window for view in model.views))
    proposer = Proposer(model.window, model.views, model.sizes, *bounds)

    @functools.cache
    def for_area(area: int) -> Ranges:
        return tuple(_from_first_scanned(proposer.scales_for(window, (area, 1))) for window in windows)

    return Search(windows, list(PROPOSING_STEPS), True, for_area)


def _from_first_scanned(searched: range) -> range:
    """Or the largest octave might be summed for a scale that a proposing cascade leaves out."""
    return searched[1:] if len(searched) > 1 and searched.start % STEPS not in PROPOSING_STEPS else searched


def _changes(search: Search, low: int, high: int) -> Iterator[int]:
    """The areas above `low`, up to `high`, whose scales differ from those of one pixel less."""
    if search.scales(low) == search.scales(high):
        return
    if high == low + 1:
        yield high
    else:
        yield from _changes(search, low, middle := (low + high) // 2)
        yield from _changes(search, middle, high)


def scale_ranges(search: Search, area: Value) -> Value:
    """For each window its first scale and the one after its last. The graph looks them up in a table by area."""
    samples = np.unique(np.geomspace(1, MAX_PIXELS, 100).astype(int)).tolist()
    changes = [area for pair in itertools.pairwise(samples) for area in _changes(search, *pair)]
    table = [[(each.start, each.stop) for each in search.scales(area)] for area in (1, *changes)]
    return constant(table, np.int32, "scales")[(area >= constant([0, *changes], np.int32, "scale_areas")).count() - 1]
