"""Naming tracks: the evidence of many frames adds up."""

import dataclasses
from collections.abc import Iterable
from typing import Literal

import numpy as np

from sparsecade.detect.detections import Detection
from sparsecade.recognition.recogniser import Recogniser

State = Literal["known", "unknown", "undetermined"]

MEMORY = 20  # faces: older ones fade, so a track that passes to someone else loses its name
PATIENCE = 10  # faces without a name, after which a track is unknown
MAX_TRACKS = 1000
_DOUBT = 0.12  # taken off the similarity of one face, and its n-th part off the mean of n
_HOLD = 0.14  # added for the name that a track has, so that a turn of the head does not lose it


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

    def update(self, frame: np.ndarray, detections: Iterable[Detection]) -> list[Detection]:
        """The detections with their track's `name`, which is None until it is known."""
        self.identified = []
        return [self._named(frame, found) for found in detections]

    def state(self, track_id: int) -> State:
        """An unknown track is still watched, and may yet become known."""
        evidence = self._tracks.get(track_id)
        if evidence and evidence.name is not None:
            return "known"
        return "unknown" if evidence and evidence.faces >= PATIENCE else "undetermined"

    def name(self, track_id: int) -> str | None:
        """The name that a track has now."""
        evidence = self._tracks.get(track_id)
        return evidence.name if evidence else None

    def forget(self, track_id: int) -> None:
        """Drop the evidence of a track that has ended."""
        self._tracks.pop(track_id, None)

    def replace(self, recogniser: Recogniser) -> None:
        """Go on with other people. A track keeps its name if that person is still enrolled; the others start anew."""
        kept = set(recogniser.names)
        self._tracks = {
            track_id: _Evidence(self._carried(evidence, recogniser), evidence.faces, evidence.name, evidence.announced)
            for track_id, evidence in self._tracks.items()
            if evidence.name in kept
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
        found = dataclasses.replace(found, name=evidence.name)
        if found.track is not None and evidence.name not in (None, evidence.announced):
            evidence.announced = evidence.name
            self.identified.append(found)
        return found

    def _weigh(self, evidence: _Evidence, similarities: np.ndarray) -> None:
        evidence.faces += 1
        count = min(evidence.faces, MEMORY)
        evidence.mean += (similarities - evidence.mean) / count
        support = evidence.mean - _DOUBT / count
        if evidence.name is not None and self.recogniser.decide(support).nearest == evidence.name:
            support += _HOLD
        evidence.name = self.recogniser.decide(support).name
