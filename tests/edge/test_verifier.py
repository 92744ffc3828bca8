"""Proposals, crops, networks, looks and suppression against the oracle, and what a user can rely on."""

import json
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import verifier_oracle as oracle
from sparsecade import Detector, Recogniser, Watcher, read_image
from sparsecade.detect.boxes import intersection, iou
from sparsecade.detect.proposals import Proposer
from sparsecade.detect.verifier.looks import USUAL_AREA, Judge
from sparsecade.detect.verifier.suppression import best_first, keep_apart, settle
from sparsecade.errors import InputError
from sparsecade.model.schema import Sizes
from synthetic_people import BOX, face
from verifier_models import SQUARE, picture, random_verified_model, random_verifier, squares, squares_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
seeds, channel_counts, sides = st.integers(0, 999), st.sampled_from([1, 3]), st.integers(1, 90)
windows = st.lists(st.tuples(st.integers(6, 30), st.integers(6, 30)), min_size=1, max_size=3)


def random_candidates(rng, count, height, width, classes):
    """Best first. They reach from a fraction of a pixel to far beyond the image."""
    centres, sizes = rng.uniform(-0.3, 1.3, (count, 2)) * (width, height), np.exp(rng.uniform(-1, 6, (count, 2)))
    return best_first(np.hstack([centres, sizes, rng.normal(size=(count, 1 + classes))]).astype(np.float32))


def assert_same(found, expected):
    assert [(each.box, each.label) for each in found] == [(tuple(box), label) for box, _, label in expected]
    assert [each.score for each in found] == pytest.approx([score for _, score, _ in expected], abs=1e-3)


@given(seeds, windows, sides, sides, st.integers(0, 1))
def test_proposals_agree_with_the_oracle(seed, windows, height, width, fine):
    model, image = random_verified_model(seed, windows=windows, fine=fine), picture(seed, height, width)
    proposals = Proposer(model.window, model.views, None).propose(image)
    assert proposals.tolist() == oracle.propose(model, image).tolist()


@pytest.mark.parametrize("bounds", [(None, None), (15, None), (60, None), (None, 14), (None, 70), (20, 30)])
@pytest.mark.parametrize("shares", [(0.1, 0.2), (0.3, 0.6)])
def test_the_sizes_that_are_sought_agree_with_the_oracle(bounds, shares):
    model = random_verified_model(1, windows=[(12, 10), (8, 16)], sizes=Sizes(pixels=(25, 40), shares=shares))
    image = picture(1, 130, 170)
    proposals = Proposer(model.window, model.views, model.sizes, *bounds).propose(image)
    assert len(proposals)
    assert proposals.tolist() == oracle.propose(model, image, *bounds).tolist()


@given(seeds, channel_counts, channel_counts, sides, sides, st.integers(1, 20))
def test_a_look_at_any_box_agrees_with_the_oracle(seed, channels, image_channels, height, width, classes):
    rng = np.random.default_rng(seed)
    verifier, image = random_verifier(rng, channels, classes), picture(seed, height, width, image_channels)
    candidates, look = random_candidates(rng, 1 + seed % 15, height, width, classes), verifier.looks[2]
    judge, levels = Judge(verifier), oracle.pyramid(image, channels)
    expected = [oracle.look_at(verifier, look, levels, candidate) for candidate in candidates.astype(float)]
    assert judge.look_at(judge.pyramid(image), candidates, look) == pytest.approx(np.array(expected), 1e-3, 1e-3)


@given(seeds, st.integers(0, 80), st.floats(0, 0.95), st.integers(1, 60))
def test_suppression_agrees_with_the_oracle(seed, count, overlap, most):
    rng = np.random.default_rng(seed)
    candidates = random_candidates(rng, count, 20, 20, 3)
    candidates[:, 2:4] = rng.uniform(10, 30, (count, 2))
    exact = candidates.astype(float)
    assert keep_apart(candidates, -1.0, overlap, most).tolist() == oracle.suppress(exact, -1, overlap, most).tolist()
    assert settle(candidates, overlap, np.ones(3)) == pytest.approx(oracle.settle(exact, overlap), abs=1e-4)


@pytest.mark.parametrize("image_channels", [1, 3])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_whole_detector_agrees_with_the_oracle(channels, image_channels):
    model, image = random_verified_model(1, channels, windows=[(12, 10), (9, 20)]), picture(2, 91, 123, image_channels)
    for bounds in ({}, {"min_size": 14, "max_size": 30}):
        expected = oracle.detect(model, image, **bounds)
        assert len(expected) > 3
        assert_same(Detector(model, threshold=0, **bounds).detect(image), expected)


@settings(max_examples=25)
@given(seeds, channel_counts, windows, sides, sides)
def test_any_detector_and_image_size_agrees_with_the_oracle(seed, channels, windows, height, width):
    model, image = random_verified_model(seed, channels, 1 + seed % 4, windows), picture(seed, height, width)
    assert_same(Detector(model, threshold=0).detect(image), oracle.detect(model, image))


