"""A photo or a frame through detection, tracking, eyes and names: for the command line and the service alike."""

import functools
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparsecade.detect.detections import FACE, Detection, Detections, may_be_face
from sparsecade.detect.detector import Detector
from sparsecade.video.lines import Crossing, Line
from sparsecade.video.motion import Region
from sparsecade.video.sources import Frame
from sparsecade.video.tracks import LIFETIME, Track
from sparsecade.video.watcher import Watcher, warm_up
from sparsecade.video.zones import Zone

if TYPE_CHECKING:
    from sparsecade.eyes import EyeFinder
    from sparsecade.recognition import Recogniser, TrackNamer

Annotate = Callable[[np.ndarray, list[Detection]], list[Detection]]


class Observation(NamedTuple):
    """What one frame showed. Its tracks are the live ones, which later frames change."""

    frame: Frame
    detections: list[Detection]
    tracks: list[Track]  # all confirmed ones that have not ended
    entered: list[Track]
    left: list[Track]
    identified: list[Track]  # whose name is new
    crossings: list[Crossing]
    regions: list[Region]


class Pipeline:
    """All steps for one source. `photo` may be called from several threads at once, `frame` from one at a time."""

    def __init__(
        self,
        detectors: Sequence[Detector],
        *,
        zones: Iterable[Zone] = (),
        lines: Iterable[Line] = (),
        motion: bool = True,
        lifetime: float = LIFETIME,
        eyes: bool = False,
        recogniser: "Recogniser | None" = None,
    ) -> None:
        self.detectors, self.lines, self.motion = tuple(detectors), tuple(lines), motion
        self._new_watcher = functools.partial(
            Watcher, self.detectors, zones=tuple(zones), lines=self.lines, motion=motion, lifetime=lifetime
        )
        self._watcher = self._new_watcher()
        self._finder: EyeFinder | None = None
        self._namer: TrackNamer | None = None
        self._naming = threading.Lock()  # over the namer and the tracks' names
        if eyes:
            from sparsecade import eyes as eye_finding  # here and below, so that plain detection starts sooner

            self._finder = eye_finding.EyeFinder.load()
        self.use_recogniser(recogniser)

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels that detections can have."""
        return tuple(dict.fromkeys(label for detector in self.detectors for label in detector.classes))

    @property
    def needs_colour(self) -> bool:
        """Whether any detector does better on colour than on grey."""
        return any(detector.needs_colour for detector in self.detectors)

    @property
    def fields(self) -> tuple[str, ...]:
        """Which of a detection's optional fields are filled in."""
        return ("eyes",) * (self._finder is not None) + ("name",) * (self._namer is not None)

    @property
    def counts(self) -> Counter[tuple[str, str, str | None]]:
        """The crossings since the last `reset`, by line, direction and label."""
        return self._watcher.counts

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that no frame waits for one."""
        for detector in self.detectors:
            warm_up(detector)

    def use_recogniser(self, recogniser: "Recogniser | None") -> None:
        """Name these people from now on, and forget all others. Any thread may call this."""
        with self._naming:
            if recogniser is None:
                self._namer = None
            elif self._namer:
                self._namer.replace(recogniser)
            else:
                from sparsecade import recognition

                self._namer = recognition.TrackNamer(recogniser)
            for track in self._watcher.tracks:
                if recogniser is None or track.name not in recogniser.names:
                    track.name = None

    def photo(self, image: np.ndarray) -> list[Detection]:
        """The objects in a photo, surest first."""
        detections = functools.reduce(Detections.merged, (each.find(image) for each in self.detectors)).as_list()
        if self._finder:
            detections = self._annotated(image, detections, self._finder.annotate)
        if namer := self._namer:
            detections = self._annotated(image, detections, namer.in_photo, people=True)
        return detections

    def frame(self, frame: Frame) -> Observation:
        """Take the source's next frame."""
        watcher, identified = self._watcher, []
        image = frame.image if self.needs_colour else frame.grey
        detections = watcher.update(image, frame.seconds)
        if self._finder:
            detections = self._annotated(image, detections, self._finder.annotate)
        with self._naming:
            if namer := self._namer:
                for track in watcher.left:
                    namer.forget(track.id)
                detections = self._annotated(image, detections, namer.update, people=True)
                for track in watcher.tracks:
                    track.name = namer.name(track.id)
                announced = {found.track for found in namer.identified}
                identified = [track for track in watcher.tracks if track.id in announced]
        return Observation(
            frame,
            detections,
            watcher.tracks,
            watcher.entered,
            watcher.left,
            identified,
            watcher.crossings,
            watcher.regions,
        )

    def finish(self) -> list[Track]:
        """End all tracks and return them. The next frame is a first frame, and ids go on rising."""
        with self._naming:
            ended = self._watcher.finish()
            if self._namer:
                for track in ended:
                    self._namer.forget(track.id)
        return ended

    def reset(self) -> None:
        """Get ready for another source, whose ids start at 1."""
        self.finish()
        self._watcher = self._new_watcher()

    def _annotated(
        self, image: np.ndarray, detections: list[Detection], annotate: Annotate, people: bool = False
    ) -> list[Detection]:
        """The detections after `annotate` has seen the faces and, if asked, the people.

        Where a detector has the class `face`, no other class is taken for one.
        """
        only_faces = FACE in self.classes
        chosen = [each.label == FACE or not only_faces if may_be_face(each) else people for each in detections]
        annotated = iter(annotate(image, list(itertools.compress(detections, chosen))))
        return [next(annotated) if taken else each for each, taken in zip(detections, chosen, strict=True)]


class CropPipeline(Pipeline):
    """For pictures and frames that are each one face, already cut out. Its box is the whole picture."""

    def photo(self, image: np.ndarray) -> list[Detection]:
        height, width = image.shape[:2]
        name = self._namer.recogniser.identify(image).name if self._namer else None
        return [Detection((0, 0, width, height), 1.0, name=name)]

    def frame(self, frame: Frame) -> Observation:
        return Observation(frame, self.photo(frame.grey), [], [], [], [], [], [])
