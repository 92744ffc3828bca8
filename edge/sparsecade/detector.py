"""The detector that programs call."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from msgspec.structs import replace

from sparsecade.arrays import as_grey, checked_pixels
from sparsecade.detection import Detection
from sparsecade.errors import InputError, OptionError
from sparsecade.model import DEFAULT_THRESHOLD, Model, load_model
from sparsecade.scan.grid import scales
from sparsecade.scan.grouping import group
from sparsecade.scan.scanner import Scanner

MOST_THREADS = 256


class Detector:
    """Finds one kind of object in images. One detector may be called from several threads.

    `min_size` and `max_size` bound the boxes' width in pixels; the model's window is the smallest there is.
    `threshold` is the least score to report, and 0 keeps every candidate. `threads` work on each image.
    """

    def __init__(
        self,
        model: Model,
        *,
        min_size: int | None = None,
        max_size: int | None = None,
        threshold: float | None = None,
        threads: int = 1,
    ) -> None:
        self.model = model
        self.min_size, self.max_size = min_size, max_size
        self.threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        if not 0 <= self.threshold <= 1:
            raise OptionError(f"threshold must lie between 0 and 1, not {threshold}")
        if not 1 <= threads <= MOST_THREADS:
            raise OptionError(f"threads must lie between 1 and {MOST_THREADS}, not {threads}")
        if min_size is not None and min_size < 1:
            raise OptionError(f"min_size must be positive, not {min_size}")
        if max_size is not None and max_size < (least := max(min_size or 0, model.window[0])):
            raise OptionError(f"max_size is {max_size}, below the smallest size of {least}")
        self._scales = scales(model.window, min_size, max_size)
        self._scanner = Scanner(model.window, model.views, threads)

    @classmethod
    def load(
        cls,
        model: str | Path = "face",
        *,
        min_size: int | None = None,
        max_size: int | None = None,
        threshold: float | None = None,
        threads: int = 1,
    ) -> Self:
        """A detector for a shipped model's name, or for a model file."""
        return cls(load_model(model), min_size=min_size, max_size=max_size, threshold=threshold, threads=threads)

    def detect(self, image: np.ndarray, regions: np.ndarray | None = None, reach: float = 0.5) -> list[Detection]:
        """The objects in a grey or BGR array of bytes, surest first.

        `regions` limits the scan. Each row is a rectangle's x, y, width and height, then the smallest and largest
        window width to try there. A window is scanned when its centre is within `reach` times its size of a
        rectangle: at 0.5 it touches it. It gives the same answer as in a full scan.
        """
        image = checked_pixels(image)
        if regions is not None:
            regions = np.array(regions, np.int64, order="C")
            if regions.size and regions.shape[1:] != (6,):
                raise InputError(f"regions must have the shape (n, 6), not {regions.shape}")
            regions = regions.reshape(-1, 6)
        if not 0 <= reach <= 100:
            raise InputError(f"reach must lie between 0 and 100, not {reach}")
        hits = self._scanner.hits(image, self._scales, regions, float(reach))
        if len(hits) < self.model.min_hits:
            return []
        groups = group(hits, hits["rank"].argsort(), self.model.min_hits, image.shape[1], image.shape[0])
        found = [
            Detection((int(x), int(y), int(width), int(height)), score)
            for x, y, width, height, evidence in groups.tolist()
            if (score := evidence / (evidence + self.model.halfway)) >= self.threshold
        ]
        return sorted(found, key=lambda detection: -detection.score)

    def classify(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Whether each crop, resized to one window, passes every layer."""
        return self._scanner.window_scores(self._as_windows(crops)) > -np.inf

    def grade(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """A rank for each crop: from 0 to 1 where `classify` holds, from -1 to 0 elsewhere, and higher is surer."""
        scores = self._without_exits.window_scores(self._as_windows(crops)).astype(float)
        return self.classify(crops) - 0.5 + np.arctan(scores) / np.pi

    @functools.cached_property
    def _without_exits(self) -> Scanner:
        views = [
            replace(view, layers=[replace(layer, threshold=-1e6, carry=layer.carry or 1.0) for layer in view.layers])
            for view in self.model.views
        ]
        return Scanner(self.model.window, views)

    def _as_windows(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        width, height = self.model.window
        patches = np.empty((len(crops), height, width), np.uint8)
        for patch, crop in zip(patches, map(as_grey, crops), strict=True):
            if crop.size == 0:
                raise InputError("a crop has no pixels")
            patch[:] = cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA)
        return patches
