import numpy as np
import pytest

from sparsecade.eyes.chip import cut_chip
from sparsecade.eyes.landmarks import START, refine
from sparsecade_trainer.datasets import Label
from sparsecade_trainer.eyes.pairs import pair_label
from sparsecade_trainer.eyes.regression import fit_rounds, relabel
from synthetic_people import BOX, eyes, face


def labelled(person, shot):
    chip = cut_chip(face(person, shot), BOX)
    left, right = chip.from_image(eyes(person, shot) @ (1, 1j))
    return chip.grey, [left, right, *((left + right) / 2 + (right - left) * np.array([0.6j, 1.06j]))]


@pytest.fixture(scope="module")
def trained():
    chips, points = map(np.array, zip(*(labelled(n // 4, n) for n in range(120)), strict=True))
    clutter = np.random.default_rng(0).integers(256, size=(50, 96, 96), dtype=np.uint8)
    return fit_rounds(chips[:100], points[:100], clutter[10:], copies=8), chips[100:], points[100:], clutter[:10]


def test_the_regression_finds_the_landmarks_of_new_faces(trained):
    weights, chips, points, clutter = trained
    found = [refine(chip, START, weights) for chip in chips]
    assert np.abs([each.points for each in found] - points).mean() < np.abs(START - points).mean() / 3
    assert min(each.fit for each in found) > 0.5 > max(refine(chip, START, weights).fit for chip in clutter)


def test_relabelling_drops_a_wrong_label(trained):
    weights, chips, points, _ = trained
    rough = points + 1
    rough[0] += 7j
    kept, refined = relabel(chips, rough, weights)
    np.testing.assert_array_equal(kept, chips[1:])
    assert np.abs(refined - points[1:]).mean() < 0.8


def test_a_pairs_box_is_centred_on_the_eyes():
    label = pair_label(Label((0, 0, 60, 60), points=((17, 20), (43, 20), (30, 35), (30, 48))))
    assert (label.box, label.ignore) == ((4.5, 7.5, 52, 26), False)


@pytest.mark.parametrize("right", [(43, 30), (30, 20), (np.nan, np.nan)])
def test_a_tilted_turned_or_unlabelled_face_is_ignored(right):
    label = pair_label(Label((0, 0, 60, 60), points=((17, 20), right, (30, 35), (30, 48))))
    assert (label.box, label.ignore) == ((0, 0, 60, 60), True)