def test_the_stored_model_of_version_2_finds_what_it_always_did():
    detector, image = Detector.load(FIXTURES / "v2/model.json", threshold=0), read_image(FIXTURES / "v2/image.png")
    stored = json.loads((FIXTURES / "v2/detections.json").read_bytes())
    assert len(oracle.propose(detector.model, image)) == stored["proposals"]
    assert_same(detector.detect(image), [(each["box"], each["score"], each["label"]) for each in stored["detections"]])


@pytest.mark.parametrize("box", [(5, 5, -20, -20), (np.nan, 5, 20, 20), (5, 5, np.inf, 20)])
def test_an_impossible_box_is_refused(box):
    with pytest.raises(InputError, match="a box"):
        Detector(squares_model()).refine(picture(0, 40, 40), np.array([box]))


def test_earlier_images_and_other_threads_change_nothing():
    model, images = random_verified_model(3), [picture(n, 150 - 9 * n, 200 - 7 * n, 1 + n % 2 * 2) for n in range(10)]
    expected = [Detector(model, threshold=0).detect(image) for image in images]
    assert all(expected)
    with ThreadPoolExecutor(3) as callers:
        assert list(callers.map(Detector(model, threshold=0, threads=2).detect, images)) == expected


@pytest.fixture
def crops_judged(monkeypatch):
    """The number of crops in each look."""
    counts, take_look = [], Judge.take_look

    def counting(judge, pyramid, candidates, look):
        counts.append(len(seen := take_look(judge, pyramid, candidates, look)))
        return seen

    monkeypatch.setattr(Judge, "take_look", counting)
    return counts


@pytest.mark.parametrize("shape", [(240, 320), (480, 640), (960, 1280)])
def test_clutter_costs_no_more_than_the_budget_for_its_area(shape, crops_judged):
    model = squares_model()
    eager = replace(model, sizes=None, views=random_verified_model(1, windows=[(20, 20)]).views)
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert Detector(eager).detect(noise) == []
    budgets = [look.budget * max(noise.size // USUAL_AREA, 1) for look in model.verifier.looks]
    assert crops_judged[0] == budgets[0]
    assert sum(crops_judged) <= sum(budgets)


def test_a_crowd_far_past_the_budget_loses_nobody(crops_judged):
    corners = [(x, y) for x in range(12, 610, 37) for y in range(12, 450, 35)]
    found = Detector(squares_model()).find(squares(corners, 480, 640))
    assert len(found) == len(corners) > 200
    assert (iou(np.array([(*corner, SQUARE, SQUARE) for corner in corners]), found.boxes).max(axis=1) > 0.7).all()
    assert sum(crops_judged) <= sum(look.budget + look.per_object * 250 for look in squares_model().verifier.looks)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=1, max_size=8, unique=True), seeds)
def test_a_region_scan_finds_what_a_full_scan_finds_there(places, seed):
    rng = np.random.default_rng(seed)
    image = squares(np.array(places) * 70 + rng.integers(8, 24, (len(places), 2)), 260, 330)
    detector = Detector(squares_model())
    whole = detector.detect(image)
    assert len(whole) == len(places)
    for found in whole:
        (part,) = detector.detect(image, [(*found.box, SQUARE // 2, 2 * SQUARE)])
        assert part.box == pytest.approx(found.box, abs=1)
        assert part.score >= found.score - 1e-6  # the budget goes further in a region


@given(seeds, st.tuples(*[st.integers(-20, 100)] * 2, *[st.integers(1, 60)] * 2))
def test_a_region_gets_every_proposal_that_touches_it_and_no_new_one(seed, region):
    model, image = random_verified_model(seed % 5, windows=[(12, 10), (17, 24)]), picture(seed, 90, 110)
    proposer = Proposer(model.window, model.views, None)
    whole, part = proposer.propose(image), proposer.propose(image, np.array([(*region, 0, 500)]))
    touching = whole[intersection(oracle.corner_boxes(whole), np.array([region]))[:, 0] > 0]
    assert set(map(tuple, touching)) <= set(map(tuple, part)) <= set(map(tuple, whole))


def test_a_process_pool_takes_a_detector_a_watcher_and_a_recogniser():
    detector, recogniser = (
        Detector(squares_model(), min_size=9, threshold=0.4),
        Recogniser.load(FIXTURES / "v1/people.bin"),
    )
    watcher, frames = Watcher(detector), [squares([(30 + 3 * step, 40)], 120, 160) for step in range(7)]
    for step, frame in enumerate(frames[:-1]):
        watcher.update(frame, step / 10)
    calls = [(detector.detect, frames[0]), (watcher.update, frames[-1], 0.6), (recogniser.identify, face(0, 9), BOX)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        results = [pool.submit(*call).result() for call in calls]
    assert results == [function(*arguments) for function, *arguments in calls]
    assert (results[0][0].label, results[1][0].track, results[2].name) == ("square", 1, "ann")
    copy = pickle.loads(pickle.dumps(detector))
    assert (copy.min_size, copy.threshold) == (9, 0.4)


def test_a_far_object_inside_the_box_of_a_near_one_does_not_hide_it():
    far, near, part = [50, 20, 10, 24, 4, 0], [50, 100, 80, 200, 2, 0], [50, 150, 30, 60, 1, 0]
    assert settle(np.array([far, near, part], np.float32), 0.45, np.ones(1))[:, :4].round().tolist() == [
        far[:4],
        near[:4],
    ]
