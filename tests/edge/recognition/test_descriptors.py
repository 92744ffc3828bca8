import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sparsecade.recognition.describer import Describer
from sparsecade.recognition.lbp import BINS, histograms
from sparsecade.recognition.products import multiply, quantise, unit

GROUPS = np.array([(1, 0, 0, 64, 64), (2, 5, 9, 10, 28), (3, 50, 0, 14, 14), (4, 44, 54, 20, 10)])


def plain_histogram(face, radius, x, y, width, height):
    padded = np.pad(face, radius, mode="edge")
    angles = np.arange(8) * np.pi / 4
    moves = np.rint(radius * np.c_[np.sin(angles), np.cos(angles)]).astype(int) + radius
    bits = np.array([padded[dy : dy + 64, dx : dx + 64] > face for dy, dx in moves])[:, y : y + height, x : x + width]
    codes = np.tensordot(2 ** np.arange(8), bits, 1)
    uniform = [code for code in range(256) if f"{code:08b}{code >> 7}".count("01") <= 1]
    shares = [(codes == code).mean() for code in uniform]
    return np.sqrt([*shares, (~np.isin(codes, uniform)).mean()])


def noise(seed, levels=256):
    return np.random.default_rng(seed).integers(levels, size=(64, 64), dtype=np.uint8)


@given(st.integers(0, 1000), st.sampled_from([2, 5, 256]))
def test_histograms_equal_a_plain_version(seed, levels):
    face = noise(seed, levels)
    expected = np.concatenate([plain_histogram(face, *group) for group in GROUPS])
    np.testing.assert_allclose(histograms(face, GROUPS), expected, atol=1e-4)


def test_a_rising_change_of_tones_changes_nothing():
    face = noise(0, 15)
    np.testing.assert_array_equal(histograms(face, GROUPS), histograms(face * face + 9, GROUPS))


def test_the_product_in_bytes_is_near_the_exact_one():
    rng = np.random.default_rng(0)
    matrix, vector = unit(rng.normal(size=(50, 384))), unit(rng.normal(size=384))
    np.testing.assert_allclose(multiply(*quantise(matrix), vector), matrix @ vector, atol=3e-3)


def test_the_largest_sum_does_not_overflow():
    size = 256 * BINS
    np.testing.assert_allclose(multiply(*quantise(np.ones((1, size))), np.ones(size)), size, rtol=1e-5)


def test_more_people_need_a_closer_likeness_except_in_version_1():
    arguments = GROUPS, np.zeros(4 * BINS), np.ones((2, 4 * BINS)), 0.2
    old, new = Describer.of(*arguments), Describer.of(*arguments, band=(1, 4))
    assert 0 < new.halfway_among(0) == new.halfway_among(1) < new.halfway_among(3) == 0.2 < new.halfway_among(20)
    assert old.halfway_among(1) == old.halfway_among(20) == 0.2


def test_a_describer_computes_its_projection():
    rng = np.random.default_rng(1)
    mean, projection = rng.uniform(0, 0.2, 4 * BINS), rng.normal(size=(20, 4 * BINS))
    expected = unit(projection @ (histograms(noise(1), GROUPS) - mean))
    assert Describer.of(GROUPS, mean, projection, 0.3).describe(noise(1)) @ expected > 0.999
