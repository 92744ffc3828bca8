"""Where windows lie: scales, lattices and cells.

Scale k enlarges the model's window by `RATIOS[k % STEPS] * unit`, where `unit = 2 ** (k // STEPS)` pixels. Its taps
and its windows lie on a lattice of that unit, so an octave reads the integral image at every `unit`-th pixel only.
A cell is a block of 4x4 neighbouring windows. Coarse layers judge a whole cell by one window, its anchor.
"""

import functools

import numpy as np

from sparsecade.jit import kernel
from sparsecade.model.features import scaled_window

STEPS = 4
RATIOS = tuple(2 ** (step / STEPS) for step in range(STEPS))
CELL = 4
ANCHOR = 2  # the anchor's place in its cell, across and down; a mirrored cascade's is 1 across
FIRST_CELL = -2  # windows overhang the image, whose edge is repeated, by up to two cells...
LONG_SIDE = 24  # ...along a side of this many lattice units or more, and by one cell along a shorter side
OVERHANGING_LONG_SIDE = 14  # the same for a scan before a verifier, whose windows may also exceed the image
LARGEST_AREA = 2**23  # pixels in a window, so that its sum fits 31 bits
FLAT_VARIANCE = 4.0  # a window with less is background
VARIANCE_FLOOR = 16.0  # of the variance that normalises a window


def lattice_windows(window: tuple[int, int]) -> np.ndarray:
    """The window's width and height in lattice units, (STEPS, 2)."""
    return np.array([scaled_window(window, ratio) for ratio in RATIOS])


@functools.lru_cache(64)
def _widths(window: tuple[int, int]) -> np.ndarray:
    sizes = np.concatenate([lattice_windows(window) << octave for octave in range(10)])
    return sizes[sizes.prod(axis=1) <= LARGEST_AREA, 0]


def scales(window: tuple[int, int], min_size: int | None = None, max_size: int | None = None) -> range:
    """The scales whose widths lie between the two sizes, or else the one nearest to them."""
    widths = _widths(window)
    low, high = min_size or 1, max_size or int(widths[-1])
    inside = np.flatnonzero((widths >= low) & (widths <= high))
    if len(inside) == 0:
        inside = np.abs(widths - (low + high) / 2).argmin(keepdims=True)
    return range(inside[0], inside[-1] + 1)


@kernel
def cell_ranges(
    regions: np.ndarray,
    reach: float,
    sizes: np.ndarray,
    first: int,
    stop: int,
    width: int,
    height: int,
    overhanging: bool,
) -> np.ndarray:
    """The cells that hold a window whose centre is within `reach` windows of a region.

    Regions are rows of x, y, width, height, smallest and largest window width; `sizes` is `lattice_windows`,
    with zeros for a step that is not scanned.
    The result has rows of scale, left, top, right and bottom cell, the last two exclusive, by rising scale.
    """
    ranges = np.empty((len(regions) * (stop - first), 5), np.int64)
    count = 0
    for scale in range(first, stop):
        unit = 1 << scale // STEPS
        for index in range(len(regions)):
            wanted = (
                sizes[scale % STEPS, 0] > 0 and regions[index, 4] <= sizes[scale % STEPS, 0] * unit <= regions[index, 5]
            )
            for axis in range(2):
                size, side = sizes[scale % STEPS, axis], (height if axis else width) // unit
                start = regions[index, axis] / unit - size * (0.5 + reach)
                end = start + regions[index, axis + 2] / unit + size * 2 * reach
                overhang = 2 if size >= (OVERHANGING_LONG_SIDE if overhanging else LONG_SIDE) else 1
                low = max(int(np.ceil(min(max(start, -1e9), 1e9))) // CELL, -overhang)
                high = int(np.floor(min(max(end, -1e9), side - size + overhang * CELL - 3))) // CELL + 1
                ranges[count, 1 + axis], ranges[count, 3 + axis] = low, high
                wanted &= size <= side + overhanging * overhang * CELL and low < high and regions[index, axis + 2] > 0
            ranges[count, 0] = scale
            count += wanted
    return ranges[:count]
