"""The searches of `sparsecade identify`."""

import numpy as np

from sparsecade.detect.detections import Detection
from sparsecade.detect.detector import Detector
from sparsecade.pipeline import Search
from sparsecade.recognition.recogniser import Recogniser
from sparsecade.recognition.tracks import TrackNamer
from sparsecade.video.watcher import Watcher


class NameSearch(Search):
    """Faces with their names. In a video, a name belongs to a track."""

    fields = ("name",)

    def __init__(self, detector: Detector, recogniser: Recogniser, *, motion: bool = True) -> None:
        super().__init__(detector, motion=motion)
        self._recogniser, self._namer = recogniser, TrackNamer(recogniser)

    def in_photo(self, image: np.ndarray) -> list[Detection]:
        return self._recogniser.annotate(image, super().in_photo(image))

    def new_watcher(self) -> Watcher:
        self._namer = TrackNamer(self._recogniser)  # track numbers start again
        return super().new_watcher()

    def in_frame(self, watcher: Watcher, image: np.ndarray, seconds: float) -> list[Detection]:
        detections = self._namer.update(image, super().in_frame(watcher, image, seconds))
        for track in watcher.left:
            self._namer.forget(track.id)
        return detections


class CropSearch(NameSearch):
    """Each picture or frame is one face, and its box is the whole of it."""

    def in_photo(self, image: np.ndarray) -> list[Detection]:
        height, width = image.shape[:2]
        return [Detection((0, 0, width, height), 1.0, name=self._recogniser.identify(image).name)]

    def in_frame(self, watcher: Watcher, image: np.ndarray, seconds: float) -> list[Detection]:
        return self.in_photo(image)
