from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from sparsecade import Detector, InputError
from sparsecade.detect.boxes import intersection
from sparsecade.detect.cascade.grid import scales
from sparsecade.detect.cascade.scanner import Scanner


def scan(model, image, threads=1, regions=None, **sizes):
    hits = Scanner(model.window, model.views, threads).hits(image, scales(model.window, **sizes), regions)
    columns = (hits[name].tolist() for name in ("box", "score", "margin", "scale"))
    return sorted((*box, *rest) for box, *rest in zip(*columns, strict=True))


@pytest.mark.parametrize("kind", ["table", "linear"])
@pytest.mark.parametrize(("coarse", "fine"), [(0, 3), (2, 0), (2, 2)])
def test_every_window_agrees_with_the_oracle(kind, coarse, fine):
    model = oracle.random_model(1, kinds=[kind], coarse=coarse, fine=fine, views=2)
    image = oracle.texture(2, 151, 283)  # more than one tile each way
    expected = oracle.scan(model, image)
    assert len(expected) > 200
    assert scan(model, image) == expected


@given(st.integers(0, 999), st.integers(6, 40), st.integers(6, 40), st.integers(1, 110), st.integers(1, 110))
def test_any_window_and_image_size_agrees_with_the_oracle(seed, across, down, width, height):
    model, image = oracle.random_model(seed, (across, down), views=2), oracle.texture(seed, height, width)
    assert scan(model, image) == oracle.scan(model, image)


def test_sums_that_pass_32_bits_over_the_image_are_still_right():
    model = oracle.random_model(3, coarse=1, fine=1)
    image = cv2.resize(oracle.texture(0, 60, 70) | 128, (4200, 3600), interpolation=cv2.INTER_NEAREST)
    expected = oracle.scan(model, image, min_size=700)
    assert max(hit[2] for hit in expected) > 2000
    assert scan(model, image, min_size=700) == expected


@given(st.integers(0, 999))
def test_grouping_agrees_with_the_oracle(seed):
    model, image = oracle.random_model(seed, fine=4), oracle.texture(seed, 70, 90)
    found, expected = Detector(model, threshold=0).detect(image), oracle.detect(model, image)
    assert [each.box for each in found] == [box for box, _ in expected]
    assert [each.score for each in found] == pytest.approx([score for _, score in expected])


@given(st.lists(st.tuples(*[st.integers(-30, 300)] * 2, *[st.integers(1, 90)] * 2), min_size=1, max_size=4))
def test_regions_give_each_touching_window_once_with_the_same_answer(rectangles):
    model, image = oracle.random_model(5), oracle.texture(5, 170, 300)
    whole = scan(model, image, max_size=40)
    part = scan(model, image, regions=np.array([(*each, 0, 40) for each in rectangles]))
    touching = intersection(np.array(whole), np.array(rectangles)).any(axis=1)
    assert len(set(part)) == len(part)
    assert {hit for hit, touches in zip(whole, touching, strict=True) if touches} <= set(part) <= set(whole)
    if part:
        assert intersection(np.array(part)[:, :4] + (-12, -12, 24, 24), np.array(rectangles)).any(axis=1).all()


def test_threads_change_nothing():
    model, images = oracle.random_model(6, fine=4), [oracle.texture(seed, 200 + seed, 600) for seed in range(8)]
    expected = [Detector(model, threshold=0).detect(image) for image in images]
    assert all(expected)
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(Detector(model, threshold=0, threads=3).detect, images)) == expected


def test_colour_and_any_layout_in_memory_equal_plain_grey():
    detector = Detector(oracle.random_model(7), threshold=0)
    colour = np.dstack([oracle.texture(seed, 90, 131) for seed in range(3)])
    grey = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
    expected = detector.detect(grey)
    assert expected
    frozen = np.frombuffer(grey.tobytes(), np.uint8).reshape(grey.shape)
    backwards = colour[::-1, ::-1].copy()[::-1, ::-1]
    for image in (colour, backwards, np.dstack([colour, grey]), grey[:, :, None], np.asfortranarray(grey), frozen):
        assert detector.detect(image) == expected
    assert grey.flags.writeable


@pytest.mark.parametrize("shape", [(0, 0), (0, 50, 3), (1, 1), (9, 500), (500, 11, 3), (80, 80)])
def test_tiny_and_flat_images_hold_nothing(shape):
    assert Detector(oracle.random_model(8), threshold=0).detect(np.full(shape, 90, np.uint8)) == []


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "numpy array"),
        (np.zeros((30, 30)), "uint8"),
        (np.zeros(30, np.uint8), "shape"),
        (np.zeros((3, 30, 30), np.uint8), "shape"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "limit"),
    ],
)
def test_other_arrays_are_refused(image, cause):
    with pytest.raises(InputError, match=cause):
        Detector(oracle.random_model(8)).detect(image)


@given(st.lists(st.tuples(*[st.integers(-(2**63), 2**63 - 1)] * 6), max_size=3))
def test_no_region_leads_outside_the_image(regions):
    for found in Detector(oracle.random_model(9), threshold=0).detect(oracle.texture(9, 50, 60), regions):
        x, y, width, height = found.box
        assert 0 <= x <= 60 - width and 0 <= y <= 50 - height


def test_sizes_bound_the_boxes():
    found = Detector(oracle.random_model(1), min_size=20, max_size=30, threshold=0).detect(oracle.texture(1, 150, 200))
    assert found
    assert all(20 <= each.box[2] <= 30 for each in found if 0 < each.box[0] < 200 - each.box[2])


def test_a_crop_is_classified_as_the_anchor_window_would_be():
    model, image = oracle.random_model(4, coarse=1, fine=1), oracle.texture(4, 200, 200)
    passed = {hit[:2] for hit in scan(model, image, max_size=12)}
    places = [(x, y) for y in range(2, 180, 4) for x in range(2, 180, 4)]
    verdicts = Detector(model).classify([image[y : y + 10, x : x + 12] for x, y in places])
    assert verdicts.any()
    assert verdicts.tolist() == [place in passed for place in places]
