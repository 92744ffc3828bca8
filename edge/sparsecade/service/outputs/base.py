"""What all outputs share: the queue, the thread, and the counts for the health report."""

import threading
from collections import deque
from collections.abc import Container, Mapping

from sparsecade.service.events import Parcel, Presence
from sparsecade.service.logs import describe, fault_log


class Output:
    """A subclass implements `deliver`, or `work` if it keeps a connection.

    Each event that `put` accepts ends up in one count: `sent`, `failed`, `late`, or `dropped` from a full queue.
    """

    name = "output"
    capacity = 1000

    def __init__(self) -> None:
        self.sent = self.failed = self.late = self.dropped = 0
        self.error: str | None = None
        self._queue: deque[Parcel] = deque()
        self._busy = False
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self.work, name=self.name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def put(self, parcel: Parcel) -> None:
        """Queue an event without waiting. A full queue gives up its oldest."""
        with self._changed:
            if full := len(self._queue) >= self.capacity:
                self._queue.popleft()
                self.dropped += 1
            self._queue.append(parcel)
            self._changed.notify_all()
        if full:
            fault_log.warning("%s: the queue is full, so its oldest events are dropped", self.name)

    def show(self, cameras: Mapping[str, Presence], naming: bool) -> None:
        """Take note of what each camera sees now. Most outputs care for events only."""

    def catch_up(self, timeout: float) -> bool:
        """Whether all events are delivered within the time. A video file can wait for that; a camera cannot."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._queue and not self._busy, timeout)

    def keep_names(self, names: Container[object]) -> None:
        """Take all other names out of the events that still wait."""
        with self._changed:
            for parcel in self._queue:
                if parcel.event.name not in names:
                    parcel.event = parcel.event.nameless()

    def close(self) -> None:
        """Deliver what waits, without further retries, and end the thread."""
        with self._changed:
            self._closing.set()
            self._changed.notify_all()

    def join(self, timeout: float) -> bool:
        """Whether the thread has ended within the time."""
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def abandon(self) -> None:
        """Give up, and report, what a closed output did not deliver in time."""
        with self._changed:
            left = len(self._queue)
            self.dropped += left
            self._queue.clear()
        if left:
            fault_log.warning("%s: %d events were not delivered", self.name, left)

    def health(self) -> dict[str, object]:
        counts = {"sent": self.sent, "failed": self.failed, "late": self.late, "dropped": self.dropped}
        return {"error": self.error, "queued": len(self._queue), **counts}

    def deliver(self, parcel: Parcel) -> None:
        """Send one event and count it, or raise."""
        raise NotImplementedError

    def work(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._queue or self._closing.is_set())
                if (parcel := self._take()) is None:
                    return
                self._busy = True
            try:
                self.deliver(parcel)
            except Exception as error:  # no fault may end the thread
                self.failed += 1
                self._fail(error)

    def _take(self) -> Parcel | None:
        with self._changed:
            return self._queue.popleft() if self._queue else None

    def _fail(self, error: BaseException) -> None:
        if (cause := describe(error)) != self.error:
            fault_log.warning("%s: %s", self.name, cause)
        self.error = cause

    def _recover(self) -> None:
        if self.error:
            fault_log.info("%s: working again", self.name)
        self.error = None
