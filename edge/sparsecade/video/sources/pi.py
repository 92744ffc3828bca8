"""A Raspberry Pi camera, through the pipe of `rpicam-vid`."""

import contextlib
import re
import shutil
import subprocess
import threading
from collections import deque
from collections.abc import Generator, Iterator
from typing import IO, Any

import cv2
import numpy as np

from sparsecade.video.sources.base import Options
from sparsecade.video.sources.frames import Frame
from sparsecade.video.sources.live import LiveSource

WIDTH, FPS = 640, 15.0
ALIGNMENT = 128  # rows are padded to this on a Pi 5, and to half of it before; so such a width has no padding
_USUAL_SENSOR = (3280, 2464)


class FullRangeYuv:
    """The planes of YUV 4:2:0 in JPEG's colour space, with black at 0 and white at 255, as `rpicam-vid` sends them."""

    def __init__(self, planes: np.ndarray, width: int, height: int) -> None:
        self.size, self._luma = (width, height), planes[: width * height].reshape(height, width)
        self._chroma = planes[width * height :].reshape(2, height // 2, width // 2)

    def grey(self) -> np.ndarray:
        return self._luma

    def bgr(self) -> np.ndarray:
        blue, red = (cv2.resize(plane, self.size) for plane in self._chroma)
        return cv2.cvtColor(cv2.merge([self._luma, red, blue]), cv2.COLOR_YCrCb2BGR)


class PiCamera(LiveSource):
    """`pi`, or `pi:1` for a second camera. Without a height, the frame has the sensor's shape and its whole field."""

    def __init__(self, spec: str, options: Options) -> None:
        self._child: subprocess.Popen | None = None
        self._starting = threading.Lock()
        self._complaints: deque[bytes] = deque(maxlen=3)
        super().__init__(spec, options)

    def close(self) -> None:
        with self._starting:
            self._closing.set()
            if self._child:
                self._child.kill()
        super().close()

    def _frames(self) -> Generator[Frame | None, None, None]:
        camera = self._spec.partition(":")[2] or "0"
        sensor = self._sensor_size(camera)
        width, height = frame_size(sensor, self.options)
        self.fps = self.options.fps or FPS
        # Left to itself it picks a cropped mode for a small frame. The mode that bins 2x2 pixels sees everything.
        binning = 2 if 2 * width <= sensor[0] else 1
        settings = {
            "camera": camera,
            "timeout": 0,
            "codec": "yuv420",
            "mode": f"{sensor[0] // binning}:{sensor[1] // binning}",
            "width": width,
            "height": height,
            "framerate": f"{self.fps:g}",
            "exposure": self.options.exposure,
            "ev": self.options.ev,
        }
        words = [word for key, value in settings.items() if value is not None for word in (f"--{key}", str(value))]
        with self._run(*words, "--nopreview", "--flush", "-o", "-") as output:
            yield from self._as_frames(_pictures(output, width, height))
        raise self._failure(f"rpicam-vid has stopped{self._error_output()}")

    def _stalled(self) -> str:
        return super()._stalled() + self._error_output()

    def _sensor_size(self, camera: str) -> tuple[int, int]:
        with self._run("--list-cameras") as output:
            found = re.search(rf"(?m)^{camera} : \S+ \[([1-9]\d+) ?x ?([1-9]\d+)".encode(), output.read(65536))
        self._complaints.clear()
        return (int(found[1]), int(found[2])) if found else _USUAL_SENSOR

    @contextlib.contextmanager
    def _run(self, *arguments: str) -> Iterator[Any]:
        """The standard output of a child that ends with the block."""
        if not (program := shutil.which("rpicam-vid") or shutil.which("libcamera-vid")):
            raise self._failure("rpicam-vid is not installed. On Raspberry Pi OS: sudo apt install rpicam-apps-lite")
        with self._starting:
            if self._closing.is_set():
                raise self._failure("it is closed")
            pipe = subprocess.PIPE  # in a session of its own, so that Ctrl-C does not look like a lost camera
            self._child = child = subprocess.Popen(
                [program, *arguments], stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
            )
        listener = threading.Thread(target=self._listen, args=[child.stderr], daemon=True)
        listener.start()
        with child:
            try:
                yield child.stdout
            finally:
                child.kill()
                listener.join(1)

    def _listen(self, log: IO[bytes]) -> None:
        with contextlib.suppress(ValueError):  # the pipe was closed
            while line := log.readline(300):
                if line.strip() and not line.startswith(b"#") and b" INFO " not in line:  # `#` starts a frame's line
                    self._complaints.append(line)

    def _error_output(self) -> str:
        text = re.sub(r"\x1b\[[0-9;]*m|\[[0-9:.]+\]", "", b" ".join(self._complaints.copy()).decode(errors="replace"))
        return f". It said: {' '.join(text.split())}" if text else ""


def _pictures(output: Any, width: int, height: int) -> Iterator[FullRangeYuv]:
    while output.readinto(planes := np.empty(width * height * 3 // 2, np.uint8)) == planes.size:
        yield FullRangeYuv(planes, width, height)


def frame_size(sensor: tuple[int, int], options: Options) -> tuple[int, int]:
    """The size asked for, enlarged to a width whose rows have no padding."""
    shape = options.height / options.width if options.width and options.height else sensor[1] / sensor[0]
    wanted = options.width or (round(options.height / shape) if options.height else WIDTH)
    width = -(-wanted // ALIGNMENT) * ALIGNMENT
    return width, max(2, 2 * round(width * shape / 2))
