"""Proof that an ONNX file is sound, holds its model, and finds what the numba runtime finds."""

from importlib.util import find_spec

import cv2
import numpy as np
import onnx

from sparsecade.detect.cascade.grid import RATIOS, STEPS, scales
from sparsecade.detect.cascade.terms import bin_factors
from sparsecade.detect.detector import Detector
from sparsecade.errors import SparsecadeError
from sparsecade.model.features import taps
from sparsecade.model.schema import BINS, Layer, TableLayer, View
from sparsecade_export.onnx_file import from_onnx

SCORE_TOLERANCE = 1e-3
_CLIMBS = 30


def _slopes(layer: Layer, values: np.ndarray) -> np.ndarray:
    """How the layer's sum rises with each feature's value."""
    if not isinstance(layer, TableLayer):
        return np.array(layer.weights)
    gain, offset = bin_factors(np.array(layer.ranges), np.ones(1))
    bins = np.clip(values * gain + offset, 0, BINS - 1).astype(int)
    return np.gradient(np.array(layer.weights) * layer.scale, axis=1)[np.arange(len(bins)), bins] * gain


def likeness(view: View, window: tuple[int, int]) -> np.ndarray:
    """A picture that the view is likely to accept, found by climbing the layers' sums from a blank one."""
    picture = np.zeros(window[::-1])
    layers = [(layer, taps(layer.feature_array(), window)) for layer in view.layers]
    for turn in range(_CLIMBS):
        integral = cv2.integral(picture)
        corners = np.zeros_like(integral)
        for layer, (x, y, weight, area) in layers:
            slopes = _slopes(layer, (integral[y, x] * weight).sum(axis=1) / area)
            np.add.at(corners, (y, x), weight * (slopes / area / np.sqrt(len(area)))[:, None])
        uphill = corners.cumsum(0).cumsum(1)[:-1, :-1]
        picture += uphill / (uphill.std() or 1) / (turn + 1)
        picture /= picture.std() or 1
    return np.clip(128 + 40 * picture, 0, 255).astype(np.uint8)


def trial_image(detector: Detector) -> np.ndarray:
    """Each view's likeness, at a few of the sizes that are searched. Without objects a comparison would say little."""
    model = detector.model
    searched = scales(model.window, detector.min_size, detector.max_size)
    zooms = [RATIOS[scale % STEPS] * 2 ** (scale // STEPS) for scale in searched[1:8:3] or searched]
    zooms = [zoom for zoom in zooms if zoom * max(model.window) < 400] or zooms[:1]
    width, height = (int(1.3 * zooms[-1] * side) for side in model.window)
    image = np.random.default_rng(0).integers(96, 160, (height * len(model.views), width * len(zooms)), np.uint8)
    for row, view in enumerate(model.views):
        for column, zoom in enumerate(zooms):
            picture = cv2.resize(likeness(view, model.window), None, fx=zoom, fy=zoom)
            top, left = row * height + height // 9, column * width + width // 9
            image[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return image


def check(data: bytes, detector: Detector) -> int | None:
    """The number of boxes that both runtimes found in a trial image, or None without onnxruntime."""
    onnx.checker.check_model(data, full_check=True)
    if from_onnx(data, "the export") != detector.model:
        raise SparsecadeError("the export does not convert back to its model, so it was not written")
    if find_spec("onnxruntime") is None:
        return None
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    image = trial_image(detector)
    session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    boxes, scores = session.run(None, {"image": image})
    expected = detector.detect(image)
    if len(boxes) != len(expected) or not all(
        ((np.abs(boxes - found.box).max(axis=1) <= 1) & (np.abs(scores - found.score) <= SCORE_TOLERANCE)).any()
        for found in expected
    ):
        raise SparsecadeError(
            f"onnxruntime {onnxruntime.__version__} and the numba runtime disagree on a trial image "
            f"({len(boxes)} and {len(expected)} boxes), so the export was not written"
        )
    return len(expected)
