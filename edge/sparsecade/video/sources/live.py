"""What cameras and streams share: a thread that reads without pause, and keeps the newest frame only."""

import contextlib
import math
import threading
import time
from abc import abstractmethod
from collections.abc import Generator, Iterable

import numpy as np

from sparsecade.errors import SparsecadeError
from sparsecade.video.sources.base import Options, Source
from sparsecade.video.sources.frames import Frame, Pixels
from sparsecade.video.sources.timing import RateLimit

START_FACTOR = 3  # times the stall time-out, for the first frame
_CLOSE_SECONDS = 1.0  # a driver can block for ever, so its thread is not waited for longer


class LiveSource(Source):
    """A subclass gives `_frames`, and sets whatever that needs before it calls this constructor."""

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
    def _frames(self) -> Generator[Frame | None, None, None]:
        """Connect, and give each frame as it comes, or None as a sign of life. This runs in the source's thread."""

    def _as_frames(self, pictures: Iterable[np.ndarray | Pixels]) -> Generator[Frame | None, None, None]:
        """A camera's pictures, as far as `max_fps` lets them through."""
        limit = RateLimit(self.options.max_fps)
        for index, pixels in enumerate(pictures):
            now = time.monotonic()
            yield Frame(pixels, now, index, self.options.rotation) if limit.take(now) else None

    def _stalled(self) -> str:
        return f"stalled: no frame for {self.options.stall_seconds:g} s"

    def read(self, timeout: float | None = None) -> Frame | None:
        end = math.inf if timeout is None else time.monotonic() + timeout
        with self._changed:
            while self._newest is None:
                now = time.monotonic()
                if self._error is None and now >= self._deadline:
                    self._error = self._failure(self._stalled())
                if self._error:
                    raise self._error
                if now >= end:
                    return None
                self._changed.wait(min(end, self._deadline) - now)
            frame, self._newest = self._newest, None
            self._deadline = max(self._deadline, time.monotonic() + self.options.stall_seconds)
            self._changed.notify_all()
        return frame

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
            with contextlib.closing(self._frames()) as frames:
                for frame in frames:
                    if self._closing.is_set():
                        break
                    self._offer(frame)
        except SparsecadeError as failure:
            error = failure
        except MemoryError:
            error = self._failure("there is not enough memory for its pictures")
        except OSError as failure:
            error = self._failure(str(failure.strerror))
        except Exception as failure:  # its text may quote the URL
            error = self._failure(f"reading failed with {type(failure).__name__}")
        with self._changed:
            self._error = error
            self._changed.notify_all()

    def _offer(self, frame: Frame | None) -> None:
        with self._changed:
            now = time.monotonic()
            self._deadline = now + self.options.stall_seconds
            if frame:
                self.dropped += self._newest is not None
                self._newest, frame.seconds = frame, now
                self._changed.notify_all()
