"""Passing a face's name to the person whose box holds it."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

from sparsecade.detect.detections import Box, Detection, is_person, may_be_face

OVERHANG = 0.3  # of a face's size, by which it may stick out of its person's box
LOWEST = 0.6  # share of a person's height, above which the face's centre lies
SMALLEST = 0.05  # of a person's height, under which a face is someone's behind
CLEARLY_NEARER = 0.5  # of a face's size: the lead that one pairing needs over another


def faces_and_bodies(detections: Sequence[Detection]) -> Iterator[tuple[Detection, Detection]]:
    """Each face with its person, where neither has a rival that fits nearly as well."""
    faces = [each for each in detections if may_be_face(each)]
    bodies = [each for each in detections if is_person(each.label)]
    pairs = [
        (offset, face, body) for face in faces for body in bodies if (offset := _offset(face.box, body.box)) < math.inf
    ]
    for offset, face, body in pairs:
        rivals = (other for other, its_face, its_body in pairs if (its_face is face) != (its_body is body))
        if min(rivals, default=math.inf) > offset + CLEARLY_NEARER:
            yield face, body


def with_named_bodies(detections: Sequence[Detection]) -> list[Detection]:
    """The detections of a photo, in which each person has the name of their face."""
    names = {body: face.name for face, body in faces_and_bodies(detections)}
    return [dataclasses.replace(each, name=names[each]) if each in names else each for each in detections]


def _offset(face: Box, body: Box) -> float:
    """How many of its sizes a face lies from the top middle of the box; infinite if it cannot be that person's."""
    (x, y, size, height), (left, top, width, tall) = face, body
    slack = OVERHANG * size
    inside = left - slack <= x <= left + width + slack - size and top - slack <= y <= top + LOWEST * tall - height / 2
    if not inside or height < SMALLEST * tall:
        return math.inf
    return math.hypot(x + size / 2 - left - width / 2, y - top) / size


class BodyNamer:
    """The names of persons' tracks. One keeps its name while the face is turned away."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self._faces: dict[int, int] = {}  # the face's track from which each person's has its name

    def update(self, detections: Sequence[Detection], is_stranger: Callable[[int], bool]) -> None:
        """Take a frame's detections, whose faces are named. `is_stranger` judges a face's track."""
        for face, body in faces_and_bodies(detections):
            if face.track is None or body.track is None:
                continue
            if face.name is not None:
                for other in [other for other, name in self.names.items() if name == face.name]:
                    self.forget(other)  # nobody is in two places
                self.names[body.track], self._faces[body.track] = face.name, face.track
            elif is_stranger(face.track):
                self.forget(body.track)
        unnamed = {each.track for each in detections if each.name is None}
        for track in [track for track, face_track in self._faces.items() if face_track in unnamed]:
            self.forget(track)

    def forget(self, track_id: int) -> None:
        self.names.pop(track_id, None)
        self._faces.pop(track_id, None)
