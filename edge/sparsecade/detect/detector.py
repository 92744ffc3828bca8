"""The detector that programs call."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from sparsecade.detect.detections import NOTHING, Detection, Detections
from sparsecade.detect.methods import CascadeAlone, CascadeAndVerifier, Found
from sparsecade.errors import InputError, OptionError
from sparsecade.io.arrays import checked_pixels
from sparsecade.jit import kernel
from sparsecade.jit.sorting import falling_order
from sparsecade.model.loading import load_model
from sparsecade.model.schema import DEFAULT_THRESHOLD, Model

MAX_THREADS = 256


def _checked_regions(regions: np.ndarray | None) -> np.ndarray | None:
    if regions is None:
        return None
    regions = np.array(regions, np.int64, order="C")
    if regions.size and regions.shape[1:] != (6,):
        raise InputError(f"regions must have the shape (n, 6), not {regions.shape}")
    return regions.reshape(-1, 6)


def _checked_crops(crops: Sequence[np.ndarray]) -> list[np.ndarray]:
    checked = [checked_pixels(crop) for crop in crops]
    if not all(crop.size for crop in checked):
        raise InputError("a crop has no pixels")
    return checked


@kernel
def _sorted_from(boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, threshold: float) -> Found:
    """What reaches the threshold, surest first."""
    order, count = falling_order(scores), 0
    kept = np.empty_like(boxes), np.empty_like(scores), np.empty_like(classes)
    for at in order:
        if scores[at] < threshold:
            break
        for column in range(4):
            kept[0][count, column] = boxes[at, column]
        kept[1][count], kept[2][count], count = scores[at], classes[at], count + 1
    return kept[0][:count], kept[1][:count], kept[2][:count]


class Detector:
    """Finds a model's objects in images. One detector may be called from several threads.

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
        if not 1 <= threads <= MAX_THREADS:
            raise OptionError(f"threads must lie between 1 and {MAX_THREADS}, not {threads}")
        if min_size is not None and min_size < 1:
            raise OptionError(f"min_size must be positive, not {min_size}")
        if max_size is not None and max_size < (least := max(min_size or 0, model.window[0])):
            raise OptionError(f"max_size is {max_size}, below the smallest size of {least}")
        self.threads = threads
        self._method = (CascadeAndVerifier if model.verifier else CascadeAlone)(model, min_size, max_size, threads)
        self._labels = np.array(model.classes, object)

    def __reduce__(self) -> tuple:
        """Pickled as its model and options; the packed forms are made again."""
        options = {name: getattr(self, name) for name in ("min_size", "max_size", "threshold", "threads")}
        return functools.partial(type(self), **options), (self.model,)

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels that detections can have."""
        return tuple(self.model.classes)

    @property
    def window(self) -> tuple[int, int]:
        """The width and height of the model's window."""
        return self.model.window

    @property
    def smallest(self) -> int:
        """The width of the smallest window that is scanned."""
        return max(self.min_size or 0, self.model.window[0])

    @property
    def needs_colour(self) -> bool:
        """Whether the model does better on a colour image than on its grey."""
        return self.model.verifier is not None and self.model.verifier.channels == 3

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
        return self.find(image, regions, reach).as_list()

    def find(
        self,
        image: np.ndarray,
        regions: np.ndarray | None = None,
        reach: float = 0.5,
        threshold: float | None = None,
        *,
        known: np.ndarray | None = None,
    ) -> Detections:
        """What `detect` gives, as arrays. A `threshold` replaces the detector's own for this call.

        A verifier spends no time on the objects whose boxes are `known`.
        """
        image = checked_pixels(image)
        if not 0 <= reach <= 100:
            raise InputError(f"reach must lie between 0 and 100, not {reach}")
        found = self._method.find(image, _checked_regions(regions), float(reach), known)
        return self._surest_first(found, threshold)

    def refine(self, image: np.ndarray, boxes: np.ndarray, threshold: float | None = None) -> Detections:
        """The objects that the verifier sees at about these boxes, with no scan. A model without one sees none."""
        if not isinstance(self._method, CascadeAndVerifier):
            return NOTHING
        return self._surest_first(self._method.refine(checked_pixels(image), boxes), threshold)

    def _surest_first(self, found: Found, threshold: float | None) -> Detections:
        boxes, scores, classes = _sorted_from(*found, float(self.threshold if threshold is None else threshold))
        return Detections(boxes, scores, self._labels[classes]) if len(scores) else NOTHING

    def classify(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Whether each crop, taken whole, shows an object."""
        return self._method.classify(_checked_crops(crops))

    def grade(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """A rank for each crop: from 0 to 1 where `classify` holds, from -1 to 0 elsewhere, and higher is surer."""
        return self._method.grade(_checked_crops(crops))

    def warm_up(self) -> None:
        """Compile or load every kernel, so that no image waits for one."""
        self.find(np.zeros((512, 512, 3), np.uint8))
        self._method.warm_up()
