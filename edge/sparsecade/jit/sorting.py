"""Sorting inside kernels. numba's own `argsort` takes seconds to compile."""

import numpy as np

from sparsecade.jit import kernel


@kernel
def falling_order(keys: np.ndarray) -> np.ndarray:
    """The indices by falling key, from a merge sort. Equal keys keep their order."""
    count, run = len(keys), 1
    order, merged = np.empty(count, np.uint32), np.empty(count, np.uint32)
    for at in range(count):
        order[at] = at
    while run < count:
        for start in range(0, count, 2 * run):
            i, j, stop = start, start + run, min(start + 2 * run, count)
            for at in range(start, stop):
                later = j < stop and (i == start + run or keys[order[j]] > keys[order[i]])
                merged[at] = order[j if later else i]
                i, j = i + (not later), j + later
        order, merged, run = merged, order, 2 * run
    return order
