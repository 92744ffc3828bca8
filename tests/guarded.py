"""Runs the most extreme models on the most awkward images, with each kernel's arrays against unreadable memory.

The vector loads and stores check no index, and NUMBA_BOUNDSCHECK does not see them. Here one that leaves its array
ends the process with a segmentation fault, so the tests run this file as a process of its own.
"""

import ctypes
import itertools
import mmap

import numpy as np
from msgspec.structs import replace

from sparsecade import Detector
from sparsecade.detect.cascade import scanner
from sparsecade.detect.cascade.grid import OVERHANGING_LONG_SIDE
from sparsecade.detect.verifier import looks
from sparsecade.model.schema import MAX_SIDE, MIN_SIDE
from sparsecade.model.verifier import MAX_CROP_SIDE
from verifier_models import picture, random_network, random_verified_model

GUARD = 2**22  # bytes on each side of an array
SHAPES = [(1, 1), (2, 2), (6, 300), (300, 2), (8, 8), (15, 17), (88, 89), (130, 271)]
_protect = ctypes.CDLL(None).mprotect


def guarded_copy(array, at_end):
    """The array with its last byte just before unreadable memory, or its first just after."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * GUARD), np.uint8)
    for start in (0, GUARD + size):
        assert _protect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(GUARD), 0) == 0
    copy = np.ndarray(array.shape, array.dtype, memory, GUARD + at_end * (size - array.nbytes))
    copy[...] = array
    copy.flags.writeable = array.flags.writeable
    return copy


def guarding(kernel):
    """The kernel, run on guarded copies of its arrays: once for each of their ends."""

    def guard(value, at_end, pairs):
        if isinstance(value, np.ndarray):
            pairs.append((value, guarded_copy(value, at_end)))
            return pairs[-1][1]
        return type(value)(*(guard(part, at_end, pairs) for part in value)) if isinstance(value, tuple) else value

    def run(*arguments):
        for at_end in (False, True):
            pairs = []
            result = kernel(*(guard(argument, at_end, pairs) for argument in arguments))
        for original, copy in pairs:
            if original.flags.writeable:
                original[...] = copy
        return result

    return run


def extreme_model(seed, channels, window, side, scale):
    """It proposes every window, and multiplies its networks' weights by `scale`."""
    model, rng = random_verified_model(seed, channels, windows=[window], fine=seed % 2), np.random.default_rng(seed)
    layers = [replace(layer, threshold=-1e6) for layer in model.views[0].layers]
    network = random_network(rng, channels, len(model.classes), side)
    scaled = [
        replace(layer, scales=[min(each * scale, 1e3) for each in layer.scales]) for layer in network.convolutions
    ]
    networks = [replace(network, context=1.0 + 3 * (seed % 2), convolutions=scaled)]
    every = [replace(look, network=0, floor=-1e6, per_object=0) for look in model.verifier.looks[:2]]
    verifier = replace(model.verifier, networks=networks, looks=every)
    return replace(model, views=[replace(model.views[0], layers=layers, mirrored=True)], verifier=verifier)


def main():
    for module, names in ((scanner, "sum_blocks scan_tiles"), (looks, "look_within_budget settle")):
        for name in names.split():
            setattr(module, name, guarding(getattr(module, name)))
    windows = [
        (MIN_SIDE, MIN_SIDE),
        (MAX_SIDE, MAX_SIDE),
        (MIN_SIDE, MAX_SIDE),
        (OVERHANGING_LONG_SIDE,) * 2,
        (MAX_SIDE, 15),
    ]
    sides, total = itertools.cycle([4, 5, 7, MAX_CROP_SIDE, 18, 33]), 0
    for seed, (window, channels) in enumerate(itertools.product(windows, (1, 3))):
        detector = Detector(extreme_model(seed, channels, window, next(sides), (1, 1e9, 0)[seed % 3]), threshold=0)
        for index, (height, width) in enumerate(SHAPES):
            image = picture(seed, height, width, 1 + 2 * ((index + seed // 2) % 2))
            found = detector.find(image)
            assert np.isfinite(detector.grade([image])).all() and ((found.scores >= 0) & (found.scores <= 1)).all()
            corners, sizes = found.boxes[:, :2], found.boxes[:, 2:]
            assert ((corners >= 0) & (sizes > 0) & (corners + sizes <= (width, height))).all()
            total += len(found)
    print(total)


if __name__ == "__main__":
    main()
