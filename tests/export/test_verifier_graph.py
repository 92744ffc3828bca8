"""The ONNX graph of a model with a verifier finds what `Detector` finds."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from onnx.reference import ReferenceEvaluator

from sparsecade import Detector
from sparsecade.io.arrays import as_grey
from sparsecade.model.schema import Sizes
from sparsecade_export import to_onnx
from sparsecade_export.check import agreement, open_session
from sparsecade_export.graph import atlas
from sparsecade_export.graph.builder import IR_VERSION, OPSET, Graph, op
from sparsecade_export.graph.pyramid import grey_of
from sparsecade_export.graph.search import scale_ranges, search_of
from verifier_models import picture, random_verified_model, squares, squares_model

WINDOWS = [(12, 10), (9, 20)]
SIZES = Sizes(pixels=(25, 40), shares=(0.2, 0.5))


def compared(model, *images, **settings):
    """The number of boxes in each image. All must agree."""
    detector = Detector(model, **{"threshold": 0} | settings)
    session = open_session(to_onnx(detector).SerializeToString())
    matched, totals = zip(*(agreement(session, detector, image) for image in images), strict=True)
    assert matched == totals
    return totals


def session_of(graph):
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    proto = onnx.helper.make_model(graph.proto, ir_version=IR_VERSION, opset_imports=opsets)
    return open_session(proto.SerializeToString())


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("fine", [0, 1])
def test_grey_and_colour_with_several_windows(channels, fine):
    model = random_verified_model(0, channels, windows=WINDOWS, fine=fine)
    assert min(compared(model, picture(2, 91, 123, channels), picture(3, 200, 67, channels))) > 3


@settings(max_examples=8)
@given(
    st.integers(0, 999),
    st.lists(st.tuples(st.integers(6, 30), st.integers(6, 30)), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(0, 70), st.integers(0, 70)), min_size=6, max_size=6),
)
def test_random_models_and_sizes(seed, windows, shapes):
    channels = 1 + seed % 2 * 2
    compared(
        random_verified_model(seed, channels, 1 + seed % 3, windows), *(picture(seed, *s, channels) for s in shapes)
    )


@pytest.mark.parametrize("bounds", [{}, {"min_size": 30}, {"max_size": 20}])
def test_the_sizes_follow_the_image_and_the_options(bounds):
    model = random_verified_model(0, 1, windows=WINDOWS, sizes=SIZES)
    assert min(compared(model, picture(1, 60, 70, 1), picture(1, 230, 310, 1), **bounds)) > 0


@pytest.mark.parametrize("bounds", [{}, {"min_size": 90}, {"max_size": 45}])
def test_the_table_of_scales_is_right_for_any_area(bounds):
    search = search_of(Detector(random_verified_model(0, windows=WINDOWS, sizes=SIZES), **bounds))
    with Graph("scales") as graph:
        graph.output("ranges", scale_ranges(search, graph.input("area", np.int32, [])))
    session = session_of(graph)
    for area in np.exp(np.random.default_rng(0).uniform(0, 18.5, 300)).astype(np.int32):
        (ranges,) = session.run(None, {"area": np.array(area)})
        assert tuple(range(*row) for row in ranges) == search.scales(int(area))


def test_grey_is_computed_as_the_runtime_does():
    with Graph("grey") as graph:
        graph.output("grey", grey_of(op("Transpose", graph.input("image", np.uint8), perm=[2, 0, 1])))
    image = np.random.default_rng(0).integers(0, 256, (700, 700, 3), np.uint8)
    assert np.array_equal(session_of(graph).run(None, {"image": image})[0], as_grey(image))


def test_strips_change_nothing(monkeypatch):
    monkeypatch.setattr(atlas, "STRIP_POINTS", 3000)
    monkeypatch.setattr(atlas, "MIN_STRIP_BANDS", 5)
    model = random_verified_model(0, 1, windows=WINDOWS)
    assert min(compared(model, *(picture(4, height, 70, 1) for height in (133, 142, 151)))) > 3


def test_a_crowd_and_a_larger_image_raise_the_budget():
    corners = [(x, y) for x in range(12, 770, 37) for y in range(12, 560, 35)]
    detector = Detector(squares_model())
    matched, total = agreement(
        open_session(to_onnx(detector).SerializeToString()), detector, squares(corners, 600, 800)
    )
    assert total == len(corners)
    assert matched >= 0.99 * total  # with so many alike, rounding decides some ranks


@pytest.mark.parametrize("look", range(3))
def test_a_look_that_leaves_nothing(look):
    model = random_verified_model(0, 1)
    looks = [replace(each, floor=1e6) if index == look else each for index, each in enumerate(model.verifier.looks)]
    assert compared(replace(model, verifier=replace(model.verifier, looks=looks)), picture(0, 50, 60, 1)) == (0,)


def test_outputs_are_sorted_and_cut_at_the_threshold():
    model, image = random_verified_model(0), picture(5, 120, 150)
    detector = Detector(model, threshold=Detector(model, threshold=0).find(image).scores[4:6].mean())
    boxes, scores, labels = open_session(to_onnx(detector).SerializeToString()).run(None, {"image": image})
    expected = detector.find(image)
    assert len(expected) == 5
    assert (boxes.dtype, scores.dtype, labels.dtype) == (np.float32, np.float32, np.int64)
    assert scores == pytest.approx(expected.scores, abs=1e-4)
    assert [detector.classes[label] for label in labels] == expected.labels.tolist()


def test_the_reference_evaluator():
    pytest.importorskip("onnx", minversion="1.24", reason="older evaluators cannot gather from a long vector")
    detector = Detector(random_verified_model(0), threshold=0)
    matched, total = agreement(ReferenceEvaluator(to_onnx(detector)), detector, picture(1, 27, 31))
    assert matched == total > 0
