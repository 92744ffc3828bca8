"""Notifications to systemd. Outside a unit they do nothing."""

import contextlib
import os
import socket
import threading
import time
from pathlib import Path

from sparsecade.io.files import write_atomically


def notify(**fields: object) -> None:
    """Send fields such as `READY=1`."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        message = "\n".join(f"{key}={' '.join(str(value).split())}" for key, value in fields.items())
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(message.encode(errors="replace"), "\0" + address[1:] if address[0] == "@" else address)


def answer_reload(refusal: str | None) -> None:
    """Tell the unit's ExecReload how a reload went: by a file that is empty, or else says why it was refused."""
    if folders := os.environ.get("RUNTIME_DIRECTORY"):
        with contextlib.suppress(OSError):
            write_atomically(Path(folders.split(":")[0], "reload"), (refusal or "").encode(errors="replace"))


class Watchdog:
    """Fed by the cameras' loops, and only when every one of them has come round since the last time."""

    def __init__(self) -> None:
        self._interval = int(os.environ.get("WATCHDOG_USEC", "0")) / 1e6 / 4
        self._fed = 0.0
        self._beaten: dict[object, bool] = {}
        self._lock = threading.Lock()

    def beat(self, loop: object) -> None:
        """Note that `loop` is alive. From its first beat on, it is waited for."""
        if not self._interval:
            return
        with self._lock:
            self._beaten[loop] = True
            if (now := time.monotonic()) - self._fed >= self._interval and all(self._beaten.values()):
                self._fed, self._beaten = now, dict.fromkeys(self._beaten, False)
                notify(WATCHDOG=1)

    def release(self, loop: object) -> None:
        """Stop waiting for a loop that has ended."""
        with self._lock:
            self._beaten.pop(loop, None)
