"""The face detectors that we race against, each as a function from a BGR image to detections, best first.

OpenCV 5 has its cascades in `opencv-contrib-python-headless` only. `make benchmark` installs that.
"""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from common import SMALLEST_FACE
from sparsecade import Detection

Detect = Callable[[np.ndarray], list[Detection]]
HAAR, LBP, YUNET, HALF_YUNET = NAMES = ("Haar alt2", "LBP", "YuNet", "YuNet, half size")
YUNET_THRESHOLD = 0.6  # OpenCV's default of 0.9 drops almost half of the FairFace crops
_CASCADES = {HAAR: "haarcascade_frontalface_alt2.xml", LBP: "lbpcascade_frontalface.xml"}


def _ranked(boxes: np.ndarray, scores: np.ndarray) -> list[Detection]:
    found = [Detection(tuple(box), float(score)) for box, score in zip(boxes, scores, strict=True)]
    return sorted(found, key=lambda detection: -detection.score)


def _cascade(path: Path, keen: bool, photos: bool) -> Detect:
    if not hasattr(cv2, "CascadeClassifier"):
        sys.exit("This OpenCV has no cascades. Run `make .venv-peers/installed`, then use .venv-peers/bin/python.")
    search = functools.partial(
        cv2.CascadeClassifier(str(path)).detectMultiScale2,
        scaleFactor=1.1 if photos else 1.2,
        minNeighbors=1 if keen else 3,
        minSize=(0, 0) if photos else (SMALLEST_FACE, SMALLEST_FACE),
    )
    return lambda image: _ranked(*search(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)))


def _yunet(path: Path, keen: bool, shrink: int) -> Detect:
    network = cv2.FaceDetectorYN.create(str(path), "", (320, 320), 0.3 if keen else YUNET_THRESHOLD)

    def detect(image: np.ndarray) -> list[Detection]:
        if shrink > 1:
            image = cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        network.setInputSize(image.shape[1::-1])
        faces = network.detect(image)[1]
        return [] if faces is None else _ranked(faces[:, :4] * shrink, faces[:, -1])

    return detect


def peer(name: str, data: Path, *, keen: bool = False, photos: bool = False) -> Detect:
    """A peer on one thread, at an everyday threshold unless it is `keen`, which also keeps weak candidates.

    A cascade's score is its number of hits. On `photos` it takes finer steps in scale, from its own window up.
    """
    cv2.setNumThreads(1)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    if name in _CASCADES:
        return _cascade(data / "peers" / _CASCADES[name], keen, photos)
    return _yunet(data / "peers/face_detection_yunet_2023mar.onnx", keen, 2 if name == HALF_YUNET else 1)
