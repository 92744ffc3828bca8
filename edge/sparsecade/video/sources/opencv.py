"""Opening OpenCV's readers so that they print nothing: their messages can quote a password."""

import os

import cv2

from sparsecade.video.sources.base import SourceError
from sparsecade.video.sources.passwords import public_name

# OpenCV reads these once, at the process's first use of FFmpeg, so they are set as early as can be.
os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
os.environ.pop("OPENCV_FFMPEG_DEBUG", None)


def silence() -> None:
    """Turn off OpenCV's own log, for the whole process. Its FFmpeg's is off since this module's import."""
    (cv2.utils.logging if hasattr(cv2.utils, "logging") else cv2).setLogLevel(0)


def check_name(name: str) -> None:
    """Refuse a name that would crash OpenCV."""
    if name.encode(errors="replace").decode() != name:
        raise SourceError(f"{public_name(name)}: a video's name must be valid UTF-8; rename it")


def open_capture(target: str | int, backend: int, *parameters: int) -> cv2.VideoCapture:
    """A reader, which may have failed to open."""
    silence()
    os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")  # or one stream that hangs keeps all others from opening
    if isinstance(target, str):
        check_name(target)
    return cv2.VideoCapture(target, backend, parameters)


def stated(capture: cv2.VideoCapture, key: int) -> float | None:
    """A rate or a count, if the source gives a credible one."""
    value = capture.get(key)
    return value if 0 < value < (1000 if key == cv2.CAP_PROP_FPS else 1e9) else None
