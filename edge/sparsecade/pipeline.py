"""What is looked for in each photo and each frame."""

import numpy as np

from sparsecade.detect.detections import Detection
from sparsecade.detect.detector import Detector
from sparsecade.video.watcher import Watcher


class Search:
    """Plain detection. A subclass adds to the detections, and names in `fields` what it fills in."""

    fields: tuple[str, ...] = ()

    def __init__(self, detector: Detector, *, motion: bool = True) -> None:
        self.detector, self.motion = detector, motion

    def in_photo(self, image: np.ndarray) -> list[Detection]:
        """Called from several threads at once, with a grey image."""
        return self.detector.detect(image)

    def new_watcher(self) -> Watcher:
        """Called at the start of each video."""
        return Watcher(self.detector, motion=self.motion)

    def in_frame(self, watcher: Watcher, image: np.ndarray, seconds: float) -> list[Detection]:
        return watcher.update(image, seconds)


class EyeSearch(Search):
    """Faces with their eyes."""

    fields = ("eyes",)

    def __init__(self, detector: Detector, *, motion: bool = True) -> None:
        from sparsecade.eyes import EyeFinder

        super().__init__(detector, motion=motion)
        self._finder = EyeFinder.load()

    def in_photo(self, image: np.ndarray) -> list[Detection]:
        return self._finder.annotate(image, super().in_photo(image))

    def in_frame(self, watcher: Watcher, image: np.ndarray, seconds: float) -> list[Detection]:
        return self._finder.annotate(image, super().in_frame(watcher, image, seconds))
