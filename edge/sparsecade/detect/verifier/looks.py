"""From proposals to objects: each look scores and moves the best boxes so far, within a budget."""

import functools
import threading

import numpy as np

from sparsecade.detect.verifier.network import pack_network, run_network
from sparsecade.detect.verifier.pyramid import FIRST_ROW, START, Pyramid, level_table
from sparsecade.detect.verifier.suppression import LOGIT, keep_apart, move, settle
from sparsecade.jit import kernel
from sparsecade.jit.lanes import LANES, aligned
from sparsecade.model.verifier import BOX_OUTPUTS, Look, Verifier

USUAL_AREA = 640 * 480  # that a look's budget is meant for; no image gets less
MAX_AREAS = 64  # the budget grows with the image up to this many times that area
MAX_OBJECTS = 4096  # that add to a budget
DISTINCT = 0.3  # boxes with a positive logit that overlap by no more count as an object each
SAME_OBJECT = 0.55  # a candidate that overlaps a known object by more shows that object

_levels = functools.lru_cache(16)(level_table)


class _Buffers(threading.local):
    """What a thread keeps from frame to frame."""

    def __init__(self, room: int) -> None:
        self.numbers, self.pixels = aligned(2 * room, np.float32), np.empty(0, np.uint8)


def best_first(candidates: np.ndarray) -> np.ndarray:
    """The rows by falling logit."""
    return candidates[(-candidates[:, LOGIT]).argsort(kind="stable")]


@kernel
def _clear_of(candidates: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each candidate shows none of the known objects, which are candidates too."""
    clear = np.ones(len(candidates), np.bool_)
    for i in range(len(candidates)):
        for j in range(len(known)):
            shared = 1.0
            for axis in range(2):
                one, other = candidates[i, 2 + axis], known[j, 2 + axis]
                shared *= max(min(one, other, (one + other) / 2 - abs(candidates[i, axis] - known[j, axis])), 0)
            union = candidates[i, 2] * candidates[i, 3] + known[j, 2] * known[j, 3] - shared
            clear[i] &= shared <= SAME_OBJECT * union
    return clear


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
        levels, buffers = _levels(*image.shape[:2], self.verifier.channels), self._buffers
        if len(buffers.pixels) < (size := levels[-1, START] + LANES):
            buffers.pixels = np.zeros(size, np.uint8)
        source = image.reshape(-1)
        source.flags.writeable = False  # or numba would compile once for each kind of array
        spans = np.zeros((levels[-1, FIRST_ROW], 2), np.int32)
        return Pyramid(source, 1 if image.ndim == 2 else 3, self.verifier.channels, levels, buffers.pixels, spans)

    def look_at(self, pyramid: Pyramid, candidates: np.ndarray, look: Look) -> np.ndarray:
        """Every candidate after the look, in the same order."""
        outputs = np.empty((len(candidates), BOX_OUTPUTS + len(self._odds)), np.float32)
        run_network(candidates, outputs, self._buffers.numbers, *self._networks[look.network], *pyramid)
        _, width, height, _ = pyramid.levels[0].tolist()
        return move(candidates, outputs, look.carry, width, height)

    def take_look(self, pyramid: Pyramid, candidates: np.ndarray, look: Look) -> np.ndarray:
        """The best candidates after the look, best first. Each object that it finds pays for further boxes."""
        _, width, height, _ = pyramid.levels[0].tolist()
        budget = count = int(look.budget * min(max(width * height / USUAL_AREA, 1), MAX_AREAS))
        done = np.empty((0, BOX_OUTPUTS + len(self._odds)), np.float32)
        while count > len(done):
            waiting = keep_apart(candidates, look.floor, look.overlap, count)[len(done) :]
            done = best_first(np.concatenate([done, self.look_at(pyramid, waiting, look)]))
            if len(done) < count:
                break
            count = budget + look.per_object * len(keep_apart(done, 0.0, DISTINCT, MAX_OBJECTS))
        return done

    def decide(self, image: np.ndarray, proposals: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
        """Rows of centre, size, score and class, for proposals as candidates, best first.

        No look is spent on the `known` objects, which are candidates too.
        """
        pyramid, candidates = self.pyramid(image), proposals
        for look in self.verifier.looks:
            if known is not None:
                candidates = candidates[_clear_of(candidates, known)]
            if not len(candidates) or candidates[0, LOGIT] < look.floor:
                return np.empty((0, 6))
            candidates = self.take_look(pyramid, candidates, look)
        return self._scored(settle(candidates, self.verifier.overlap))

    def refine(self, image: np.ndarray, candidates: np.ndarray, looks: int = 2) -> np.ndarray:
        """Rows as from `decide`, by the last network alone. After only one look, a box lags behind its object."""
        pyramid = self.pyramid(image)
        for _ in range(looks):
            candidates = self.look_at(pyramid, candidates, self._lone_look)
        return self._scored(settle(best_first(candidates), self.verifier.overlap))

    def score_whole(self, image: np.ndarray) -> float:
        """The last network's score for the box that fills an image."""
        height, width = image.shape[:2]
        box = np.array([[width / 2, height / 2, width, height, 0]], np.float32)
        return float(self.refine(image, box, looks=1)[0, LOGIT])

    def _scored(self, objects: np.ndarray) -> np.ndarray:
        """Confidence becomes a score: its odds are divided by those of its class's threshold."""
        confidence = objects[:, LOGIT]
        objects[:, LOGIT] = confidence / (confidence + (1 - confidence) * self._odds[objects[:, 5].astype(int)])
        return objects
