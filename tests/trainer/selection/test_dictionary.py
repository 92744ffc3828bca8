import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsecade.model.features import CELLS, scaled_window, taps
from sparsecade_trainer.selection.dictionary import dictionary
from sparsecade_trainer.selection.values import Integrals
from synthetic_patches import backgrounds, plain_values

sides = st.integers(6, 128)


@pytest.mark.parametrize(("window", "count"), [((19, 19), 63_960), ((24, 24), 162_336), ((40, 20), 312_260)])
def test_the_dictionary_has_every_feature_once(window, count):
    features = dictionary(window)
    assert len(features) == len(np.unique(np.ravel_multi_index(features.T, (41,) * 5))) == count


@given(sides, sides)
def test_a_sample_is_distinct_and_inside_the_window(width, height):
    features = dictionary((width, height), 300, np.random.default_rng(0))
    assert len(np.unique(features, axis=0)) == 300
    assert (features[:, 1:3] >= 0).all() and (features[:, 3:5] >= 1).all()
    assert (features[:, 1:3] + features[:, 3:5] * CELLS[features[:, 0]] <= (width, height)).all()


def test_a_sample_is_uniform():
    sample = dictionary((24, 16), 20_000, np.random.default_rng(0))
    np.testing.assert_allclose(sample.mean(axis=0), dictionary((24, 16)).mean(axis=0), rtol=0.03)


def test_values_equal_sums_over_pixels():
    patches = backgrounds(12, 0)[:, :8]
    patches[:3] //= 30  # under the floor of the deviation
    features = dictionary((10, 8))
    np.testing.assert_allclose(Integrals.of(patches).values(features), plain_values(patches, features), atol=1e-5)


@given(st.floats(1, 12), st.booleans())
def test_a_rescaled_feature_is_zero_on_a_flat_image(ratio, mirrored):
    width, height = scaled_window((19, 13), ratio)
    integral = 200 * np.outer(np.arange(height + 1) + 5, np.arange(width + 1) + 3)
    found = taps(dictionary((19, 13), 1000), (19, 13), ratio, mirrored=mirrored)
    assert not (found.weight * integral[found.y, found.x]).sum(axis=1).any()
