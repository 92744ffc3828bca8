"""A USB or built-in camera, through OpenCV: PyAV's wheels have no V4L2 input."""

import contextlib
import os
import sys
from collections.abc import Generator
from pathlib import Path

import cv2
import numpy as np

from sparsecade.video.sources.frames import Frame
from sparsecade.video.sources.live import LiveSource


class V4L2Camera(LiveSource):
    """By number or device. Off Linux a number goes to the system's own camera interface."""

    def _frames(self) -> Generator[Frame | None, None, None]:
        with contextlib.closing(self._images()) as images:
            yield from self._as_frames(images)

    def _images(self) -> Generator[np.ndarray, None, None]:
        if sys.platform == "linux":
            device = f"/dev/video{self._spec}" if self._spec.isdecimal() else self._spec
            self._check(device)
            capture = open_capture(device, cv2.CAP_V4L2)
        else:
            capture = open_capture(int(self._spec), cv2.CAP_ANY)
        try:
            if not capture.isOpened():
                raise self._failure("the camera cannot be opened: it is in use, or not a capture device")
            self._configure(capture)
            good, image = capture.read()
            if not good:
                raise self._failure("the camera gives no frames; for a Raspberry Pi camera, use the source `pi`")
            while good:
                yield image
                good, image = capture.read()
        finally:
            capture.release()

    def _check(self, device: str) -> None:
        if not Path(device).exists():
            raise self._failure(f"there is no camera at {device}")
        if not os.access(device, os.R_OK | os.W_OK):
            raise self._failure(f"no permission to use {device}; add this user to the group `video`")

    def _configure(self, capture: cv2.VideoCapture) -> None:
        width, height, fps = self.options.width, self.options.height, self.options.fps
        if width or height:  # V4L2 takes a size only as a pair, and picks the nearest that it has
            width = width or round((height or 0) * 4 / 3)
            if width > 640:  # USB 2 carries larger raw frames at a few a second
                capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height or round(width * 3 / 4))
        if fps:
            capture.set(cv2.CAP_PROP_FPS, fps)
        self.fps = stated if 0 < (stated := capture.get(cv2.CAP_PROP_FPS)) < 1000 else None


def open_capture(target: str | int, backend: int) -> cv2.VideoCapture:
    """A reader, which may have failed to open. OpenCV's log is turned off, or it would repeat each of our errors."""
    (cv2.utils.logging if hasattr(cv2.utils, "logging") else cv2).setLogLevel(0)
    return cv2.VideoCapture(target, backend)
