import gc
import itertools
import pickle
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from oracle import texture
from scenes import HEIGHT, WIDTH, frame, noisy
from sparsecade import Detector, InputError, Watcher
from sparsecade.detect.boxes import iou
from sparsecade.detect.detections import Detections
from sparsecade.video.lines import Line
from sparsecade.video.motion import Motion
from sparsecade.video.regions import ANY_SIZE, RegionScanner, sweep
from sparsecade.video.sources import open_source
from sparsecade.video.zones import Zone

WHOLE = [[0, 0, WIDTH, HEIGHT, 0, ANY_SIZE]]
LEFT = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]


@pytest.fixture(scope="module")
def detector():
    """A cascade alone, whose region scans are exact."""
    return Detector.load("face-cascade")


def watch(watcher, frames, fps=10, start=0.0):
    """The detections of each frame, and the events."""
    found, events = [], []
    for index, image in enumerate(frames):
        found.append(watcher.update(image, start + index / fps))
        events += [("enter", track.id) for track in watcher.entered] + [("leave", track.id) for track in watcher.left]
    return found, events


def assert_same(found, expected):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.box == pytest.approx(theirs.box, abs=2)
        assert ours.score == pytest.approx(theirs.score, abs=0.02)


def test_the_first_frame_is_scanned_whole(detector):
    watcher, image = Watcher(detector), frame((100, 100), (300, 200))
    assert watcher.update(image, 5.0) == detector.detect(image)
    assert (len(detector.detect(image)), watcher.regions) == (2, WHOLE)


@pytest.mark.parametrize(("fps", "speed"), [(30, 3), (30, 25), (10, 12)])
def test_a_moving_face_gets_the_answers_of_a_full_scan(detector, fps, speed):
    frames = [frame((x, 150)) for x in range(50, 350, speed)]
    found, events = watch(Watcher(detector), frames, fps)
    for image, each in zip(frames, found, strict=True):
        assert_same(each, detector.detect(image))
    assert events == [("enter", 1)]


@pytest.mark.parametrize(("fps", "speed"), [(30, 6), (5, 30)])
def test_the_default_model_finds_a_moving_face_where_a_full_scan_does(fps, speed):
    detector, frames = Detector.load(), [frame((x, 150)) for x in range(50, 350, speed)]
    found, events = watch(Watcher(detector), frames, fps)
    for image, each in zip(frames, found, strict=True):
        assert iou(Detections.of(each).boxes, detector.find(image).boxes).item() > 0.75
    assert events == [("enter", 1)]


def test_a_verifier_follows_a_known_face_with_no_scan_in_most_frames():
    watcher, scans = Watcher(Detector.load()), []
    for index, x in enumerate(range(50, 350, 5)):
        ((left, _, width, _),) = [found.box for found in watcher.update(frame((x, 150)), index / 30)]
        assert left + width / 2 == pytest.approx(x, abs=8)
        scans.append(bool(watcher._view.searches[0].regions))
    assert 0.2 < np.mean(scans) < 0.35


def test_a_verifier_follows_a_face_that_turns_back_with_no_further_scan():
    watcher, places, scans = Watcher(Detector.load()), [*range(50, 250, 4), *range(250, 100, -4)], []
    for index, x in enumerate(places):
        assert len(watcher.update(frame((x, 150)), index / 30)) == 1
        scans += [index] * bool(watcher._view.searches[0].regions)
    assert np.diff(scans[2:]).min() == 4


@pytest.mark.parametrize("after", [[], [(230, 150)], [(330, 80)]], ids=["gone", "stepped", "jumped"])
@pytest.mark.parametrize("frames", [12, 13, 14])
def test_a_face_that_the_verifier_loses_is_scanned_for_at_once(after, frames):
    detector = Detector.load()
    found, _ = watch(Watcher(detector), [frame((180 + step, 150)) for step in range(frames)] + [frame(*after)], 30)
    assert len(found[-1]) == len(after)
    assert (iou(Detections.of(found[-1]).boxes, detector.find(frame(*after)).boxes) > 0.7).all()


def test_a_verifier_leaves_out_known_objects_and_finds_the_others():
    detector, image = Detector.load(), frame((100, 100), (300, 200))
    both = detector.find(image).boxes
    assert len(both) == 2
    assert iou(detector.find(image, known=both[:1]).boxes, both[1:]).item() > 0.8


