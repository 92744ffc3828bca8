"""What the events so far add up to: what has entered and not left, the lines' totals, and the cameras that are lost."""

import hashlib
from collections.abc import Iterable

from msgspec import UNSET
from msgspec.structs import replace

from sparsecade.service.events import Event

# By camera, line, direction and label.
Totals = dict[str, dict[str, dict[str, dict[str, int]]]]


class Ledger:
    """The id of a `leave` follows from that of its `enter`, so that it is the same if a power cut repeats it."""

    def __init__(self, entered: Iterable[Event], totals: Totals, lost: Iterable[str]) -> None:
        self.totals, self.lost = totals, set(lost)
        self._open = {_key(event): event for event in entered}

    @property
    def entered(self) -> list[Event]:
        return list(self._open.values())

    def record(self, event: Event) -> Event:
        """Take note of an event, and return it with its final id."""
        if event.event in ("enter", "zone_enter"):
            self._open[_key(event)] = event
        elif event.event in ("leave", "zone_leave") and (opening := self._open.pop(_key(event), None)):
            return replace(event, id=hashlib.sha256(opening.id.encode()).hexdigest()[:32])
        elif event.event == "cross":
            directions = self.totals.setdefault(event.camera, {}).setdefault(str(event.line), {})
            labels = directions.setdefault(str(event.direction), {})
            labels[str(event.label)] = labels.get(str(event.label), 0) + 1
        elif event.event == "camera_lost":
            self.lost.add(event.camera)
        elif event.event == "camera_back":
            self.lost.discard(event.camera)
        return event

    def after_crash(self, last_alive: float) -> list[Event]:
        """An end for all that is open, zones before their tracks. `last_alive` is a time on the wall clock."""
        return [
            Event(
                event="leave" if opening.event == "enter" else "zone_leave",
                device=opening.device,
                camera=opening.camera,
                zone=opening.zone,
                track=opening.track,
                label=opening.label,
                box=opening.box,
                score=opening.score,
                model=opening.model,
                duration=round(max(0.0, last_alive - opening.timestamp), 3) if opening.event == "enter" else UNSET,
                reason="crash" if opening.event == "enter" else UNSET,
            )
            for opening in reversed(self._open.values())
        ]


def _key(event: Event) -> tuple[str, int | None, str | None]:
    return event.camera, event.track, event.zone if event.event.startswith("zone") else None
