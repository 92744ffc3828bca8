import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsecade import Detection, InputError
from sparsecade.detect.detections import Detections
from sparsecade.video.lines import Line, LineCounter
from sparsecade.video.tracks import Tracker

WALL = np.full((400, 400), 120, np.uint8)
UPRIGHT, FLAT = [(0.5, 0), (0.5, 1)], [(0, 0.5), (1, 0.5)]


def crossings(centres, points=UPRIGHT, label="part", score=0.9):
    """The directions in which a 40 px box crosses, at 10 frames a second. None stands for a frame that misses it."""
    tracker, counter, directions = Tracker(0.5, itertools.count(1)), LineCounter([Line("door", points)]), []
    for index, centre in enumerate([*centres, *30 * [None]]):
        found = (
            [Detection((round(centre[0]) - 20, round(centre[1]) - 20, 40, 40), score, label=label)] if centre else []
        )
        tracker.update(WALL, Detections.of(found), index / 10)
        counter.update(tracker.all, tracker.left, 400, 400)
        assert all(each.track.id for each in counter.crossings)
        directions += [each.direction for each in counter.crossings]
    assert counter.counts == {("door", way, label): directions.count(way) for way in directions}
    return directions


def walk(*corners):
    """Steps of about 5 px."""
    legs = (np.linspace(a, b, int(np.hypot(*np.subtract(b, a)) / 5) + 1) for a, b in itertools.pairwise(corners))
    return [tuple(point) for leg in legs for point in leg]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("points", "directions"),
    [(UPRIGHT, ["right", "left"]), (FLAT, ["down", "up"]), ([(0.8, 0), (0.2, 1)], ["right", "left"])],
)
def test_directions_are_those_of_the_picture_whichever_point_comes_first(points, directions, order):
    assert crossings(walk((150, 150), (250, 250), (150, 150)), points[::order]) == directions


@given(st.lists(st.integers(-8, 8), max_size=60), st.booleans())
def test_lingering_on_the_line_adds_nothing(sway, goes_on):
    path = walk((150, 100), (200, 100)) + [(200 + x, 100) for x in sway] + walk((200, 100), (150 + 100 * goes_on, 100))
    assert crossings(path) == ["right"] * goes_on


def test_an_object_that_is_hidden_as_it_crosses_is_counted():
    assert crossings([None if 160 < x < 240 else (x, y) for x, y in walk((100, 100), (300, 100))]) == ["right"]


def test_a_crossing_waits_for_its_track_to_be_confirmed():
    assert crossings(walk((180, 100), (350, 100)), score=0.51) == ["right"]
    assert crossings(walk((180, 100), (350, 100)), score=0.4) == []


def test_going_round_the_end_is_no_crossing():
    path = walk((150, 300), (250, 300), (250, 100), (150, 100))
    assert crossings(path, [(0.5, 0), (0.5, 0.5)]) == ["left"]


def test_an_object_that_leaves_the_picture_just_past_the_line_is_counted():
    assert crossings(walk((100, 100), (205, 100))) == ["right"]
    assert crossings(10 * [(197, 100)] + 10 * [(203, 100)]) == []


@pytest.mark.parametrize(("label", "directions"), [("person", ["down"]), ("face", [])])
def test_a_person_crosses_with_the_feet(label, directions):
    assert crossings(walk((100, 100), (100, 198)), FLAT, label) == directions


@pytest.mark.parametrize("points", [[], [(0, 0)], [(0, 0), (0, 0)], [(320, 0), (320, 480)], [*FLAT, (1, 1)], 3, "ab"])
def test_a_bad_line_is_refused(points):
    with pytest.raises(InputError, match="line 'door'"):
        Line("door", points)


def test_two_lines_of_one_name_are_refused():
    with pytest.raises(InputError, match="name of its own"):
        LineCounter([Line("door", FLAT), Line("door", UPRIGHT)])
