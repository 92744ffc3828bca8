"""Find faces, people or your own objects: a cascade of rectangle features proposes, and a tiny network decides."""

from importlib import import_module
from typing import TYPE_CHECKING

from sparsecade.errors import InputError, SparsecadeError

if TYPE_CHECKING:
    from sparsecade.detect.detections import Detection
    from sparsecade.detect.detector import Detector
    from sparsecade.eyes import EyeFinder
    from sparsecade.io.images import read_image
    from sparsecade.recognition import Recogniser
    from sparsecade.video.watcher import Watcher

__all__ = ["Detection", "Detector", "EyeFinder", "InputError", "Recogniser", "SparsecadeError", "Watcher", "read_image"]

# Imported on first use, so that `sparsecade --help` does not wait for numba.
_HOMES = {
    "Detection": "detect.detections",
    "Detector": "detect.detector",
    "EyeFinder": "eyes",
    "Recogniser": "recognition",
    "Watcher": "video.watcher",
    "read_image": "io.images",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
