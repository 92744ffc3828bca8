"""Proof that an ONNX file is sound, holds its model, and finds what the numba runtime finds."""

import math

import cv2
import numpy as np
import onnx
import onnxruntime
from msgspec.structs import replace

from sparsecade.detect.cascade.grid import RATIOS, STEPS
from sparsecade.detect.cascade.terms import bin_factors
from sparsecade.detect.detector import Detector
from sparsecade.errors import SparsecadeError
from sparsecade.model.features import taps
from sparsecade.model.schema import BINS, Layer, TableLayer, View
from sparsecade.model.verifier import Verifier
from sparsecade_export.graph.search import search_of
from sparsecade_export.onnx_file import from_onnx, to_onnx

SCORE_TOLERANCE = 1e-3
MIN_VERIFIER_AGREEMENT = 0.9  # runtimes round a network's sums differently, which can tip a close decision
TRIAL_SHAPE = (480, 640)  # at the least
TRIAL_BUDGET = 60
GRADIENT_STEPS = 30


def _slopes(layer: Layer, values: np.ndarray) -> np.ndarray:
    """How the layer's sum rises with each feature's value."""
    if not isinstance(layer, TableLayer):
        return np.array(layer.weights)
    gain, offset = bin_factors(np.array(layer.ranges), np.ones(1))
    bins = np.clip(values * gain + offset, 0, BINS - 1).astype(int)
    return np.gradient(np.array(layer.weights) * layer.scale, axis=1)[np.arange(len(bins)), bins] * gain


def likeness(view: View, window: tuple[int, int]) -> np.ndarray:
    """A picture that the view is likely to accept, found by gradient ascent on the layers' sums from a blank one."""
    picture = np.zeros(window[::-1])
    layers = [(layer, taps(layer.feature_array(), window)) for layer in view.layers]
    for turn in range(GRADIENT_STEPS):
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
    model, search, rng = detector.model, search_of(detector), np.random.default_rng(0)
    rows = []
    for view in model.views:
        window = view.window or model.window
        wanted = search.scales(math.prod(TRIAL_SHAPE))[search.windows.index(window)]
        searched = [scale for scale in wanted if scale % STEPS in search.steps] or [wanted[0]]
        zooms = [RATIOS[scale % STEPS] * 2 ** (scale // STEPS) for scale in searched[1:8:3] or searched]
        zooms = [zoom for zoom in zooms if zoom * max(window) < 400] or zooms[:1]
        picture = likeness(view, window)
        rows.append([cv2.resize(picture, None, fx=zoom, fy=zoom) for zoom in zooms])
    height, width = (int(1.3 * max(row[-1].shape[axis] for row in rows)) for axis in (0, 1))
    shape = np.maximum((height * len(rows), width * max(map(len, rows))), TRIAL_SHAPE)
    image = rng.integers(96, 160, shape, np.uint8)
    for row, pictures in enumerate(rows):
        for column, picture in enumerate(pictures):
            top, left = row * height + height // 9, column * width + width // 9
            image[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return np.dstack([image // 2, image, image // 4 * 3 + 60]) if detector.needs_colour else image


def _accepting_detector(detector: Detector, verifier: Verifier) -> Detector:
    """With no floors and no threshold. A good verifier rejects the whole trial image, which would prove nothing."""
    looks = [replace(look, floor=-1e6, budget=max(look.budget, TRIAL_BUDGET)) for look in verifier.looks]
    model = replace(detector.model, verifier=replace(verifier, looks=looks))
    return Detector(model, min_size=detector.min_size, max_size=detector.max_size, threshold=0)


def open_session(data: bytes) -> onnxruntime.InferenceSession:
    """On one thread of the CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])


def agreement(session: onnxruntime.InferenceSession, detector: Detector, image: np.ndarray) -> tuple[int, int]:
    """How many boxes agree in label and score and to a pixel, and the most that either runtime finds."""
    boxes, scores, labels = session.run(None, {"image": image})
    expected, names = detector.detect(image), np.array(detector.classes, object)[labels]
    matched = 0
    for found in expected:
        near = (np.abs(boxes - found.box).max(axis=1) <= 1) & (np.abs(scores - found.score) <= SCORE_TOLERANCE)
        matched += bool((near & (names == found.label)).any())
    return matched, max(len(boxes), len(expected))


def check(data: bytes, detector: Detector) -> int:
    """The number of boxes that both runtimes found in a trial image."""
    onnx.checker.check_model(data, full_check=True)
    if from_onnx(data, "the export") != detector.model:
        raise SparsecadeError("the export does not convert back to its model, so it was not written")
    image, trials = trial_image(detector), [(data, detector)]
    if verifier := detector.model.verifier:
        accepting = _accepting_detector(detector, verifier)
        trials.append((to_onnx(accepting).SerializeToString(), accepting))
    most = 0
    for file, runtime in trials:
        matched, total = agreement(open_session(file), runtime, image)
        if matched < total * (MIN_VERIFIER_AGREEMENT if verifier else 1):
            raise SparsecadeError(
                f"onnxruntime {onnxruntime.__version__} and the numba runtime disagree on a trial image "
                f"({total - matched} of {total} boxes), so the export was not written"
            )
        most = max(most, matched)
    return most
