"""The detectors that we compare with: `peer` gives their detections, and `runtimes` the ways to run them for a race.

OpenCV 5 has its cascades in `opencv-contrib-python-headless` only. `make benchmark` installs that.
"""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime

from common import SMALLEST_FACE
from sparsecade import Detection

Detect = Callable[[np.ndarray], list[Detection]]
HALF_YUNET, YUNET, LBP, HAAR = FACE_PEERS = ("YuNet, half size", "YuNet", "LBP", "Haar alt2")
FASTEST_DET = "FastestDet"
OPENCV, ONNXRUNTIME = "OpenCV", "onnxruntime"
YUNET_THRESHOLD = 0.6  # OpenCV's default of 0.9 drops almost half of the FairFace crops
_YUNET_STRIDE = 32
_FASTEST_DET_INPUT = (352, 352)
_FILES = {
    HALF_YUNET: "face_detection_yunet_2023mar.onnx",
    YUNET: "face_detection_yunet_2023mar.onnx",
    LBP: "lbpcascade_frontalface.xml",
    HAAR: "haarcascade_frontalface_alt2.xml",
    FASTEST_DET: "FastestDet.onnx",
}


def peer(name: str, data: Path, *, low_threshold: bool = False, photos: bool = False) -> Detect:
    """A peer on one thread, from a BGR image to detections, best first. A `low_threshold` keeps weak candidates too.

    A cascade's score is its number of hits. On `photos` it takes finer steps in scale, from its own window up.
    """
    cv2.setNumThreads(1)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    path = data / "peers" / _FILES[name]
    if name in (HAAR, LBP):
        return _cascade(path, low_threshold, photos)
    if name == FASTEST_DET:
        return _fastest_det_people(path, 0.05 if low_threshold else 0.65)
    return _yunet(path, 0.3 if low_threshold else YUNET_THRESHOLD, halved=name == HALF_YUNET)


def runtimes(name: str, data: Path) -> dict[str, Callable[[np.ndarray], object]]:
    """The peer in each library that runs it, on one thread. A bare network is spared the decoding of its boxes."""
    detect, path = peer(name, data), data / "peers" / _FILES[name]
    if name in (HAAR, LBP):
        return {OPENCV: detect}
    if name != FASTEST_DET:
        return {OPENCV: detect, ONNXRUNTIME: _yunet_network(path, halved=name == HALF_YUNET)}
    network, session = cv2.dnn.readNetFromONNX(str(path)), _session(path.read_bytes())

    def in_opencv(image: np.ndarray) -> object:
        network.setInput(_fastest_det_blob(image))
        return network.forward()

    return {OPENCV: in_opencv, ONNXRUNTIME: lambda image: session(_fastest_det_blob(image))}


def _ranked(boxes: np.ndarray, scores: np.ndarray) -> list[Detection]:
    found = [Detection(tuple(box), float(score)) for box, score in zip(boxes, scores, strict=True)]
    return sorted(found, key=lambda detection: -detection.score)


def _session(model: bytes) -> Callable[[np.ndarray], list[np.ndarray]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda blob: session.run(None, {name: blob})


def _cascade(path: Path, low_threshold: bool, photos: bool) -> Detect:
    if not hasattr(cv2, "CascadeClassifier"):
        sys.exit("This OpenCV has no cascades. Run `make .venv-peers/installed`, then use .venv-peers/bin/python.")
    search = functools.partial(
        cv2.CascadeClassifier(str(path)).detectMultiScale2,
        scaleFactor=1.1 if photos else 1.2,
        minNeighbors=1 if low_threshold else 3,
        minSize=(0, 0) if photos else (SMALLEST_FACE, SMALLEST_FACE),
    )
    return lambda image: _ranked(*search(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)))


def _halve(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _yunet(path: Path, threshold: float, halved: bool) -> Detect:
    network = cv2.FaceDetectorYN.create(str(path), "", (320, 320), threshold)

    def detect(image: np.ndarray) -> list[Detection]:
        image = _halve(image) if halved else image
        network.setInputSize(image.shape[1::-1])
        faces = network.detect(image)[1]
        return [] if faces is None else _ranked(faces[:, :4] * (2 if halved else 1), faces[:, -1])

    return detect


def _yunet_network(path: Path, halved: bool) -> Callable[[np.ndarray], object]:
    """YuNet's file is fixed at 640x640, so its input's axes are freed and the shapes that follow from them cleared."""
    model = onnx.load(path)
    for axis, name in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], ("height", "width"), strict=True):
        axis.dim_param = name
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    model.graph.ClearField("value_info")
    session = _session(model.SerializeToString())

    def run(image: np.ndarray) -> object:
        image = _halve(image) if halved else image
        below, beside = (-side % _YUNET_STRIDE for side in image.shape[:2])
        return session(cv2.dnn.blobFromImage(cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_CONSTANT)))

    return run


def _fastest_det_blob(image: np.ndarray) -> np.ndarray:
    return cv2.dnn.blobFromImage(image, 1 / 255, _FASTEST_DET_INPUT)


def _fastest_det_people(path: Path, threshold: float) -> Detect:
    """Each cell of the output has an objectness, a centre's offset, a size, and 80 classes with person first."""
    session = _session(path.read_bytes())

    def detect(image: np.ndarray) -> list[Detection]:
        cells, frame = session(_fastest_det_blob(image))[0][0], np.array(image.shape[1::-1])
        scores = cells[0] ** 0.6 * cells[5] ** 0.4
        rows, columns = np.nonzero((scores >= threshold) & (cells[5:].argmax(axis=0) == 0))
        chosen, scores = cells[:, rows, columns].T, scores[rows, columns]
        centres = (np.column_stack([columns, rows]) + np.tanh(chosen[:, 1:3])) / cells.shape[:0:-1] * frame
        sizes = frame / (1 + np.exp(-chosen[:, 3:5]))
        boxes = np.hstack([centres - sizes / 2, sizes])
        kept = np.array(cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), threshold, nms_threshold=0.45), int)
        return _ranked(boxes[kept], scores[kept])

    return detect
