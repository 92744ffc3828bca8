"""What all outputs share: the thread, what the hub tells them, and their part of the health report."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sparsecade.detect.detector import Detector
from sparsecade.service.events import Envelope, Event, Features, Presence
from sparsecade.service.logs import describe, fault_log
from sparsecade.service.state.outbox import Outbox
from sparsecade.video.sources import Frame
from sparsecade.wording import counted

if TYPE_CHECKING:
    from sparsecade.pipeline import Observation

BEHIND_SECONDS = 2.0  # from which a backlog is a problem
FIRST_RETRY, MAX_RETRY = 0.5, 4.0
POLL_SECONDS = 0.5


class Output(ABC):
    """The hub's calls come from other threads, and return at once. An output overrides those that it cares for."""

    name = "output"
    uses_outbox = False
    paces_recordings = False  # whether a video file is read no faster than this output takes its events

    def __init__(self) -> None:
        self.error: str | None = None
        self.failed = 0  # events that it has given up
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._abandoned = False
        self._thread = threading.Thread(target=self._keep_working, name=self.name, daemon=True)

    @property
    def dropped(self) -> int:
        """Events that it never got to, because too many waited."""
        return 0

    @abstractmethod
    def work(self) -> None:
        """The output's thread. It returns when the output is closed. After an error it is called again."""

    def start(self) -> None:
        self._thread.start()

    def put(self, events: Sequence[Event], frame: Frame | None) -> None:
        """Take the events of one frame."""
        self._wake.set()

    def observe(self, camera: str, seen: "Observation", detectors: Sequence[Detector]) -> None:  # noqa: B027
        """Take what one frame showed."""

    def show(self, cameras: Mapping[str, Presence], features: Features) -> None:  # noqa: B027
        """Take note of what each camera sees now."""

    def show_picture(self, camera: str, jpeg: bytes) -> None:  # noqa: B027
        """Take a camera's newest snapshot."""

    def keep_names(self, names: Container[object]) -> None:  # noqa: B027
        """Forget all other people's names."""

    def waiting(self) -> int:
        """The number of events that it has yet to deal with."""
        return 0

    def problems(self) -> list[str]:
        return [self.error] if self.error else []

    def health(self) -> dict[str, Any]:
        return {"error": self.error}

    def close(self) -> None:
        """Deliver what waits, without further retries, and end the thread."""
        self._closing.set()
        self._wake.set()

    def join(self, timeout: float) -> bool:
        """Whether the thread has ended within the time. If not, it starts nothing more."""
        self._thread.join(timeout)
        self._abandoned = True
        return not self._thread.is_alive()

    def _keep_working(self) -> None:
        while True:
            try:
                return self.work()
            except Exception as error:  # no fault may end the thread
                self._fail(error)
            if self._closing.wait(MAX_RETRY):
                return None

    def _sleep(self, seconds: float | None = POLL_SECONDS) -> None:
        """Wait until there may be something to do."""
        self._wake.wait(seconds)
        self._wake.clear()

    def _fail(self, error: BaseException) -> None:
        if (cause := describe(error)) != self.error:
            fault_log.warning("%s: %s", self.name, cause)
        self.error = cause

    def _recover(self) -> None:
        if self.error:
            fault_log.info("%s: working again", self.name)
        self.error = None


class EventOutput(Output):
    """Delivers every event of the outbox, in order. One that it is done with counts as `sent`, `late` or `failed`."""

    uses_outbox = True

    def __init__(self, outbox: Outbox, max_delay: float) -> None:
        super().__init__()
        self.sent = self.late = 0
        self._outbox, self._max_delay = outbox, max_delay

    @property
    def dropped(self) -> int:
        return self._outbox.dropped[self.name]

    def waiting(self) -> int:
        return self._outbox.waiting(self.name)

    def problems(self) -> list[str]:
        if self._outbox.delay(self.name) < BEHIND_SECONDS:
            return super().problems()
        dropped = f", and has dropped {self.dropped:,}" if self.dropped else ""
        return [*super().problems(), f"is behind by {counted(self.waiting(), 'event')}{dropped}"]

    def health(self) -> dict[str, Any]:
        counts = {"queued": self.waiting(), "sent": self.sent, "failed": self.failed, "late": self.late}
        return super().health() | counts | {"dropped": self.dropped}

    def _confirm(self, envelope: Envelope, late: bool) -> None:
        self.late += late
        self.sent += not late
        self._outbox.confirm(self.name, envelope)


class EventRefused(Exception):
    """The receiver has an event and objects to its content, so that sending it again cannot help."""


class SerialOutput(EventOutput):
    """Sends one event at a time, and tries it again until it has arrived."""

    @abstractmethod
    def deliver(self, event: Event, late: bool, attempt: int) -> None:
        """Send one event, or raise. `attempt` counts from 0."""

    def work(self) -> None:
        attempt = 0
        while not self._abandoned:
            closing = self._closing.is_set()
            if not (envelopes := self._outbox.read(self.name, 1)):
                if closing:
                    return
                self._sleep()
            elif self._send(envelopes[0], attempt):
                attempt = 0
            elif closing:
                return
            else:
                self._closing.wait(min(MAX_RETRY, FIRST_RETRY * 2 ** min(attempt, 10)))
                attempt += 1

    def _send(self, envelope: Envelope, attempt: int) -> bool:
        """Whether the output is done with the envelope."""
        late = envelope.age > self._max_delay
        try:
            self.deliver(envelope.event, late, attempt)
        except EventRefused as error:
            self._fail(error)
            self.failed += 1
            self._outbox.confirm(self.name, envelope)
        except Exception as error:  # no fault may end the thread
            self._fail(error)
            return False
        else:
            self._recover()
            self._confirm(envelope, late)
        return True
