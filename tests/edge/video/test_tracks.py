import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from oracle import texture
from sparsecade import Detection
from sparsecade.detect.detections import Detections
from sparsecade.video.tracks import Tracker
from sparsecade.video.tracks.assignment import assign
from sparsecade.video.zones import Zone, ZoneMap

WALL = np.full((300, 600), 120, np.uint8)
LEFT = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]


def steps(sightings, fps=30, zones=(), frames=None):
    """The tracker, the time and the shown tracks after each frame, for a list of (x, y, score[, label]) in each."""
    tracker, zone_map = Tracker(0.5, itertools.count(1)), ZoneMap(zones, 600, 300)
    for index, (found, image) in enumerate(zip(sightings, frames or itertools.repeat(WALL), strict=False)):
        rows = [Detection((round(x), y, 40, 40), score, label=next(iter(label), None)) for x, y, score, *label in found]
        yield tracker, index / fps, tracker.update(image, Detections.of(rows), index / fps, zones=zone_map)


def follow(sightings, fps=30, frames=None):
    """The ids of the tracks that each frame sees, oldest first; and the times at which tracks left."""
    ids, ends = [], []
    for tracker, now, _ in steps(sightings, fps, frames=frames):
        ids.append([track.id for track in tracker.all if track.seen == now])
        ends += [now for _ in tracker.left]
    return ids, ends


def entries(sightings, fps, frames=None):
    return [now for tracker, now, _ in steps(sightings, fps, frames=frames) for _ in tracker.entered]


def painted(*squares, wall=WALL, side=40):
    """The wall with a square for each (x, y, shade)."""
    image = wall.copy()
    for x, y, shade in squares:
        image[y : y + side, x : x + side] = shade
    return image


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


@pytest.mark.parametrize("fps", [0.5, 1, 2, 5, 15, 30, 60])
def test_an_object_just_at_the_threshold_is_confirmed_within_three_seconds_or_frames(fps):
    (entered,) = entries([[(100, 100, 0.5)]] * round(10 * fps), fps)
    assert 2 <= entered <= max(3, 2 / fps)


@pytest.mark.parametrize("fps", [5, 15, 30])
@pytest.mark.parametrize(("scores", "count"), [((0.9,), 1), ((0.65,), 0), ((0.75, 0.6, 0.75, 0.3), 0)])
def test_a_second_of_middling_scores_makes_no_track(fps, scores, count):
    sightings = [[(100, 100, score)] for score in itertools.islice(itertools.cycle(scores), fps)]
    assert len(entries(sightings, fps)) == count


@pytest.mark.parametrize(("fps", "score", "count"), [(1, 0.95, 1), (1, 0.8, 0), (2, 0.95, 0), (30, 1.0, 0)])
def test_one_sighting_is_enough_only_if_it_is_very_sure_and_frames_are_rare(fps, score, count):
    assert len(entries([[], [(100, 100, score)], [], []], fps)) == count


@pytest.mark.parametrize("fps", [2, 10, 30])
def test_a_visit_of_one_second_lasts_one_second(fps):
    (track,) = [each for tracker, *_ in steps([[]] + [SEEN] * fps + [[]] * 4 * fps, fps) for each in tracker.left]
    assert track.duration == pytest.approx(1)


@pytest.mark.parametrize("fps", [1, 5, 30])
@pytest.mark.parametrize("wall", [WALL, cv2.GaussianBlur(texture(0, 300, 600), (0, 0), 3)], ids=["plain", "textured"])
def test_like_parts_that_are_put_on_one_spot_are_each_counted(fps, wall):
    there = ([False] * fps + [True] * fps) * 10
    frames = [painted(*[(100, 100, 250)] * each, wall=wall) for each in there]
    counts = [
        (len(tracker.entered), sum(track.id > 0 for track in tracker.all))
        for tracker, *_ in steps([[(100, 100, 0.95)] * each for each in there], fps, frames=frames)
    ]
    assert (np.sum(counts, axis=0)[0], np.max(counts, axis=0)[1]) == (10, 1)


@pytest.mark.parametrize(
    "meanwhile",
    [painted((100, 100, 250)), painted((100, 100, 30)), painted((80, 80, 30), side=80)],
    ids=["missed", "turned", "covered"],
)
def test_an_object_that_is_still_there_keeps_its_id(meanwhile):
    frames = 10 * [painted((100, 100, 250))] + 20 * [meanwhile] + 10 * [painted((100, 100, 250))]
    assert len(entries(10 * [SEEN] + 20 * [[]] + 10 * [SEEN], 10, frames)) == 1


def test_an_object_that_passes_behind_a_pillar_keeps_its_id():
    places = [[x] * (not 200 < x < 290) for x in range(50, 400, 6)]
    frames = [painted(*[(x, 100, 250) for x in each]) for each in places]
    assert len(entries([[(x, 100, 0.9) for x in each] for each in places], 10, frames)) == 1


