"""The events that some output has yet to deliver, in order: one list, and for each output its place in it.

New events are in memory and in the checkpoint. Once one has waited for a second, all move to the backlog on disk.
"""

import contextlib
import copy
import itertools
import threading
import time
from collections import Counter, deque
from collections.abc import Collection, Container, Iterable, Iterator
from pathlib import Path

from sparsecade.service.events import Envelope, Event
from sparsecade.service.logs import describe, fault_log
from sparsecade.service.state.backlog import FAULTS, Backlog, is_damage
from sparsecade.service.state.checkpoint import CheckpointFiles, ServiceCheckpoint
from sparsecade.service.state.ledger import Ledger
from sparsecade.wording import counted

MAX_EVENTS = 500_000
MAX_IN_MEMORY = 50_000  # while nothing can be stored
MAX_IN_CHECKPOINT = 2000
STORE_SECONDS = 1.0
SAVE_SECONDS = 0.1
_LONG_AGO = 1e9  # seconds


class Outbox:
    """Any thread may call any method. Without a folder, nothing is written."""

    def __init__(self, folder: Path | None = None) -> None:
        self.dropped: Counter[str] = Counter()  # for each output
        self._folder = folder
        self._errors: dict[str, str] = {}
        self._files = CheckpointFiles(folder) if folder else None
        self._backlog = Backlog(folder) if folder else None
        self._lock = threading.RLock()  # over what is in memory; never held while the disk is waited for
        self._disk_lock = threading.Lock()  # over the backlog; taken first
        earlier = self._files.read() if self._files else ServiceCheckpoint()
        self.paused = frozenset(earlier.paused)
        self._ledger, self._last_alive = Ledger(earlier.entered, earlier.totals, earlier.lost), earlier.time
        self._delivered = earlier.delivered
        self._waiting_since = dict.fromkeys(self._delivered, time.monotonic())
        self._stored, self._saved = 0, 0.0
        if self._backlog:
            with self._using_backlog():
                self._stored = self._backlog.newest()
        if not self._stored:
            self._drop_up_to(earlier.stored)
        self._last = self._inherited = max(earlier.last, self._stored)
        self._recent = deque(self._aged(each) for each in earlier.under_way if each.number > self._stored)

    @property
    def error(self) -> str | None:
        """Why the state cannot be written."""
        return next(iter(self._errors.copy().values()), None)

    @property
    def outputs(self) -> set[str]:
        with self._lock:
            return set(self._delivered)

    @property
    def dropped_in_all(self) -> int:
        with self._lock:
            return self.dropped.total()

    def serve(self, outputs: Collection[str]) -> None:
        """Keep events for these outputs from now on. A new one starts with the next event."""
        with self._lock:
            for name in self._delivered.keys() - set(outputs):
                if left := self.waiting(name):
                    self.dropped[name] += left
                    fault_log.warning("%s: no longer in use; dropped %s for it", name, counted(left, "event"))
            self._delivered = {name: self._delivered.get(name, self._last) for name in outputs}
            self._trim()
            self._save()

    def after_crash(self) -> list[Event]:
        """The events that the process before this one owed."""
        with self._lock:
            return self._ledger.after_crash(self._last_alive)

    def put(self, events: Iterable[Event]) -> list[Event]:
        """Add events for all outputs, and return them with their final ids."""
        with self._lock:
            now, final = time.monotonic(), [self._ledger.record(event) for event in events]
            self._waiting_since |= {name: now for name in self._delivered if not self.waiting(name)}
            for event in final:
                self._last += 1
                self._recent.append(Envelope(self._last, event, now))
            self._trim()
            self._save()
        return final

    def read(self, output: str, limit: int, after: int = 0) -> list[Envelope]:
        """The next envelopes for an output, past the number `after`. They stay until they are confirmed."""
        while True:
            with self._lock:
                after = max(after, self._delivered.get(output, self._last))
                if after >= self._stored or self._backlog is None:
                    start = max(0, after + 1 - self._recent[0].number) if self._recent else 0
                    return list(itertools.islice(self._recent, start, start + limit))
            with self._using_backlog():
                if envelopes := self._backlog.read(after, limit):
                    return [self._aged(envelope) for envelope in envelopes]
                with self._lock:
                    self._drop_up_to(self._stored)  # somebody has deleted the file
                    after = self._stored
            if "backlog" in self._errors:
                return []

    def confirm(self, output: str, envelope: Envelope) -> None:
        """Note that an output is done with this envelope and all before it."""
        with self._lock:
            if envelope.number > self._delivered.get(output, self._last):
                self._delivered[output], self._waiting_since[output] = envelope.number, envelope.made
                self._trim()
                # A kill before the next save only repeats events, under their ids.
                if not self.waiting(output) or time.monotonic() - self._saved > SAVE_SECONDS:
                    self._save()

    def waiting(self, output: str) -> int:
        with self._lock:
            return self._last - self._delivered.get(output, self._last)

    def delay(self, output: str) -> float:
        """Seconds by which an output is behind."""
        with self._lock:
            return time.monotonic() - self._waiting_since[output] if self.waiting(output) else 0.0

    def totals(self, camera: str) -> dict[str, dict[str, dict[str, int]]]:
        """A camera's crossings, by line, direction and label."""
        with self._lock:
            return copy.deepcopy(self._ledger.totals.get(camera, {}))

    def lost_cameras(self) -> set[str]:
        """Those whose `camera_lost` has had no `camera_back`."""
        with self._lock:
            return set(self._ledger.lost)

    def remember_paused(self, cameras: Iterable[str]) -> None:
        with self._disk_lock:
            if (paused := frozenset(cameras)) != self.paused:
                self.paused = paused
                self._flush()

    def keep_names(self, names: Container[object]) -> None:
        """Take all other names out of the events that wait, in memory and on disk."""
        with self._using_backlog():
            with self._lock:
                for envelope in self._recent:
                    envelope.event = envelope.event.keeping(names)
                self._save()
                self._save()  # into the other file
            if self._backlog and self._stored:
                self._backlog.keep_names(names)

    def store(self, patience: float = STORE_SECONDS) -> None:
        """Move the events to the backlog if one has waited too long, and remove a backlog that is delivered."""
        if self._backlog is None:
            return
        with self._using_backlog():
            with self._lock:
                overdue = list(self._recent) if self._recent and self._recent[0].age >= patience else []
                if overdue:
                    self._drop_up_to(self._last - MAX_EVENTS)
                needless = self._oldest_place()
            if overdue:
                self._backlog.add(overdue, needless)
                with self._lock:
                    self._stored = overdue[-1].number
                    self._trim()
                self._flush()
            elif 0 < self._stored <= needless:
                with self._lock:
                    self._stored = 0
                self._flush()
                self._backlog.remove()
            self._errors.pop("backlog", None)

    def close(self) -> int:
        """Write down what the next start needs, and return the number of events that are lost."""
        self.store(patience=0)
        with self._disk_lock, self._lock:
            self._flush()
            if self._backlog:
                self._backlog.close()
            if self._files:
                self._files.close()
            needed = self._stored or self._recent or self.paused or self._ledger.totals or self._ledger.entered
            if self._files and not (needed or self._ledger.lost):
                with contextlib.suppress(OSError):
                    self._files.remove()
            saved = MAX_IN_CHECKPOINT if self._files and "checkpoint" not in self._errors else 0
            self._files = self._backlog = None
            return max(0, len(self._recent) - saved)

    def _oldest_place(self) -> int:
        return min(self._delivered.values(), default=self._last)

    def _trim(self) -> None:
        needless = max(self._oldest_place(), self._stored)
        while self._recent and self._recent[0].number <= needless:
            self._recent.popleft()
        while len(self._recent) > MAX_IN_MEMORY:
            number = self._recent.popleft().number
            for name, place in self._delivered.items():
                if place < number:
                    self._count_dropped(name, 1)
                    self._delivered[name] += place == number - 1

    def _drop_up_to(self, number: int) -> None:
        for name, place in self._delivered.items():
            if place < number:
                self._count_dropped(name, number - place)
                self._delivered[name] = number

    def _count_dropped(self, output: str, events: int) -> None:
        self.dropped[output] += events
        fault_log.warning("%s: the oldest undelivered events are dropped", output)

    def _aged(self, envelope: Envelope) -> Envelope:
        """An earlier process may have run before a boot, and a Pi has no clock: the greater age of the two counts."""
        if envelope.number <= self._inherited:
            by_wall_clock = abs(time.time() - envelope.event.timestamp)
            envelope.made = time.monotonic() - (max(envelope.age, by_wall_clock) if envelope.age >= 0 else _LONG_AGO)
        return envelope

    def _save(self) -> None:
        if self._files is None:
            return
        self._saved = time.monotonic()
        checkpoint = ServiceCheckpoint(
            time=time.time(),
            last=self._last,
            stored=self._stored,
            delivered=self._delivered,
            under_way=list(itertools.islice(reversed(self._recent), MAX_IN_CHECKPOINT))[::-1],
            entered=self._ledger.entered,
            totals=self._ledger.totals,
            lost=sorted(self._ledger.lost),
            paused=sorted(self.paused),
        )
        try:
            self._files.write(checkpoint)
            self._errors.pop("checkpoint", None)
        except OSError as error:
            self._fail("checkpoint", error)

    def _flush(self) -> None:
        with self._lock:
            self._save()
        try:
            if self._files:
                self._files.flush()
        except OSError as error:
            self._fail("checkpoint", error)

    @contextlib.contextmanager
    def _using_backlog(self) -> Iterator[None]:
        """A fault is reported, not raised. A damaged file makes way for a new one."""
        with self._disk_lock:
            try:
                yield
            except FAULTS as error:
                self._fail("backlog", error)
                if self._backlog and is_damage(error):
                    with contextlib.suppress(OSError), self._lock:
                        self._drop_up_to(self._stored)
                        self._stored = 0
                        self._backlog.remove()

    def _fail(self, part: str, error: Exception) -> None:
        if (cause := f"cannot keep events in {self._folder}: {describe(error)}") != self._errors.get(part):
            fault_log.warning("%s: %s", "outbox", cause)
        self._errors[part] = cause
