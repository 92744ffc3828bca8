"""The standard streams of a process that must run on, whatever is at their other end."""

import contextlib
import logging
import os
import queue
import threading

from sparsecade.service.secrets import redact

MAX_WAITING_LINES = 1000
FLUSH_SECONDS = 1.0


def fill_closed_descriptors() -> None:
    """Open the null device as any of 0, 1 and 2 that is closed. Else a socket would get the number, and the events."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


class BackgroundLog(logging.Handler):
    """Writes to standard error from a thread of its own, so that a full pipe stalls nobody. It hides secrets."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[bytes | threading.Event] = queue.Queue(MAX_WAITING_LINES)
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(f"{redact(self.format(record))}\n".encode(errors="replace"))

    def flush(self) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(written := threading.Event())
            written.wait(FLUSH_SECONDS)

    def _write(self) -> None:
        while True:
            if isinstance(line := self._lines.get(), threading.Event):
                line.set()
            else:
                with contextlib.suppress(OSError):
                    os.write(2, line)
