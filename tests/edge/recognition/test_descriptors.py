import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsecade import EyeFinder
from sparsecade.recognition.describer import Describer, default_describer
from sparsecade.recognition.illumination import normalise
from sparsecade.recognition.lbp import BINS, histograms, paired_histograms
from sparsecade.recognition.products import multiply, quantise, unit
from synthetic_people import BOX
from synthetic_people import face as portrait

GROUPS = np.array([(1, 0, 0, 64, 64), (2, 5, 9, 10, 28), (3, 50, 0, 14, 14), (4, 44, 54, 20, 10)])


def plain_histogram(face, radius, x, y, width, height, weighted=False):
    padded = np.pad(face, radius, mode="edge")
    angles = np.arange(8) * np.pi / 4
    moves = np.rint(radius * np.c_[np.sin(angles), np.cos(angles)]).astype(int) + radius
    differences = np.array([padded[dy : dy + 64, dx : dx + 64] for dy, dx in moves], float) - face
    votes = np.abs(differences).sum(axis=0) if weighted else np.ones(face.shape)
    inside = np.s_[y : y + height, x : x + width]
    codes, votes = np.tensordot(2 ** np.arange(8), differences > 0, 1)[inside], votes[inside] / votes.mean()
    uniform = [code for code in range(256) if f"{code:08b}{code >> 7}".count("01") <= 1]
    shares = [(votes * (codes == code)).mean() for code in uniform]
    return np.sqrt([*shares, (votes * ~np.isin(codes, uniform)).mean()])


def noise(seed, levels=256):
    return np.random.default_rng(seed).integers(levels, size=(64, 64), dtype=np.uint8)


@given(st.integers(0, 1000), st.sampled_from([2, 5, 256]))
def test_histograms_equal_a_plain_version(seed, levels):
    face = noise(seed, levels)
    expected = np.concatenate([plain_histogram(face, *group) for group in GROUPS])
    np.testing.assert_allclose(histograms(face, GROUPS), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_paired_histograms_equal_a_plain_version_on_the_face_and_its_mirror_image(seed):
    face, band = noise(seed), (0.5, 1.2)
    for found, way in zip(paired_histograms(face, GROUPS, band), (1, -1), strict=True):
        expected = [plain_histogram(normalise(face, band, group[0])[:, ::way], *group, True) for group in GROUPS]
        np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-4)


def test_a_mirrored_face_has_the_same_descriptor_and_noise_lowers_its_symmetry():
    describer, face = default_describer(), EyeFinder.load().align(portrait(3), BOX)
    descriptor = describer.describe(face)
    assert descriptor @ describer.describe(face[:, ::-1]) > 0.999
    assert describer.symmetry(describer.describe(face // 2 + noise(0, 60))) < describer.symmetry(descriptor) - 0.1


@pytest.mark.parametrize("tone", [0, 255])
def test_a_blank_face_has_a_finite_descriptor(tone):
    assert np.isfinite(default_describer().describe(np.full((64, 64), tone, np.uint8))).all()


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
