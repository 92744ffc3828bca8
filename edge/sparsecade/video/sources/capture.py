"""The live sources that OpenCV reads."""

import os
import sys
import time
from collections.abc import Generator
from pathlib import Path

import cv2
import numpy as np

from sparsecade.video.sources.base import EndOfSource
from sparsecade.video.sources.live import START_FACTOR, LiveSource
from sparsecade.video.sources.opencv import open_capture, stated


class V4L2Camera(LiveSource):
    """A USB or built-in camera, by number or device. Off Linux a number goes to the system's own camera interface."""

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
        self.fps = stated(capture, cv2.CAP_PROP_FPS)


class NetworkStream(LiveSource):
    """An RTSP or HTTP stream. A recording behind a URL is played whole at its own rate, and ends as a file does."""

    def _images(self) -> Generator[np.ndarray, None, None]:
        scheme, _, rest = self._spec.partition(":")
        stall = round(1000 * self.options.stall_seconds)
        # OpenCV heeds time-outs only when they are given at the opening, and to this backend.
        limits = (cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, (START_FACTOR - 1) * stall, cv2.CAP_PROP_READ_TIMEOUT_MSEC, stall)
        capture = open_capture(f"{scheme.lower()}:{rest}", cv2.CAP_FFMPEG, *limits)
        try:
            if not capture.isOpened():
                raise self._failure("the stream cannot be opened; check its address, the login and the network")
            self.fps, length = stated(capture, cv2.CAP_PROP_FPS), stated(capture, cv2.CAP_PROP_FRAME_COUNT)
            due, count = time.monotonic() + 1 / (self.fps or 1), 0
            while (result := capture.read())[0]:
                yield result[1]
                count += 1
                if length and self.fps:
                    self._wait_for_reader()
                    self._closing.wait(due - time.monotonic())
                    due = max(due, time.monotonic()) + 1 / self.fps
            if length and count >= 0.95 * length:  # the length may be an estimate
                raise EndOfSource(f"{self.name}: the recording has ended")
            raise self._failure("the stream has ended or stalled")
        finally:
            capture.release()
