"""Default thresholds: a cascade's halfway, and each class's threshold behind a verifier."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from labelled_sets import badge, badge_model, clutter, coco_text, save, scene, write, write_scenes
from sparsecade_trainer.evaluation.scoring import Curve, Scene
from sparsecade_trainer.material import prepare
from sparsecade_trainer.recipes.cascade.calibration import (
    Evidence,
    calibrate,
    calibrated_halfway,
    gather_evidence,
    matched_halfway,
)
from sparsecade_trainer.recipes.verifier.thresholds import USUAL, best_thresholds


@given(st.integers(0, 999), st.integers(5, 300), st.integers(0, 300), st.floats(-1, 4), st.floats(0.1, 100))
def test_a_cascades_threshold_is_near_the_best_f1(seed, objects, false, gap, megapixels):
    rng = np.random.default_rng(seed)
    evidence = Evidence(rng.lognormal(gap, 1, objects), rng.lognormal(0, 1, false), megapixels)
    curve = Curve.of(evidence.objects, evidence.false, objects)
    assert curve.f1[curve.at_threshold(calibrated_halfway(evidence, 1.0))] >= curve.f1.max() - 0.03


def test_one_strong_false_detection_costs_no_recall():
    assert calibrated_halfway(Evidence(np.linspace(10, 100, 40), np.array([90.0, 1]), 2.0), 1.0) < 10


def test_with_room_the_threshold_lies_well_inside_the_gap():
    assert 5 < calibrated_halfway(Evidence(np.linspace(100, 200, 40), np.ones(3), 2.0), 1.0) < 30
    assert calibrated_halfway(Evidence(np.zeros(9), np.ones(3), 2.0), 7.0) == 7  # nothing is found


def test_more_layers_leave_the_weak_objects_their_scores():
    before, after = (Evidence(np.array(each), np.empty(0), 1.0) for each in ([4.0, 8, 9, 0], [12.0, 24, 27, 5]))
    assert matched_halfway(before, after, 2.0) == 6


def test_evidence_does_not_depend_on_the_halfway_and_unlabelled_objects_are_false(tmp_path):
    write_scenes(tmp_path / "set", 10)
    for seed in range(20, 25):
        save(tmp_path / f"plain/{seed}.png", scene(seed)[0])
    photos = prepare([tmp_path / "set"], [tmp_path / "plain"]).photos
    first, second = (gather_evidence(replace(badge_model(), halfway=each), photos, 1) for each in (1.0, 40.0))
    assert (np.count_nonzero(first.objects), len(first.false)) == (4, 2)
    assert first.megapixels == pytest.approx(3 * 200 * 120 / 1e6)
    np.testing.assert_allclose(first.objects, second.objects, rtol=1e-3)


def test_a_box_that_includes_the_margin_is_a_hit(tmp_path):
    """The labels are the badges' middles, a little wide, so that only with its margin does a label match a badge."""
    boxes = {}
    for seed in range(10):
        image = clutter(seed)
        image[30:86, 70:126] = badge(56)
        boxes[save(tmp_path / f"{seed}.png", image).name] = [(80, 45, 36, 26)]
    write(tmp_path / "labels.json", coco_text(boxes))
    without, grown = (prepare([tmp_path], window=(24, 24), margin=margin).photos for margin in (0, 0.2))
    assert len(gather_evidence(badge_model(), without, 1).false) == 2
    evidence = gather_evidence(badge_model(), grown, 1)
    assert (np.count_nonzero(evidence.objects), len(evidence.false)) == (2, 0)
    assert calibrate(badge_model(), None, grown, 1).halfway < evidence.objects.min()


def scenes(name, hits, false):
    """One scene for each score: a hit on an object of this class, or a false detection."""
    box, names = np.array([[0.0, 0, 10, 10]]), np.array([name], object)
    hit = [Scene(box, np.array([False]), box, np.array([score]), names, names) for score in hits]
    return hit + [Scene(box[:0], np.empty(0, bool), box, np.array([score]), names[:0], names) for score in false]


def test_each_class_gets_the_threshold_that_parts_its_own_scores():
    sure = scenes("sure", np.linspace(0.9, 0.99, 60), np.linspace(0.3, 0.7, 60))
    shy = scenes("shy", np.linspace(0.35, 0.6, 60), np.linspace(0.02, 0.12, 60))
    for_sure, for_shy = best_thresholds(sure + shy, ["sure", "shy"])
    assert 0.7 < for_sure < 0.9
    assert 0.12 < for_shy < 0.35


def test_a_class_with_few_objects_stays_near_the_common_threshold():
    common = scenes("common", np.linspace(0.7, 0.99, 80), np.linspace(0.05, 0.3, 80))
    usual, rare, absent = best_thresholds(common + scenes("rare", [0.98], [0.95]), ["common", "rare", "absent"])
    assert (rare, absent) == pytest.approx((usual, usual), abs=0.1)
    assert best_thresholds([], ["any"]) == pytest.approx([USUAL], abs=0.01)
