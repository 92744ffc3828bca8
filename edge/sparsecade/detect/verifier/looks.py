"""From proposals to objects: each look scores and moves the best boxes so far, within a budget."""

import functools
import threading
from typing import Any

import numpy as np

from sparsecade.detect.verifier.crops import TABLE_ROWS
from sparsecade.detect.verifier.network import GROUP, PackedNetwork, pack_network, run_network
from sparsecade.detect.verifier.pyramid import FIRST_ROW, START, Pyramid, level_table
from sparsecade.detect.verifier.suppression import LOGIT, best_first, clear_of, keep_apart, move, settle
from sparsecade.jit import kernel
from sparsecade.jit.lanes import LANES, aligned
from sparsecade.jit.pixels import flat_pixels
from sparsecade.model.verifier import Look, Verifier

USUAL_AREA = 640 * 480  # that a look's budget is meant for; no image gets less
MAX_AREAS = 64  # the budget grows with the image up to this many times that area
MAX_OBJECTS = 4096  # that add to a budget
DISTINCT = 0.3  # boxes with a positive logit that overlap by no more count as an object each
SAME_OBJECT = 0.55  # a candidate that overlaps a known object by more shows that object

_levels = functools.lru_cache(16)(level_table)


class _Buffers(threading.local):
    """What a thread keeps from frame to frame."""

    def __init__(self, room: int) -> None:
        self.levels, self.pixels = aligned(2 * room, np.uint8), np.empty(0, np.uint8)


@kernel
def look_within_budget(
    candidates: np.ndarray,
    floor: float,
    overlap: float,
    budget: int,
    per_object: int,
    carry: float,
    memory: np.ndarray,
    *fields: object,
) -> np.ndarray:
    """The first candidates after a look, in their order. Each object that it finds pays for further ones.

    `fields` are a packed network's and then a pyramid's. They come one by one because numba takes longer to look into
    a named tuple than to judge a crop.
    """
    network, pyramid = PackedNetwork(*fields[:8]), Pyramid(*fields[8:])  # type: ignore[arg-type]
    table = np.zeros((TABLE_ROWS, 3 * network.side + LANES), np.int32)
    outputs = np.empty((GROUP, network.outputs + -network.outputs % LANES), np.float32)
    done = np.empty((min(len(candidates), budget + per_object * MAX_OBJECTS), network.outputs), np.float32)
    seen, count = 0, budget
    while count > seen:
        chosen = keep_apart(candidates, floor, overlap, count)
        for first in range(seen, len(chosen), GROUP):
            boxes = chosen[first : first + GROUP]
            run_network(network, pyramid, boxes, table, memory, outputs)
            move(boxes, outputs, carry, pyramid.levels[0], done[first:])
        seen = len(chosen)
        if seen < count or not per_object:
            break
        count = budget + per_object * len(keep_apart(best_first(done[:seen]), 0.0, DISTINCT, min(seen, MAX_OBJECTS)))
    return done[:seen]


class Judge:
    """Runs a model's verifier. One judge may be called from several threads."""

    def __init__(self, verifier: Verifier) -> None:
        self.verifier = verifier
        self._networks = [pack_network(network, verifier.channels) for network in verifier.networks]
        self._buffers = _Buffers(max(network.room for network in self._networks))
        thresholds = np.array(verifier.thresholds)
        self._odds = thresholds / (1 - thresholds)
        self._lone_look = Look(
            network=verifier.looks[-1].network, floor=0, overlap=1, budget=1, per_object=0, carry=0.0
        )

    def pyramid(self, image: np.ndarray) -> Pyramid:
        """An empty pyramid of an image from `checked_pixels`. It lasts until this thread asks for the next."""
        channels, buffers = 1 if image.ndim == 2 else 3, self._buffers
        kept = min(channels, self.verifier.channels)
        levels = _levels(*image.shape[:2], kept)
        if len(buffers.pixels) < (size := levels[-1, START] + LANES):
            buffers.pixels = np.zeros(size, np.uint8)
        spans = np.zeros((levels[-1, FIRST_ROW], 2), np.int32)
        return Pyramid(flat_pixels(image), channels, kept, levels, buffers.pixels, spans)

    def look_at(self, pyramid: Pyramid, candidates: np.ndarray, look: Look) -> np.ndarray:
        """Every candidate after the look, in the same order."""
        return self._look(pyramid, candidates, look, -np.inf, 1.0, len(candidates), 0)

    def take_look(self, pyramid: Pyramid, candidates: np.ndarray, look: Look) -> np.ndarray:
        """The best candidates after the look, best first."""
        _, width, height, _ = pyramid.levels[0].tolist()
        budget = int(look.budget * min(max(width * height / USUAL_AREA, 1), MAX_AREAS))
        rules = float(look.floor), float(look.overlap), budget, look.per_object
        return best_first(self._look(pyramid, candidates, look, *rules))

    def decide(self, image: np.ndarray, proposals: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
        """Rows of centre, size, score and class, for proposals as candidates, best first.

        No look is spent on the `known` objects, which are candidates too.
        """
        pyramid, candidates = self.pyramid(image), proposals
        for look in self.verifier.looks:
            if known is not None:
                candidates = clear_of(candidates, known, SAME_OBJECT)
            if not len(candidates):
                return np.empty((0, 6))
            candidates = self.take_look(pyramid, candidates, look)
        return settle(candidates, self.verifier.overlap, self._odds)

    def refine(self, image: np.ndarray, candidates: np.ndarray, looks: int = 2) -> np.ndarray:
        """Rows as from `decide`, by the last network alone. After only one look, a box lags behind its object."""
        pyramid = self.pyramid(image)
        for _ in range(looks):
            candidates = self.look_at(pyramid, candidates, self._lone_look)
        return settle(best_first(candidates), self.verifier.overlap, self._odds)

    def score_whole(self, image: np.ndarray) -> float:
        """The last network's score for the box that fills an image."""
        height, width = image.shape[:2]
        box = np.array([[width / 2, height / 2, width, height, 0]], np.float32)
        return float(self.refine(image, box, looks=1)[0, LOGIT])

    def _look(self, pyramid: Pyramid, candidates: np.ndarray, look: Look, *rules: Any) -> np.ndarray:
        network = self._networks[look.network]
        return look_within_budget(candidates, *rules, float(look.carry), self._buffers.levels, *network, *pyramid)
