import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from sparsecade_trainer.selection.dictionary import dictionary
from sparsecade_trainer.selection.gram import GramSystem
from sparsecade_trainer.selection.stage1 import draw, first_stage, merge
from sparsecade_trainer.selection.stage2 import second_stage
from sparsecade_trainer.selection.stage3 import distance, third_stage, unit_ranks
from sparsecade_trainer.selection.values import Integrals
from synthetic_patches import backgrounds, labelled

FEATURES = dictionary((10, 10))


def test_merging_keeps_what_every_draw_selected_by_mean_weight():
    draws = np.array([[0, 1, 2, 5], [1, 2, 3, 5]])
    weights = np.array([[0.2, 0.9, -0.5, 0], [0, -0.7, 0.3, 0]])
    assert merge(draws, weights).tolist() == [2, 3, 0]
    assert merge(draws, weights, alpha=0.5).tolist() == [2, 1, 3, 0]


def test_each_subproblem_is_a_tenth_without_repeats():
    draws = draw(1000, 200, np.random.default_rng(0))
    assert draws.shape == (200, 100) and (np.diff(draws) > 0).all()
    assert (np.bincount(draws.ravel()) >= 10).mean() > 0.98


@pytest.mark.parametrize("measured", [None, 64])
def test_stage_1_keeps_a_few_percent_that_tell_the_classes_apart(measured):
    first = first_stage(*labelled(200), FEATURES, subproblems=40, steps=150, measured=measured)
    assert 0.02 < len(first) / len(FEATURES) < 0.1
    patches, targets = labelled(300, seed=9)
    correlation = abs(unit_ranks(Integrals.of(patches).values(FEATURES)) @ unit_ranks(targets[None])[0])
    assert correlation[first[:20]].mean() > correlation[first].mean() > 2 * correlation.mean()


def test_stage_1_depends_on_the_seed_and_not_on_threads():
    def run(seed, jobs):
        with threadpool_limits(jobs):
            return first_stage(*labelled(100), FEATURES, subproblems=25, steps=50, seed=seed, jobs=jobs).tolist()

    assert run(0, 1) == run(0, 3) != run(1, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "patches",
    [
        np.zeros((30, 10, 10), np.uint8),
        backgrounds(1, 0).repeat(30, axis=0),
        backgrounds(2, 0).repeat(15, axis=0),
        np.concatenate([backgrounds(3, 0), np.full((27, 10, 10), 255, np.uint8)]),
        backgrounds(30, 0),
        backgrounds(2, 0),
    ],
    ids=["flat", "identical", "two kinds", "mostly flat", "thirty", "two"],
)
def test_degenerate_patches_leave_features_after_every_stage(patches):
    targets = np.repeat([1.0, -1.0], len(patches) // 2)
    first = FEATURES[first_stage(patches, targets, FEATURES, subproblems=5, steps=30)]
    values = Integrals.of(patches).values(first)
    second = second_stage(GramSystem(patches, targets, first), values, targets > 0)
    assert len(first) >= len(second) >= len(third_stage(first[second], values[second])) > 0


def test_distance_sums_over_the_corners_and_is_infinite_across_kinds():
    others = np.array([[0, 1, 1, 2, 3], [0, 4, 5, 2, 3], [0, 1, 1, 3, 3], [1, 1, 1, 2, 3]])
    assert distance(others[0], others).tolist() == [0, 20, 4, np.inf]


def test_unit_ranks_give_spearman_with_ties():
    values = np.random.default_rng(0).integers(0, 6, (5, 40))
    np.testing.assert_allclose(unit_ranks(values) @ unit_ranks(values).T, spearmanr(values, axis=1)[0], atol=1e-6)


@given(st.integers(0, 1000), st.floats(2, 16), st.floats(0.2, 0.9))
def test_stage_3_keeps_no_near_correlated_pair_and_drops_nothing_else(seed, delta, epsilon):
    features = np.random.default_rng(seed).permutation(FEATURES)[:80]
    values = Integrals.of(backgrounds(60, seed)).values(features)
    near = np.array([distance(feature, features) for feature in features]) <= delta
    correlation = abs(spearmanr(values, axis=1)[0]) * near
    kept = third_stage(features, values, delta=delta, epsilon=epsilon)
    assert all(correlation[pair] < epsilon + 1e-5 for pair in itertools.combinations(kept, 2))
    assert all(correlation[row, kept[kept < row]].max() > epsilon - 1e-5 for row in set(range(80)) - set(kept))


def test_the_stages_load_without_scikit_learn():
    code = "import sys; from sparsecade_trainer.selection import dictionary, stage1, stage3; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numba" in modules and "sklearn" not in modules
