"""The ONNX graph of a cascade alone finds what `Detector` finds."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from onnx.reference import ReferenceEvaluator

from oracle import random_model, texture
from sparsecade import Detector
from sparsecade.io.images import find_images, read_image
from sparsecade.model.loading import shipped_names
from sparsecade.model.schema import MAX_SIDE
from sparsecade_export import to_onnx
from sparsecade_export.check import agreement, open_session
from sparsecade_export.graph import atlas


def session_of(detector):
    return open_session(to_onnx(detector).SerializeToString())


def agreed(session, detector, image):
    """The number of boxes, which must be the same ones in the same order."""
    boxes, scores = session.run(["boxes", "scores"], {"image": image})
    expected = detector.detect(image)
    assert (boxes.shape, scores.shape) == ((len(expected), 4), (len(expected),))
    assert boxes.dtype == scores.dtype == np.float32
    assert boxes.tolist() == [list(found.box) for found in expected]
    assert scores == pytest.approx([found.score for found in expected], abs=1e-6)
    return len(expected)


def compared(model, image, **settings):
    detector = Detector(model, **{"threshold": 0} | settings)
    return agreed(session_of(detector), detector, image)


def accepting(model):
    views = [replace(view, layers=[replace(x, threshold=-50.0) for x in view.layers]) for view in model.views]
    return replace(model, views=views)


@pytest.fixture(scope="module")
def face():
    detector = Detector.load("face-cascade")
    return session_of(detector), detector


@pytest.mark.parametrize("kinds", [("table",), ("linear",), ("table", "linear")])
@pytest.mark.parametrize(("coarse", "fine"), [(2, 2), (0, 3), (2, 0)])
def test_every_kind_of_cascade(kinds, coarse, fine):
    assert compared(random_model(1, kinds=kinds, coarse=coarse, fine=fine, views=3), texture(1, 97, 131)) > 3


@pytest.mark.parametrize("window", [(6, 6), (38, 15), (7, 40)])
def test_any_window(window):
    assert compared(random_model(2, window, views=2), texture(2, 150, 170)) > 0


def test_views_of_different_builds():
    models = [random_model(n, coarse=coarse, fine=fine) for n, (coarse, fine) in enumerate([(0, 2), (1, 0), (3, 1)])]
    views = [replace(model.views[0], mirrored=True) for model in models]
    assert compared(replace(models[0], views=views), texture(3, 90, 80)) > 3


def test_the_largest_window_on_a_bright_image():
    model = accepting(random_model(3, (MAX_SIDE, MAX_SIDE), coarse=1, fine=1))
    assert compared(model, 255 - texture(3, 230, 240) // 8, min_size=150) > 0


@pytest.mark.parametrize("sizes", [(20, None), (None, 20), (50, 70), (25, 25), (1, 12)])
def test_size_limits(sizes):
    assert compared(random_model(1), texture(4, 201, 223), min_size=sizes[0], max_size=sizes[1]) > 0


def test_the_threshold_drops_weak_boxes():
    counts = [compared(random_model(1), texture(5, 120, 120), threshold=threshold) for threshold in (0, 0.97, 1)]
    assert counts[0] > counts[1] > counts[2] == 0


def test_hits_that_form_no_group():
    assert compared(replace(random_model(1), min_hits=1000), texture(5, 40, 40)) == 0


def test_equal_margins_are_ranked_alike():
    assert compared(replace(random_model(1), min_hits=1), np.tile(texture(6, 16, 16), (6, 7)), max_size=20) > 3


@pytest.mark.parametrize("height", [136, 141, 147, 154])
def test_strips_meet_without_a_gap_or_an_overlap(height, monkeypatch):
    monkeypatch.setattr(atlas, "STRIP_POINTS", 3000)
    monkeypatch.setattr(atlas, "MIN_STRIP_BANDS", 5)
    assert compared(random_model(1, (10, 16), views=2), texture(8, height, 60)) > 3


def test_hundreds_of_groups():
    assert compared(random_model(1), texture(7, 400, 500), max_size=14) > 300


@settings(max_examples=15)
@given(
    st.integers(0, 999), st.integers(6, 20), st.integers(6, 20), st.lists(st.integers(1, 70), min_size=6, max_size=6)
)
def test_random_models_and_sizes(seed, width, height, sides):
    detector = Detector(random_model(seed, (width, height), coarse=seed % 3, views=1 + seed % 2), threshold=0)
    session = session_of(detector)
    for shape in zip(sides[::2], sides[1::2], strict=True):
        agreed(session, detector, texture(seed, *shape))


@pytest.mark.parametrize("shape", [(0, 0), (0, 50), (1, 1), (23, 23), (10, 500), (500, 10)])
@pytest.mark.parametrize("min_size", [None, 100])
def test_an_image_smaller_than_the_window(shape, min_size):
    assert compared(accepting(random_model(1, (24, 24))), texture(0, *shape), min_size=min_size) == 0


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_image(level):
    assert compared(accepting(random_model(1)), np.full((61, 83), level, np.uint8)) == 0


def test_no_detections(face):
    assert agreed(*face, np.tile(np.arange(256, dtype=np.uint8), (200, 1))) == 0


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_models_on_odd_sizes(name, portrait):
    detector = Detector.load(name, threshold=0)
    session = session_of(detector)
    for size in [(511, 599), (257, 301), (99, 113)]:
        image = cv2.resize(read_image(portrait, colour=detector.needs_colour), size, interpolation=cv2.INTER_AREA)
        matched, total = agreement(session, detector, image)
        assert matched == total
        assert total or name == "person"


def test_twelve_megapixels_whose_sum_overflows_32_bits(face, portrait):
    image = np.full((3000, 4000), 250, np.uint8)
    image[-600:, -512:] = read_image(portrait, colour=False)
    image[:1800, :1536] = cv2.resize(read_image(portrait, colour=False), None, fx=3, fy=3)
    assert image.sum() > 2**31
    assert agreed(*face, image) >= 2


@pytest.mark.parametrize(
    ("image", "finds"),
    [(texture(1, 27, 31), True), (texture(1, 5, 7), False), (np.full((15, 17), 9, np.uint8), False)],
    ids=["odd", "smaller than the window", "flat"],
)
def test_the_reference_evaluator(image, finds):
    pytest.importorskip("onnx", minversion="1.24", reason="older evaluators cannot gather from a long vector")
    detector = Detector(random_model(1, views=2), threshold=0)
    assert bool(agreed(ReferenceEvaluator(to_onnx(detector)), detector, image)) == finds


def test_real_photographs(face, data):
    paths = find_images(data / "faces/mit-cmu-test/images")[::10]
    assert sum(agreed(*face, read_image(path, colour=False)) for path in paths) > 10
