import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsecade import Detection, EyeFinder, InputError, read_image
from sparsecade.eyes.chip import CENTRE, cut_chip
from sparsecade.eyes.crops import locate_in_crop
from sparsecade.eyes.gradients import LENGTH, gradient_cells
from synthetic_people import BOX, eyes, face


@pytest.fixture(scope="module")
def finder():
    return EyeFinder.load()


def error(found, truth):
    """The worse eye's distance from its place, in eye distances."""
    return np.linalg.norm(np.subtract(found, truth), axis=1).max() / np.linalg.norm(np.subtract(*truth))


@given(st.integers(0, 50), st.integers(-6, 6), st.integers(-6, 6), st.integers(-5, 5))
def test_the_eyes_do_not_follow_a_jittered_box(finder, person, right, down, grow):
    x, y, side, _ = BOX
    box = (x + right - grow, y + down - grow, side + 2 * grow, side + 2 * grow)
    assert error(finder.find(face(person), box), eyes(person)) < 0.1


@pytest.mark.parametrize("degrees", [-20, 20])
@pytest.mark.parametrize("zoom", [0.6, 1, 3, 7])
def test_tilt_is_found_at_every_size(finder, degrees, zoom):
    turn = cv2.getRotationMatrix2D((80, 80), degrees, 1) * zoom
    image = cv2.warpAffine(face(4), turn, (int(160 * zoom),) * 2)
    truth = np.c_[eyes(4), [1, 1]] @ turn.T
    assert error(finder.find(image, np.multiply(BOX, zoom)), truth) < 0.1


def test_the_papers_eye_cascade_can_give_the_start(finder, portrait):
    image, box = read_image(portrait), (175, 115, 180, 180)
    found = EyeFinder.load(cascade=True).find(image, box)
    assert found != finder.find(image, box) and error(found, [(223, 192), (305, 188)]) < 0.1


def test_a_photograph_in_colour_and_in_grey(finder, portrait):
    box = (175, 115, 180, 180)
    found = finder.find(read_image(portrait, colour=True), box)
    assert error(found, [(223, 192), (305, 188)]) < 0.1
    assert error(found, finder.find(read_image(portrait, colour=False), box)) < 0.02


def test_the_aligned_face_is_the_same_whatever_the_tilt(finder):
    upright = finder.align(face(2), BOX)
    turned = finder.align(cv2.warpAffine(face(2), cv2.getRotationMatrix2D((80, 80), 15, 1), (160, 160)), BOX)
    assert upright.shape == (64, 64)
    assert np.corrcoef(upright.ravel(), turned.ravel())[0, 1] > 0.97


def test_small_faces_and_empty_boxes_get_no_eyes(finder):
    small = cv2.resize(face(0), (80, 80), interpolation=cv2.INTER_AREA)
    assert finder.annotate(small, [Detection((21, 21, 38, 38), 0.9)])[0].eyes is None
    assert finder.find(np.full((160, 160), 90, np.uint8), BOX) is None
    assert finder.align(np.random.default_rng(0).integers(256, size=(160, 160), dtype=np.uint8), BOX) is None


def test_annotate_keeps_the_other_fields(finder):
    assert finder.annotate(face(1), [Detection(BOX, 0.9, 7)]) == [Detection(BOX, 0.9, 7, finder.find(face(1), BOX))]


@pytest.mark.parametrize("box", [(200, 0, 50, 50), (0, 0, 0, 50), (0, -60, 50, 50), (np.nan, 0, 50, 50)])
def test_a_box_off_the_image_is_refused(finder, box):
    with pytest.raises(InputError, match="does not lie on the 160x160 image"):
        finder.find(face(0), box)


@pytest.mark.parametrize(
    "image", [None, np.zeros((160, 160)), np.zeros((160, 160, 2), np.uint8), np.zeros(9, np.uint8)]
)
def test_an_array_that_is_no_image_is_refused(finder, image):
    with pytest.raises(InputError, match="an image must"):
        finder.find(image, BOX)


def test_a_mirrored_picture_gives_the_mirrored_eyes(finder):
    found = np.array([[finder.find(face(n)[:, ::way], BOX) for way in (1, -1)] for n in range(10)])
    assert abs(found[..., 0].mean() - 80) < 0.2


@pytest.mark.parametrize("side", [20, 56, 130, 400])
def test_a_chip_maps_back_to_the_image(side):
    y, x = np.mgrid[:900, :900]
    spot = (250 * np.exp(-((x - 450) ** 2 + (y - 430) ** 2) / (side / 12) ** 2)).astype(np.uint8)
    chip = cut_chip(spot, (440 - side // 2, 436 - side // 2, side, side))
    y, x = np.mgrid[:96, :96]
    assert abs(chip.to_image(np.average(x + 1j * y, weights=chip.grey)) - (450.5 + 430.5j)) < 0.05 * chip.step + 0.05


@pytest.mark.parametrize("point", [CENTRE, -500 + 1e30j, complex(np.nan, np.inf)])
def test_gradients_stay_finite_wherever_a_point_lies(point):
    out = np.empty(LENGTH, np.float32)
    gradient_cells(cut_chip(face(0), BOX).grey, np.array([point]), 30 + 5j, out)
    assert 0 <= (out**2).sum() <= 1


@pytest.mark.parametrize("crop", [np.s_[:, :], np.s_[45:120, 45:115], np.s_[15:135, 35:125], np.s_[:, :125]])
def test_the_face_is_found_however_it_was_cropped(finder, crop):
    corner = crop[1].start or 0, crop[0].start or 0
    assert error(locate_in_crop(finder, face(5)[crop]).eyes, eyes(5) - corner) < 0.1


@given(st.integers(1, 40), st.sampled_from([1, 2, 30, 3000]))
def test_a_crop_of_any_shape_gives_an_aligned_face(finder, rows, columns):
    noise = np.random.default_rng(rows).integers(256, size=(rows, columns), dtype=np.uint8)
    assert locate_in_crop(finder, noise).aligned().shape == (64, 64)