@given(st.integers(150, 250), st.integers(100, 200), st.integers(24, 120))
def test_a_region_that_cuts_a_face_gives_all_of_it_or_nothing(detector, right, bottom, largest):
    image = frame((200, 150))
    regions = [[0, 0, right, bottom, 0, largest]]
    found = RegionScanner(detector, detector.threshold).scan(image, regions)[0].as_list()
    assert len(regions) == 1
    assert_same(found, detector.detect(image)[: len(found)])
    assert found or min(right - 200, bottom - 150, largest - 60) < 5


def test_the_sweep_holds_every_window():
    keen, image = Detector.load("face-cascade", threshold=0), frame((45, 45), (355, 255), (200, 150))
    assert keen.detect(image, np.array(sweep((0, 0, WIDTH, HEIGHT), 30)), 0) == keen.detect(image)


def test_the_sweep_finds_what_motion_missed(detector, monkeypatch):
    monkeypatch.setattr(Motion, "take_regions", lambda self: [])
    found, events = watch(Watcher(detector), [frame()] + 50 * [frame((200, 220))])
    assert (found[1], events) == ([], [("enter", 1)])


@pytest.mark.parametrize("deviation", [0, 3, 8])
def test_sensor_noise_is_not_motion(deviation):
    motion, busy = Motion(np.ones((12, 16), np.uint8), 8), []
    for seed in range(60):
        busy.append(motion.update(noisy(frame()[:, :, 0], seed, deviation), seed / 30) or bool(motion.take_regions()))
    assert not any(busy[30:])


@pytest.mark.parametrize("shade", [0, 255])
def test_a_small_change_either_way_asks_for_small_windows_around_it(shade):
    motion, image = Motion(np.ones((12, 16), np.uint8), 8), frame()
    assert motion.update(image, 0.0)
    image[100:140, 200:230] = shade
    assert not motion.update(image, 0.1)
    assert (motion.is_still((0, 0, 50, 50)), motion.is_still((190, 90, 50, 50))) == (True, False)
    assert motion.take_regions() == [[192, 96, 48, 48, 0, 96]]
    motion.update(image, 0.2)
    assert motion.take_regions() == []


def swaying(index, *faces):
    """A frame in which the edge of a dark post goes to and fro."""
    image = frame(*faces)
    image[20:280, 330 : 346 + 6 * (index % 2)] = 0
    return image


def test_swaying_is_searched_seldom_but_twice_a_second():
    watcher, scans = Watcher(Detector.load()), []
    for index in range(60):
        watcher.update(swaying(index), index / 10)
        scans += [index] * bool(watcher.regions)
    assert 3 <= np.diff(scans[2:]).mean() <= np.diff(scans).max() <= 5


@pytest.mark.parametrize("fps", [5, 10, 15, 25, 30, 60])
@pytest.mark.parametrize("before", range(20, 24))
def test_a_new_face_is_found_within_a_tenth_of_a_second_whatever_else_moves(fps, before):
    frames = [swaying(index, *[(150, 150)] * (index >= before)) for index in range(before + 1 + fps // 10)]
    assert len(watch(Watcher(Detector.load()), frames, fps)[0][-1]) == 1


def test_someone_who_sits_for_an_hour_keeps_one_id(detector):
    frames = [noisy(frame((200, 150)), seed) for seed in range(5)]
    found, events = watch(Watcher(detector), frames * 720, fps=1)
    assert events == [("enter", 1)]
    assert all(len(each) == 1 for each in found)


def test_a_still_face_is_reported_in_every_frame_but_seldom_scanned(detector):
    watcher, image, scans = Watcher(detector), frame((200, 150)), 0
    for index in range(300):
        assert len(watcher.update(image, index / 30)) == 1
        scans += bool(watcher.regions)
    assert 30 < scans < 80


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image // 3,
        lambda image: cv2.add(image, np.full_like(image, 40)),
        lambda image: np.roll(image, (50, 60), (0, 1)),
        lambda image: cv2.resize(image, None, fx=2, fy=2),
        lambda image: np.ascontiguousarray(image[:, :, 1]),
    ],
    ids=["lamp", "exposure", "shake", "size", "grey"],
)
def test_a_global_change_gives_one_full_scan_and_no_event(detector, change):
    watcher, image = Watcher(detector), frame((200, 150))
    image[:80] = image[-80:] = texture(0, 80, WIDTH)[:, :, None]
    watch(watcher, 10 * [image])
    changed = change(image)
    assert [found.track for found in watcher.update(changed, 1.0)] == [1]
    assert watcher.regions == [[0, 0, *changed.shape[1::-1], 0, ANY_SIZE]]
    _, events = watch(watcher, 5 * [changed], start=1.1)
    assert all(region[5] < ANY_SIZE for region in watcher.regions)
    found, later = watch(watcher, 35 * [changed], start=1.6)
    assert (events + later, [each.track for each in found[-1]]) == ([], [1])


