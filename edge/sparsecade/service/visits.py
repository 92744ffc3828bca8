"""Tracks to events. Whatever enters, the picture or a zone, leaves again."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from sparsecade.service.events import Kind

if TYPE_CHECKING:
    from sparsecade.pipeline import Observation
    from sparsecade.video.tracks import Track


class _Visit:
    """A track, and what the events have said of it so far."""

    def __init__(self, track: "Track") -> None:
        self.track, self.label = track, track.label
        self.zones: tuple[str, ...] = ()
        self.zone = next(iter(track.zones), None)  # the last one that it was in


class Visits:
    """The open visits of one camera. `report(kind, **fields)` is called for each event."""

    def __init__(self, labels: Sequence[str], report: Callable[..., None]) -> None:
        self.last_person: str | None = None
        self._labels, self._report = labels, report
        self._open: dict[int, _Visit] = {}
        self._enrolled: Container[object] = ()

    def counts(self, zone: str | None = None) -> dict[str, int]:
        """The open visits for each label, in the picture or in one zone."""
        found = Counter(visit.label for visit in self._open.values() if zone is None or zone in visit.zones)
        return {label: found[label] for label in self._labels}

    def update(self, seen: "Observation") -> None:
        for track in seen.tracks:
            if track.id not in self._open:
                visit = self._open[track.id] = _Visit(track)
                self._tell("enter", visit, visit.zone)
            self._move(self._open[track.id], track.zones)
        for crossing in seen.crossings:
            if crosser := self._open.get(crossing.track.id):
                self._tell("cross", crosser, crosser.zone, line=crossing.line, direction=crossing.direction)
        for track in seen.identified:
            if track.name in self._enrolled and (named := self._open.get(track.id)):
                self.last_person = track.name
                self._tell("identified", named, named.zone, name=track.name)
        for number in sorted(self._open.keys() - {track.id for track in seen.tracks}):
            self._end(self._open.pop(number), "gone")

    def keep_names(self, names: Container[object]) -> None:
        """Report no other name from now on."""
        self._enrolled = names
        if self.last_person not in names:
            self.last_person = None

    def end_all(self, reason: str) -> None:
        for number in list(self._open):
            self._end(self._open.pop(number), reason)

    def _move(self, visit: _Visit, inside: tuple[str, ...]) -> None:
        for zone in visit.zones:
            if zone not in inside:
                self._tell("zone_leave", visit, zone)
        for zone in inside:
            if zone not in visit.zones:
                self._tell("zone_enter", visit, zone)
        if inside and (visit.zone not in inside or inside != visit.zones):
            visit.zone = next((zone for zone in inside if zone not in visit.zones), inside[0])
        visit.zones = inside

    def _end(self, visit: _Visit, reason: str) -> None:
        self._move(visit, ())
        name = visit.track.name if visit.track.name in self._enrolled else UNSET
        self._tell("leave", visit, visit.zone, duration=round(visit.track.duration, 3), reason=reason, name=name)

    def _tell(self, kind: Kind, visit: _Visit, zone: str | None, **more: Any) -> None:
        track = visit.track
        self._report(kind, zone=zone, track=track.id, label=visit.label, box=track.box, score=track.score, **more)
