"""What cameras and streams share: a thread that reads without pause, and keeps the newest frame only."""

import contextlib
import threading
import time
from abc import abstractmethod
from collections.abc import Generator

import numpy as np

from sparsecade.errors import SparsecadeError
from sparsecade.video.sources.base import Frame, Options, Source

START_FACTOR = 3  # times the stall time-out, for the first frame
_CLOSE_SECONDS = 1.0  # a driver can block for ever, so its thread is not waited for longer


class LiveSource(Source):
    """A subclass gives `_images`, and sets whatever that needs before it calls this constructor."""

    live = True

    def __init__(self, spec: str, options: Options) -> None:
        super().__init__(spec, options)
        self._spec = spec
        self._newest: Frame | None = None
        self._error: SparsecadeError | None = None
        self._deadline = time.monotonic() + START_FACTOR * options.stall_seconds
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._receive, name="sparsecade-source", daemon=True)
        self._thread.start()

    @abstractmethod
    def _images(self) -> Generator[np.ndarray, None, None]:
        """Connect, and give each image as it comes. This runs in the source's thread."""

    def _as_bgr(self, image: np.ndarray) -> np.ndarray:
        """Work that a dropped frame is spared."""
        return image

    def _stalled(self) -> str:
        return f"stalled: no frame for {self.options.stall_seconds:g} s"

    def read(self, timeout: float | None = None) -> Frame | None:
        with self._changed:
            patience = self._deadline - time.monotonic()
            wait = patience if timeout is None else min(timeout, patience)
            self._changed.wait_for(lambda: self._newest or self._error, wait)
            frame, self._newest = self._newest, None
            if frame is None:
                if self._error is None and time.monotonic() >= self._deadline:
                    self._error = self._failure(self._stalled())
                if self._error:
                    raise self._error
                return None
            self._deadline = time.monotonic() + self.options.stall_seconds
            self._changed.notify_all()
        return frame._replace(image=self._upright(self._as_bgr(frame.image)))

    def close(self) -> None:
        self._closing.set()
        with self._changed:
            self._changed.notify_all()
        self._thread.join(_CLOSE_SECONDS)

    def _wait_for_reader(self) -> None:
        """For a source that can wait, and so need drop nothing."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest is None or self._closing.is_set())

    def _receive(self) -> None:
        error: SparsecadeError = self._failure("it gives no more frames")
        try:
            with contextlib.closing(self._images()) as images:
                for index, image in enumerate(images):
                    if self._closing.is_set():
                        break
                    self._offer(Frame(image, time.monotonic(), index))
        except SparsecadeError as failure:
            error = failure
        except OSError as failure:
            error = self._failure(str(failure.strerror))
        except Exception as failure:  # its text may quote the URL
            error = self._failure(f"reading failed with {type(failure).__name__}")
        with self._changed:
            self._error = error
            self._changed.notify_all()

    def _offer(self, frame: Frame) -> None:
        with self._changed:
            self.dropped += self._newest is not None
            self._newest, self._deadline = frame, frame.seconds + self.options.stall_seconds
            self._changed.notify_all()
