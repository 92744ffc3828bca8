"""Naming tracks: the evidence of many frames adds up."""

import dataclasses
from collections.abc import Iterable
from typing import Literal

import numpy as np

from sparsecade.detect.detections import Detection, is_person, may_be_face
from sparsecade.recognition.bodies import BodyNamer, with_named_bodies
from sparsecade.recognition.recogniser import Recogniser

State = Literal["known", "unknown", "undetermined"]

MEMORY = 20  # faces: older ones fade, so a track that passes to someone else loses its name
PATIENCE = 10  # faces without a name, after which a track is unknown
MAX_TRACKS = 1000
SMALL_SAMPLE_MARGIN = 0.12  # taken off the similarity of one face, and its n-th part off the mean of n
HYSTERESIS = 0.14  # added for the name that a track has, so that a turn of the head does not lose it


@dataclasses.dataclass
class _Evidence:
    mean: np.ndarray  # similarity to each person
    faces: int = 0
    name: str | None = None
    announced: str | None = None


class TrackNamer:
    """Names one camera's tracks. After `update`, `identified` holds the detections of newly known tracks."""

    def __init__(self, recogniser: Recogniser) -> None:
        self.recogniser = recogniser
        self.identified: list[Detection] = []
        self._tracks: dict[int, _Evidence] = {}
        self._bodies = BodyNamer()

    def update(self, frame: np.ndarray, detections: Iterable[Detection]) -> list[Detection]:
        """The detections with their track's `name`, which is None until it is known. A person gets the face's."""
        self.identified = []
        named = [self._named(frame, found) if may_be_face(found) else found for found in detections]
        self._bodies.update(named, lambda track_id: self.state(track_id) == "unknown")
        return [self._named_body(found) if is_person(found.label) else found for found in named]

    def in_photo(self, image: np.ndarray, detections: Iterable[Detection]) -> list[Detection]:
        """The same for a photo, which leaves the tracks alone."""
        recogniser = self.recogniser
        return with_named_bodies(
            [recogniser.annotate(image, [found])[0] if may_be_face(found) else found for found in detections]
        )

    def state(self, track_id: int) -> State:
        """An unknown track is still watched, and may yet become known."""
        evidence = self._tracks.get(track_id)
        if self.name(track_id) is not None:
            return "known"
        return "unknown" if evidence and evidence.faces >= PATIENCE else "undetermined"

    def name(self, track_id: int) -> str | None:
        """The name that a track has now."""
        evidence = self._tracks.get(track_id)
        return self._bodies.names.get(track_id, evidence.name if evidence else None)

    def forget(self, track_id: int) -> None:
        """Drop the evidence of a track that has ended."""
        self._tracks.pop(track_id, None)
        self._bodies.forget(track_id)

    def replace(self, recogniser: Recogniser) -> None:
        """Go on with other people. A track keeps its name if that person is still enrolled; the others start anew."""
        kept = set(recogniser.names)
        for track_id in [track_id for track_id, name in self._bodies.names.items() if name not in kept]:
            self._bodies.forget(track_id)
        self._tracks = {
            track_id: _Evidence(self._carried(evidence, recogniser), evidence.faces, evidence.name, evidence.announced)
            for track_id, evidence in self._tracks.items()
            if evidence.name in kept or track_id in self._bodies.names
        }
        self.recogniser = recogniser

    def _carried(self, evidence: _Evidence, recogniser: Recogniser) -> np.ndarray:
        means = dict(zip(self.recogniser.names, evidence.mean, strict=True))
        return np.array([means.get(name, 0.0) for name in recogniser.names])

    def _evidence(self, track_id: int | None) -> _Evidence:
        """A detection that has no track yet is judged as a track's first face is."""
        fresh = _Evidence(np.zeros(len(self.recogniser.names)))
        if track_id is None:
            return fresh
        evidence = self._tracks[track_id] = self._tracks.pop(track_id, fresh)  # the first is then the longest unseen
        if len(self._tracks) > MAX_TRACKS:
            self.forget(next(iter(self._tracks)))
        return evidence

    def _named(self, frame: np.ndarray, found: Detection) -> Detection:
        evidence = self._evidence(found.track)
        similarities = self.recogniser.compare(self.recogniser.finder.locate(frame, found.box))
        if similarities is not None:
            self._weigh(evidence, similarities)
        return self._announced(dataclasses.replace(found, name=evidence.name), evidence)

    def _named_body(self, found: Detection) -> Detection:
        if found.track not in self._bodies.names:
            return found
        return self._announced(dataclasses.replace(found, name=self.name(found.track)), self._evidence(found.track))

    def _announced(self, found: Detection, evidence: _Evidence) -> Detection:
        if found.track is not None and found.name not in (None, evidence.announced):
            evidence.announced = found.name
            self.identified.append(found)
        return found

    def _weigh(self, evidence: _Evidence, similarities: np.ndarray) -> None:
        evidence.faces += 1
        count = min(evidence.faces, MEMORY)
        evidence.mean += (similarities - evidence.mean) / count
        support = evidence.mean - SMALL_SAMPLE_MARGIN / count
        if evidence.name is not None and self.recogniser.decide(support).nearest == evidence.name:
            support += HYSTERESIS
        evidence.name = self.recogniser.decide(support).name
