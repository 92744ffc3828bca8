"""One camera's thread: read, watch, report, and open the source again whenever it is lost."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from sparsecade.parallel import cores
from sparsecade.service.hub import Hub
from sparsecade.service.logs import fault_log
from sparsecade.service.people import PeopleFile
from sparsecade.service.reporter import Reporter
from sparsecade.service.setup import CameraSetup
from sparsecade.service.systemd import Watchdog
from sparsecade.video.sources import EndOfSource, LoginRefused, Source

POLL_SECONDS = 0.25
FIRST_RETRY, MAX_RETRY = 0.5, 3.0
# Seconds after each refused login. Cameras lock an account that fails about five times within half an hour.
LOGIN_RETRIES = (120.0, 1800.0)
# A fresh picture is given this long to confirm who is in it, before its count is believed.
SETTLE_SECONDS, SETTLE_FRAMES = 1.0, 5
MAX_SLOT_SECONDS = 2.0  # for which a scan waits its turn, so that a hung one stops no other camera

_slots = threading.Semaphore(cores())


class CameraWorker:
    """`state` goes from "starting" to "up", "lost" or "paused", and for a file finally to "ended" or "failed"."""

    def __init__(self, setup: CameraSetup, hub: Hub, watchdog: Watchdog, on_change: Callable[[], None]) -> None:
        self.setup, self.name, self.live = setup, setup.name, setup.live
        self.state, self.error = "starting", ""
        self.owes_return = False  # its last `camera_lost` has had no `camera_back`
        self.paused = False
        self._hub, self._watchdog, self._on_change = hub, watchdog, on_change
        self._reporter = Reporter(setup, hub)
        self._frames = self._dropped = self._losses = self._refusals = 0
        self._size: tuple[int, int] | None = None
        self._timings: deque[tuple[float, float]] = deque(maxlen=50)  # start and length of the last scans
        self._retry_at = -math.inf
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name=f"camera {self.name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, reason: str) -> None:
        """End all visits now, whatever the thread is waiting for. It reports nothing after this."""
        self._stopping.set()
        self._reporter.stop(reason)

    def join(self, timeout: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout)

    def retry_now(self) -> None:
        self._retry_at = -math.inf

    def use_people(self, people: PeopleFile | None) -> None:
        """Name these people from now on, forget all others, and tell the hub how things stand."""
        self._reporter.keep_names(people.names if people else ())
        self.setup.pipeline.use_recogniser(people.recogniser if people else None)

    def health(self) -> dict[str, Any]:
        timings, seen, up = self._timings.copy(), self._reporter.presence, self.state == "up"
        span = timings[-1][0] - timings[0][0] if timings else 0
        return {
            "state": self.state,
            "error": self.error or None,
            "model": self.setup.model,
            "size": self._size if up else None,
            "fps": round((len(timings) - 1) / span, 1) if span else 0,
            "scan_ms": round(1000 * sum(length for _, length in timings) / max(1, len(timings)), 2),
            "count": sum(seen.labels.values()) if up else None,
            "labels": seen.labels if up else None,
            "zones": _sums(seen.zones) if up else None,
            "lines": {line: _sums(directions) for line, directions in seen.lines.items()},
            "frames": self._frames,
            "dropped_frames": self._dropped,
            "losses": self._losses,
        }

    def _work(self) -> None:
        delay = FIRST_RETRY
        while not self._stopping.is_set() and self.state not in ("ended", "failed"):
            self._watchdog.beat(self)
            if self.paused and self.state != "paused":
                self._enter_state("paused", "paused")
            elif not self.paused and self.state == "paused":
                self._enter_state("starting", "paused")
            if self.paused or (now := time.monotonic()) < self._retry_at:
                self._stopping.wait(POLL_SECONDS)
                continue
            self._open_and_watch()
            delay = FIRST_RETRY if time.monotonic() - now > 60 else min(MAX_RETRY, 1.5 * delay)
            self._retry_at = max(self._retry_at, time.monotonic() + delay - POLL_SECONDS)
        self._watchdog.release(self)

    def _open_and_watch(self) -> None:
        try:
            with self.setup.open() as source:
                try:
                    self._watch(source)
                except Exception as error:
                    self._lose(error)  # before the source is closed, which can take a while
        except Exception as error:  # no fault may end the thread
            self._lose(error)

    def _watch(self, source: Source) -> None:
        first, scanned, dropped = 0.0, 0, self._dropped
        while not self._stopping.is_set() and not self.paused:
            self._watchdog.beat(self)
            if not self.live and not self._hub.catch_up(POLL_SECONDS):
                continue
            if (frame := source.read(POLL_SECONDS)) is None:
                continue
            first, scanned = first if scanned else frame.seconds, scanned + 1
            with _scan_slot():
                started, seen = time.monotonic(), self.setup.pipeline.frame(frame)
            self._size, self._dropped = frame.size, dropped + source.dropped
            if self.state != "up":
                self._recover()
            self._reporter.update(seen, settled=scanned >= SETTLE_FRAMES and frame.seconds - first >= SETTLE_SECONDS)
            self._frames += 1
            self._timings.append((started, time.monotonic() - started))

    def _recover(self) -> None:
        if self.owes_return:
            self._reporter.announce("camera_back")
        if self.live:
            fault_log.info("camera %s: watching", self.name)
        self.state, self.error, self.owes_return, self._refusals = "up", "", False, 0
        self._on_change()

    def _lose(self, error: Exception) -> None:
        if self._stopping.is_set() or self.state in ("ended", "failed"):
            return
        if not self.live:
            ended = isinstance(error, EndOfSource)
            self._enter_state(*("ended", "end") if ended else ("failed", "camera_lost", self.setup.explain(error)))
            return
        cause = self.setup.explain(error)
        if isinstance(error, LoginRefused):
            wait = LOGIN_RETRIES[min(self._refusals, len(LOGIN_RETRIES) - 1)]
            self._retry_at, self._refusals = time.monotonic() + wait, self._refusals + 1
            cause += f" (so that the camera does not lock, the next try is in {wait / 60:g} minutes, or at a reload)"
        if cause != self.error:
            fault_log.warning("camera %s: lost, and trying again: %s", self.name, cause)
        self._enter_state("lost", "camera_lost", cause)
        if not self.owes_return:  # or this outage began before a reload, a pause or a restart
            self.owes_return, self._losses = True, self._losses + 1
            self._reporter.announce("camera_lost", reason=cause)

    def _enter_state(self, state: str, reason: str, error: str = "") -> None:
        """Any but "up". Open tracks leave with this `reason`."""
        self._reporter.go_offline(reason, paused=state == "paused")
        self.setup.pipeline.finish()
        self._timings.clear()
        self.error, self.state = error, state
        self._on_change()


@contextlib.contextmanager
def _scan_slot() -> Iterator[None]:
    """More scans at once than cores gain nothing, and would keep the interpreter from the outputs' threads."""
    taken = _slots.acquire(timeout=MAX_SLOT_SECONDS)
    try:
        yield
    finally:
        if taken:
            _slots.release()


def _sums(counts: dict[str, dict[str, int]]) -> dict[str, int]:
    return {key: sum(labels.values()) for key, labels in counts.items()}
