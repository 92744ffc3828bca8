from types import SimpleNamespace

import numpy as np
import pytest

from scenes import frame, visit, write_clip
from sparsecade import Detection, Detector, Recogniser
from sparsecade.detect.detections import Detections
from sparsecade.pipeline import Pipeline
from sparsecade.recognition.bodies import faces_and_bodies
from sparsecade.recognition.tracks import MEMORY
from sparsecade.video.sources import Frame, open_source
from synthetic_people import BOX, enrolled, face

BODY = (0, BOX[1] - 10, 160, 400)


class Scripted:
    """A detector that finds the boxes that it is given."""

    threshold, window, smallest, needs_colour = 0.5, (24, 24), 24, False
    model = SimpleNamespace(verifier=None)

    def __init__(self, label, *boxes):
        self.classes, self.boxes = (label,), boxes

    def find(self, image, regions=None, reach=0.5, threshold=None):
        return Detections.of(Detection(box, 0.9, label=self.classes[0]) for box in self.boxes)


@pytest.fixture(scope="module")
def people():
    return enrolled({"ann": 0, "bob": 1})


@pytest.fixture
def pipeline(people):
    detectors = [Scripted("face", BOX), Scripted("person", BODY), Scripted("hat", BOX)]
    return Pipeline(detectors, motion=False, eyes=True, recogniser=Recogniser(people))


def picture(person, shot=9):
    return np.pad(face(person, shot), ((0, 300), (0, 0)), constant_values=90)


def show(pipeline, person, frames, start=0):
    """The name of each label's track at the end, and the names that were announced."""
    announced = []
    for index in range(start, start + frames):
        seen = pipeline.frame(Frame(picture(person, 10 + index % 20), index / 10, index))
        announced += [(track.label, track.name) for track in seen.identified]
    return {track.label: track.name for track in seen.tracks}, announced


def test_in_a_photo_faces_alone_get_eyes_and_a_person_gets_the_faces_name(pipeline):
    found = [(each.label, each.name, each.eyes is not None) for each in pipeline.photo(picture(1))]
    assert found == [("face", "bob", True), ("person", "bob", False), ("hat", None, False)]


def test_a_person_is_announced_once_and_keeps_the_name_when_the_face_turns_away(pipeline):
    assert show(pipeline, 0, 8) == ({"face": "ann", "person": "ann", "hat": None}, [("face", "ann"), ("person", "ann")])
    pipeline.detectors[0].boxes = ()
    assert show(pipeline, 0, 40, start=8) == ({"person": "ann", "hat": None}, [])


def test_tracks_that_pass_to_a_stranger_end_without_a_name(pipeline):
    show(pipeline, 0, 8)
    assert show(pipeline, 7, 2 * MEMORY, start=8)[1] == []
    assert [track.name for track in pipeline.finish() if track.label == "person" or track.duration > 4] == 3 * [None]


def test_someone_who_is_no_longer_enrolled_loses_the_name_at_once(pipeline, people):
    show(pipeline, 0, 8)
    pipeline.detectors[0].boxes = ()
    pipeline.use_recogniser(Recogniser(people.without(["bob"])))
    assert show(pipeline, 0, 1, start=8)[0]["person"] == "ann"
    pipeline.use_recogniser(Recogniser(people.without(["ann"])))
    assert set(show(pipeline, 0, 1, start=9)[0].values()) == {None}


@pytest.mark.parametrize(
    ("faces", "bodies", "pairs"),
    [
        ([(130, 100), (180, 105)], [(100, 100), (150, 100)], [(130, 100), (180, 150)]),
        ([(130, 100)], [(95, 100), (105, 100)], []),  # it could be either's
        ([(115, 100), (145, 100)], [(100, 100)], []),  # either could be theirs
        ([(130, 300)], [(100, 100)], []),  # a child's, in front of the legs
        ([(250, 100)], [(100, 100)], []),
    ],
)
def test_a_face_belongs_to_a_person_only_where_that_is_clear(faces, bodies, pairs):
    found = [Detection((*place, 30, 30), 0.9, label="face") for place in faces]
    found += [Detection((*place, 90, 250), 0.9, label="person") for place in bodies]
    assert [(one.box[0], body.box[0]) for one, body in faces_and_bodies(found)] == pairs


def test_a_source_is_watched_to_its_end(tmp_path):
    pipeline = Pipeline([Detector.load()])
    with open_source(write_clip(tmp_path / "a.avi", visit())) as source:
        seen = list(map(pipeline.frame, source))
    assert [each.frame.index for each in seen] == list(range(50))
    assert [[track.id for each in seen for track in getattr(each, kind)] for kind in ("entered", "left")] == [[1], [1]]
    assert pipeline.photo(frame((200, 150))) == Detector.load().detect(frame((200, 150)))


@pytest.mark.parametrize("colour", [False, True])
def test_a_frame_is_converted_to_colour_only_for_a_detector_that_needs_it(colour):
    detector, shapes = Scripted("part"), []
    detector.needs_colour = colour
    detector.find = lambda image, **_: shapes.append(image.ndim) or Detections.of([])
    Pipeline([detector]).frame(Frame(frame(), 0.0, 0))
    assert shapes == [3 if colour else 2]