def test_a_long_quiet_does_not_make_one_sighting_a_track():
    found, events = watch(Watcher(Detector.load()), 25 * [frame()] + [frame((200, 150))] + 5 * [frame()])
    assert (len(found[25]), events) == (1, [])


def test_a_face_that_vanishes_is_dropped_at_once_and_its_track_ends(detector):
    found, events = watch(Watcher(detector), 10 * [frame((200, 150))] + 30 * [frame()])
    assert (found[10], events) == ([], [("enter", 1), ("leave", 1)])


def test_a_clock_that_is_set_back_neither_ends_nor_freezes_a_track(detector):
    watcher = Watcher(detector)
    watch(watcher, 10 * [frame((200, 150))], start=1e9)
    assert watch(watcher, 10 * [frame((200, 150))])[1] == []
    assert watch(watcher, 31 * [frame()], start=1)[1] == [("leave", 1)]


@pytest.mark.parametrize("fps", [1000, float("inf")])
def test_frames_that_come_faster_than_life_lose_nothing(detector, fps):
    found, _ = watch(Watcher(detector), 5 * [frame()] + 30 * [frame((200, 150))] + 5 * [frame()], fps)
    assert [len(each) for each in found[7:]] == 28 * [1] + 5 * [0]


@pytest.mark.filterwarnings("error")
def test_a_pickled_watcher_goes_on_where_it_was(detector):
    watcher, frames = (
        Watcher(detector, lines=[Line("gate", [(0.5, 0), (0.5, 1)])]),
        [frame((x, 150)) for x in range(100, 300, 10)],
    )
    watch(watcher, frames[:8])
    twin = pickle.loads(pickle.dumps(watcher))
    assert watch(twin, frames[8:], start=0.8) == watch(watcher, frames[8:], start=0.8)
    assert twin.counts == {("gate", "right", "face"): 1}


def test_ids_go_on_rising_after_finish(detector):
    watcher = Watcher(detector)
    watch(watcher, 5 * [frame((200, 150))])
    assert ([track.id for track in watcher.finish()], watcher.tracks) == ([1], [])
    assert watch(watcher, 5 * [frame((200, 150))])[1] == [("enter", 2)]


@pytest.mark.parametrize("motion", [True, False])
@pytest.mark.parametrize(
    ("zones", "expected"),
    [
        ([Zone("door", LEFT)], [(True, ("door",))]),
        ([Zone("poster", LEFT, ignore=True)], [(False, ())]),
        ([Zone("door", LEFT), Zone("poster", LEFT, ignore=True)], []),
    ],
)
def test_zones(detector, zones, expected, motion):
    watcher = Watcher(detector, zones=zones, motion=motion)
    found, _ = watch(watcher, [frame()] + [frame((190, 100 + step), (300, 200 + step)) for step in range(8)])
    assert [(track.box[0] < 200, track.zones) for track in watcher.tracks] == expected
    assert len(found[-1]) == len(expected)


@pytest.mark.parametrize("motion", [True, False])
def test_a_person_whose_feet_are_in_a_zone_is_searched_for_above_it(detector, motion):
    people = Detector(replace(detector.model, classes=("person",)))
    watcher = Watcher(people, zones=[Zone("mat", [(0, 0.65), (1, 0.65), (1, 0.95), (0, 0.95)])], motion=motion)
    watch(watcher, [frame()] + [frame((200 + step, 150), side=220) for step in range(5)])
    assert [(track.label, track.zones) for track in watcher.tracks] == [("person", ("mat",))]


