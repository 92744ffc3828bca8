"""What one camera tells the hub: its events, and what it sees now."""

import contextlib
import threading
from collections.abc import Container, Iterator
from typing import Any

from sparsecade.pipeline import Observation
from sparsecade.service.events import Event, Kind, Presence
from sparsecade.service.hub import Hub
from sparsecade.service.setup import CameraSetup
from sparsecade.service.visits import Visits
from sparsecade.video.sources import Frame


class Reporter:
    """Any thread may call it. After `stop` it reports nothing more."""

    def __init__(self, setup: CameraSetup, hub: Hub) -> None:
        self.presence = Presence()
        self._setup, self._hub = setup, hub
        self._visits = Visits(setup.pipeline.classes, self._add)
        self._events: list[Event] = []
        self._frame: Frame | None = None
        self._online = self._paused = self._stopped = False
        self._lock = threading.Lock()

    def update(self, seen: Observation, settled: bool) -> None:
        """Report a frame. Its counts are believed once the picture has `settled`."""
        with self._lock:
            if self._stopped:
                return
            changed = settled != self._online or self._paused
            self._frame, self._online, self._paused = seen.frame, settled, False
            self._hub.board.frames[self._setup.name] = lambda: self._setup.latest_frame(seen)
            self._visits.update(seen)
            if self._events or changed:
                self._send()
        self._hub.observe(self._setup.name, seen, self._setup.pipeline.detectors)

    def announce(self, kind: Kind, **fields: Any) -> None:
        """Report an event of the camera itself."""
        with self._reporting():
            self._add(kind, **fields)

    def keep_names(self, names: Container[object]) -> None:
        with self._reporting():
            self._visits.keep_names(names)

    def go_offline(self, reason: str, paused: bool = False) -> None:
        """End all visits. The camera is offline in the step in which its counts fall, so it never reads as "nobody"."""
        with self._reporting():
            self._end_visits(reason, paused)

    def stop(self, reason: str) -> None:
        with self._reporting():
            self._end_visits(reason, self._paused)
            self._send()
            self._stopped = True

    def _end_visits(self, reason: str, paused: bool) -> None:
        self._online, self._paused = False, paused
        self._visits.end_all(reason)
        self._frame = None
        if not self._stopped:
            self._hub.board.frames.pop(self._setup.name, None)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        with self._lock:
            yield
            if not self._stopped:
                self._send()

    def _add(self, kind: Kind, **fields: Any) -> None:
        setup = self._setup
        if self._frame and not setup.live:
            fields |= {"frame": self._frame.index, "seconds": round(self._frame.seconds, 3)}
        model = setup.model_of(fields.get("label"))
        self._events.append(Event(event=kind, device=setup.device, camera=setup.name, model=model, **fields))

    def _send(self) -> None:
        setup, visits = self._setup, self._visits
        events, self._events = self._events, []
        if events:
            self._hub.publish(events, self._frame)
        totals, none = self._hub.outbox.totals(setup.name), dict.fromkeys(setup.pipeline.classes, 0)
        self.presence = Presence(
            online=self._online,
            paused=self._paused,
            labels=visits.counts(),
            zones={zone.name: visits.counts(zone.name) for zone in setup.zones if not zone.ignore},
            lines={
                line.name: {way: none | totals.get(line.name, {}).get(way, {}) for way in line.directions}
                for line in setup.lines
            },
            last_person=visits.last_person,
        )
        self._hub.show(setup.name, self.presence)
