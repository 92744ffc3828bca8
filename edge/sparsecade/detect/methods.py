"""The two ways from an image to scored boxes: the cascade alone, and the cascade before a verifier."""

import functools
import threading
from collections.abc import Sequence

import cv2
import numpy as np
from msgspec.structs import replace

from sparsecade.detect.cascade.grid import scales
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.detect.grouping import vote
from sparsecade.detect.proposals import Proposer
from sparsecade.detect.verifier.looks import Judge
from sparsecade.errors import InputError
from sparsecade.io.arrays import as_grey
from sparsecade.jit import kernel
from sparsecade.jit.pixels import flat_pixels, grey_row
from sparsecade.model.schema import DEFAULT_THRESHOLD, Model

_FAR = 1e9  # pixels
Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # boxes, scores and class numbers, in no set order


def _as_candidates(boxes: np.ndarray) -> np.ndarray:
    rows = boxes.tolist()
    if not all(w >= 0 and h >= 0 and abs(x) + abs(y) + w + h < _FAR for x, y, w, h in rows):
        raise InputError("a box has a negative size, or lies nowhere near the image")
    return np.array([(x + w / 2, y + h / 2, w, h, 0) for x, y, w, h in rows], np.float32).reshape(-1, 5)


class CascadeAlone:
    """The windows that pass every layer vote for boxes of the window's shape."""

    def __init__(self, model: Model, min_size: int | None, max_size: int | None, threads: int) -> None:
        self._model, self._scales = model, scales(model.window, min_size, max_size)
        self._scanner = Scanner(model.window, model.views, threads)

    def find(self, image: np.ndarray, regions: np.ndarray | None, reach: float, known: np.ndarray | None) -> Found:
        hits = self._scanner.hits(image, self._scales, regions, reach)
        return vote(hits, self._model.min_hits, self._model.halfway, image.shape)

    def classify(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        return self._scanner.window_scores(self._as_windows(crops)) > -np.inf

    def grade(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        scores = self._without_exits.window_scores(self._as_windows(crops)).astype(float)
        return self.classify(crops) - 0.5 + np.arctan(scores) / np.pi

    def warm_up(self) -> None:
        self.classify([np.zeros((1, 1), np.uint8)])

    @functools.cached_property
    def _without_exits(self) -> Scanner:
        views = [
            replace(view, layers=[replace(layer, threshold=-1e6, carry=layer.carry or 1.0) for layer in view.layers])
            for view in self._model.views
        ]
        return Scanner(self._model.window, views)

    def _as_windows(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        width, height = self._model.window
        patches = np.empty((len(crops), height, width), np.uint8)
        for patch, crop in zip(patches, crops, strict=True):
            patch[:] = cv2.resize(as_grey(crop), (width, height), interpolation=cv2.INTER_AREA)
        return patches


@kernel
def _to_grey(pixels: np.ndarray, grey: np.ndarray) -> None:
    grey_row(pixels, grey)


class _Grey(threading.local):
    """A thread's grey copy of its last image. OpenCV would start threads of its own, and clear fresh memory."""

    def __init__(self) -> None:
        self._pixels = np.empty(0, np.uint8)

    def of(self, image: np.ndarray) -> np.ndarray:
        if len(self._pixels) < (size := image.size // 3):
            self._pixels = np.empty(size, np.uint8)
        _to_grey(flat_pixels(image), grey := self._pixels[:size])
        return grey.reshape(image.shape[:2])


class CascadeAndVerifier:
    """The cascade proposes, and the verifier decides."""

    def __init__(self, model: Model, min_size: int | None, max_size: int | None, threads: int) -> None:
        assert model.verifier
        self._proposer = Proposer(model.window, model.views, model.sizes, min_size, max_size, threads)
        self._judge = Judge(model.verifier)
        self._grey = _Grey()
        self._narrowest, self._widest = float(min_size or 0), float(max_size or np.inf)

    def find(self, image: np.ndarray, regions: np.ndarray | None, reach: float, known: np.ndarray | None) -> Found:
        scanned = self._grey.of(image) if regions is None and image.ndim == 3 else image  # once, for all who read grey
        image = image if self._judge.verifier.channels == 3 else scanned
        proposals = self._proposer.propose(scanned, regions, reach)
        if not len(proposals):
            return np.empty((0, 4), np.int64), np.empty(0), np.empty(0, np.int64)
        objects = self._judge.decide(image, proposals, None if known is None else _as_candidates(known))
        return _as_found(objects, self._narrowest, self._widest, *image.shape[:2])

    def refine(self, image: np.ndarray, boxes: np.ndarray) -> Found:
        objects = self._judge.refine(image, _as_candidates(boxes))
        return _as_found(objects, self._narrowest, self._widest, *image.shape[:2])

    def classify(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        return self.grade(crops) >= 0

    def grade(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        return 2 * (np.array([self._judge.score_whole(crop) for crop in crops]) - DEFAULT_THRESHOLD)

    def warm_up(self) -> None:
        image, box = np.zeros((8, 8), np.uint8), np.ones((1, 4))
        self._judge.decide(image, _as_candidates(box), _as_candidates(8 * box))
        self.refine(image, box)
        self.find(image, np.array([[0, 0, 8, 8, 0, 8]]), 0.5, None)


@kernel
def _as_found(objects: np.ndarray, narrowest: float, widest: float, height: int, width: int) -> Found:
    """The verifier's objects of a wanted width, with boxes of whole pixels inside the image."""
    boxes, scores = np.empty((len(objects), 4), np.int64), np.empty(len(objects))
    classes, count = np.empty(len(objects), np.int64), 0
    for row in objects:
        for axis, side in enumerate((width, height)):
            start = max(np.floor(row[axis] - row[2 + axis] / 2 + 0.5), 0)
            stop = min(np.floor(row[axis] + row[2 + axis] / 2 + 0.5), side)
            boxes[count, axis], boxes[count, 2 + axis] = start, stop - start
        scores[count], classes[count] = row[4], row[5]
        count += narrowest <= np.rint(row[2]) <= widest
    return boxes[:count], scores[:count], classes[:count]