@pytest.mark.parametrize("motion", [True, False])
def test_a_face_that_walks_out_of_a_zone_is_followed_but_not_reported(detector, motion):
    watcher, states = Watcher(detector, zones=[Zone("door", LEFT)], motion=motion), []
    for index, x in enumerate(range(105, 350, 10)):
        states.append((len(watcher.update(frame((x, 150)), index / 10)), [track.zones for track in watcher.tracks]))
    assert states[2:] == 8 * [(1, [("door",)])] + 9 * [(0, [("door",)])] + 6 * [(0, [()])]


@pytest.mark.parametrize("fps", [1, 10])
def test_ten_visits_to_one_spot_are_ten_tracks(detector, fps):
    _, events = watch(Watcher(detector), 10 * (fps * [frame()] + fps * [frame((200, 150))]), fps)
    assert [number for kind, number in events if kind == "enter"] == list(range(1, 11))


def test_several_detectors_find_what_each_finds_alone(detector):
    detectors = [detector, Detector(replace(detector.model, classes=("head",)), min_size=40)]
    frames = [frame((x, 150)) for x in range(50, 350, 20)]
    found, events = watch(Watcher(detectors), frames)
    for image, both in zip(frames, found, strict=True):
        for each in detectors:
            assert_same([one for one in both if one.label in each.classes], each.detect(image))
    assert events == [("enter", 1), ("enter", 2)]


def test_a_detector_does_not_search_more_often_beside_another(monkeypatch):
    small, scanned = Detector.load(max_size=30), []
    monkeypatch.setattr(small, "find", lambda *_, **__: scanned.append(1) or Detections.of([]))
    frames = [frame((80 + 120 * (index % 3), 150)) for index in range(41)]  # the verifier loses it in each frame
    found, _ = watch(Watcher([Detector.load(), small]), frames, 30)
    assert (sum(map(len, found)) > 30, len(scanned)) == (True, 11)


@pytest.mark.parametrize(
    "polygon", [[], [(0, 0), (1, 1)], [(0, 0), (640, 0), (0, 480)], [(0, 0), (0.5, 0.5), (1, 1)], 3]
)
def test_a_bad_polygon_is_refused(polygon):
    with pytest.raises(InputError, match="zone 'door'"):
        Zone("door", polygon)


@given(st.lists(st.tuples(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3, 4])), max_size=3))
def test_frames_of_any_shape_are_taken(detector, shapes):
    watcher, rng = Watcher(detector), np.random.default_rng(0)
    for index, shape in enumerate(each for each in shapes for _ in range(3)):
        image = rng.integers(0, 256, shape, np.uint8)
        for x, y, width, height in (found.box for found in watcher.update(image[::-1], index)):
            assert 0 <= x < x + width <= shape[1]
            assert 0 <= y < y + height <= shape[0]
        assert image.flags.writeable


@pytest.mark.parametrize(("image", "seconds"), [(None, 0), (np.zeros((0, 0), np.uint8), 0), (frame(), float("nan"))])
def test_a_bad_frame_is_refused(detector, image, seconds):
    with pytest.raises(InputError):
        Watcher(detector).update(image, seconds)


def test_nothing_is_kept_of_tracks_that_ended(detector):
    watcher, visit, blocks = Watcher(detector), 4 * [frame((200, 150))] + 4 * [frame()], []
    for turn in range(3):
        assert len(watch(watcher, 100 * visit, fps=1, start=800 * turn)[1]) == 200
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert blocks[2] - blocks[1] < 100


PANE = Zone("pane", [(0, 0), (0.25, 0), (0.25, 1), (0, 1)], ignore=True)


@pytest.mark.parametrize(
    ("clip", "every", "zones", "least", "most"),
    [
        ("corridor.mp4", 1, [PANE], 22, 27),
        ("corridor.mp4", 10, [], 22, 27),
        ("corridor.mp4", 15, [], 22, 27),
        ("corridor.mp4", 30, [], 19, 27),
        ("traffic.avi", 1, [], 0, 0),
    ],
)
def test_tracks_in_real_footage(data, clip, every, zones, least, most):
    """The corridor has 24 people. Four of them also show in a pane of glass, long enough to count at the full rate."""
    watcher, count = Watcher(Detector.load(), zones=zones), 0
    with open_source(data / "video" / clip) as source:
        for each in itertools.islice(source, 0, None, every):
            watcher.update(each.image, each.seconds)
            count += len(watcher.entered)
    assert least <= count <= most
