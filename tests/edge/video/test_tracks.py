import itertools

import pytest

from sparsecade import Detection
from sparsecade.detect.detections import Detections
from sparsecade.video.tracks import Tracker


def follow(sightings, fps=30):
    """The ids in each frame, for a list of (x, y, score) in each; and the times at which tracks left."""
    tracker, ids, ends = Tracker(0.5, itertools.count(1)), [], []
    for index, found in enumerate(sightings):
        tracks = tracker.update(
            Detections.of(Detection((round(x), y, 40, 40), score) for x, y, score in found), index / fps
        )
        ids.append([track.id for track in tracks])
        ends += [index / fps for _ in tracker.left]
    return ids, ends


SEEN = [(100, 100, 0.9)]


@pytest.mark.parametrize("fps", [2, 5, 10, 15, 30, 60])
def test_a_track_is_confirmed_soon_and_ends_within_three_seconds_at_any_rate(fps):
    ids, ends = follow([SEEN] * 2 * fps + [[]] * 4 * fps, fps)
    assert ids[0] == [0]
    assert ids[max(2, fps // 3)] == [1]
    assert len(ends) == 1
    assert 2.7 < ends[0] - (2 - 1 / fps) <= 3


@pytest.mark.parametrize("pattern", [[SEEN, SEEN] + 20 * [[]], [[(100, 100, 0.55)], []], [[(100, 100, 0.4)]]])
def test_flickers_and_weak_candidates_are_never_confirmed(pattern):
    ids, ends = follow(pattern * 50)
    assert not any(map(any, ids))
    assert ends == []


def test_a_steady_object_just_over_the_threshold_is_confirmed_in_the_end():
    assert follow([[(100, 100, 0.5)]] * 120)[0][-1] == [1]


def test_ids_survive_a_crossing_in_which_one_hides_the_other():
    places = [(4 * step, 400 - 4 * step) for step in range(100)]
    ids, _ = follow([[(a, 100, 0.9)] + [(b, 104, 0.9)] * (abs(a - b) > 40) for a, b in places])
    assert ids[20] == ids[-1] == [1, 2]


def test_an_id_survives_a_gap_of_2_7_seconds():
    ids, ends = follow([[] if 30 <= step < 110 else [(100 + step, 100, 0.9)] for step in range(130)])
    assert (ids[29], ids[110], ends) == ([1], [1], [])


def test_an_object_that_moves_its_own_width_in_each_frame_has_one_track():
    assert follow([[(45 * step, 100, 0.9)] for step in range(12)], 10)[0][-1] == [1]


def test_someone_far_from_a_hidden_track_gets_a_new_one():
    assert follow([SEEN] * 30 + [[]] * 30 + [[(400, 100, 0.9)]] * 30)[0][-1] == [2]


def test_weak_sightings_keep_a_track_for_a_while_only():
    ids, ends = follow([SEEN] * 30 + [[(100, 100, 0.3)]] * 400)
    assert ids[200] == [1]
    assert ends == [pytest.approx(12.2, abs=0.1)]


def test_a_weak_sighting_does_not_prolong_a_hidden_track():
    _, ends = follow([SEEN] * 30 + [[]] * 30 + [[(100, 100, 0.3)]] * 100)
    assert ends == [pytest.approx(3.8, abs=0.05)]
