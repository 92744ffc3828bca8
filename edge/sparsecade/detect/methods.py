"""The two ways from an image to scored boxes: the cascade alone, and the cascade before a verifier."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np
from msgspec.structs import replace

from sparsecade.detect.cascade.grid import scales
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.detect.grouping import vote
from sparsecade.detect.proposals import Proposer
from sparsecade.detect.verifier.looks import Judge
from sparsecade.io.arrays import as_grey
from sparsecade.model.schema import DEFAULT_THRESHOLD, Model

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # boxes, scores and class numbers, in no set order


class CascadeAlone:
    """The windows that pass every layer vote for boxes of the window's shape."""

    def __init__(self, model: Model, min_size: int | None, max_size: int | None, threads: int) -> None:
        self._model, self._scales = model, scales(model.window, min_size, max_size)
        self._scanner = Scanner(model.window, model.views, threads)

    def find(self, image: np.ndarray, regions: np.ndarray | None, reach: float) -> Found:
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


class CascadeAndVerifier:
    """The cascade proposes, and the verifier decides."""

    def __init__(self, model: Model, min_size: int | None, max_size: int | None, threads: int) -> None:
        assert model.verifier
        self._proposer = Proposer(model.window, model.views, model.sizes, min_size, max_size, threads)
        self._judge = Judge(model.verifier)
        self._narrowest, self._widest = min_size or 0, max_size or np.inf

    def find(self, image: np.ndarray, regions: np.ndarray | None, reach: float) -> Found:
        proposals = self._proposer.propose(image, regions, reach)
        if not len(proposals):
            return np.empty((0, 4), np.int64), np.empty(0), np.empty(0, np.int64)
        objects = self._judge.decide(image, proposals)
        widths = objects[:, 2].round()
        objects = objects[(widths >= self._narrowest) & (widths <= self._widest)]
        centres, halves, size = objects[:, :2], objects[:, 2:4] / 2, image.shape[1::-1]
        starts, stops = (
            np.maximum(np.floor(centres - halves + 0.5), 0),
            np.minimum(np.floor(centres + halves + 0.5), size),
        )
        return (
            np.concatenate([starts, stops - starts], axis=1).astype(np.int64),
            objects[:, 4],
            objects[:, 5].astype(np.int64),
        )

    def classify(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        return self.grade(crops) >= 0

    def grade(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        return 2 * (np.array([self._judge.score_whole(crop) for crop in crops]) - DEFAULT_THRESHOLD)

    def warm_up(self) -> None:
        self._judge.decide(np.zeros((8, 8), np.uint8), np.ones((1, 5), np.float32))