def test_an_object_of_another_look_does_not_take_over_a_hidden_track():
    frames = 10 * [painted((100, 100, 250))] + 20 * [painted((100, 100, 30))]
    assert len(entries(10 * [SEEN] + 10 * [[]] + 10 * [SEEN], 10, frames)) == 2


def test_looks_tell_two_apart_that_change_places_between_frames():
    red, blue, wall = (40, 40, 200), (200, 70, 40), np.dstack([WALL] * 3)
    places = 3 * [(100, 150)] + [(150, 100)]
    frames = [painted((a, 100, red), (b, 100, blue), wall=wall) for a, b in places]
    *_, (_, _, shown) = steps([[(a, 100, 0.9), (b, 100, 0.9)] for a, b in places], 1, frames=frames)
    assert [(track.id, track.box[0]) for track in shown] == [(1, 150), (2, 100)]


def striped(x, light, stripes=(240, 80, 160, 240, 120)):
    image = WALL.copy()
    image[100:140, x : x + 40] = np.repeat(stripes, 8)[:, None] * light
    return image


@pytest.mark.parametrize(("after", "count"), [(striped(300, 0.4), 1), (striped(300, 0.4, (60, 250, 60, 60, 250)), 2)])
def test_an_object_that_walks_into_the_shade_keeps_its_id_and_another_there_gets_its_own(after, count):
    places = [100, 140, 180, 220, 300]
    frames = [striped(x, 1) for x in places[:-1]] + [after]
    assert len(entries([[(x, 100, 0.95)] for x in places], 1, frames)) == count


@pytest.mark.parametrize(("last", "count"), [(560, 2), (400, 1)], ids=["at the edge", "inside"])
def test_a_track_that_walked_out_of_the_picture_passes_less_easily_to_a_newcomer(last, count):
    walk = [[(x, 60, 0.9)] for x in range(last - 60, last + 1, 2)]
    frames = len(walk) * [WALL] + 30 * [np.full_like(WALL, 138)]  # its look is somewhat different
    assert len(entries(walk + 20 * [[]] + 10 * [[(last, 60, 0.9)]], 10, frames)) == count


def test_a_track_has_the_label_with_the_most_votes():
    labels = ["queen", "king", "king", "king", "queen", "king", "queen"]
    shown = [[(t.id, t.label) for t in tracks] for *_, tracks in steps([[(100, 100, 0.9, each)] for each in labels], 5)]
    assert shown[2:] == 5 * [[(1, "king")]]


@pytest.mark.parametrize("followed", [True, False])
def test_a_zone_is_left_a_second_after_walking_into_unwatched_space(followed):
    walk = [[(x, 100, 0.9)] * (followed or x <= 280) for x in range(180, 500, 5)]
    inside = [now for tracker, now, _ in steps(walk, 10, [Zone("door", LEFT)]) if tracker.all and tracker.all[0].zones]
    assert inside == pytest.approx(np.arange(0, 2.95, 0.1))  # its centre is on the border at 2 s


@pytest.mark.parametrize(
    "zones", [[Zone("door", LEFT)], [Zone("door", LEFT), Zone("all", [*LEFT[:1], (1, 0), (1, 1), (0, 1)])]]
)
@pytest.mark.parametrize("seconds", [0.5, 4, 30])
def test_an_object_that_sways_on_a_border_enters_once(zones, seconds):
    sway = [[(280 - 3 * np.sign(np.sin(0.1 + step / 5 / seconds * np.pi)), 100, 0.9)] for step in range(400)]
    states = [[(track.id, track.zones[0]) for track in tracker.all] for tracker, *_ in steps(sway, 5, zones)]
    assert states[2:] == 398 * [[(1, "door")]]


@pytest.mark.parametrize(("label", "zones"), [("person", ("floor",)), ("Person", ("floor",)), ("face", ())])
def test_a_person_is_in_a_zone_by_the_feet(label, zones):
    floor = Zone("floor", [(0, 0.95), (1, 0.95), (1, 1), (0, 1)])
    *_, (tracker, _, shown) = steps(9 * [[(100, 260, 0.9, label)]], 10, [floor])
    assert (tracker.all[0].zones, len(shown)) == (zones, len(zones))


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 9))
def test_the_assignment_has_the_least_cost(seed, rows, columns):
    costs = np.minimum(np.random.default_rng(seed).normal(size=(rows, columns)), 0)
    owners = assign({row: {c: cost for c, cost in enumerate(costs[row]) if cost < 0} for row in range(rows)})
    assert len(set(owners.values())) == len(owners)
    assert sum(costs[row, column] for column, row in owners.items()) == pytest.approx(
        costs[linear_sum_assignment(costs)].sum()
    )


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
