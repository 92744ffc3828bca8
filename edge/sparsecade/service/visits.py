"""Tracks to events. Whatever enters, the picture or a zone, leaves again."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from sparsecade.detect.detections import Box, Detection
from sparsecade.service.events import Kind

if TYPE_CHECKING:
    from sparsecade.video.tracks import Track

ZONE_GRACE = 1.0  # seconds outside a zone before it is left, so that an object on its edge does not flicker


@dataclass(slots=True)
class _Visit:
    track: int
    since: float
    box: Box
    score: float
    zone: str | None = None  # the last one it was in
    zones: dict[str, float] = field(default_factory=dict)  # when it was last in each
    name: str | None = None


class Visits:
    """The open visits of one camera. `report(kind, **fields)` is called for each event."""

    def __init__(self, zones: Sequence[str], report: Callable[..., None]) -> None:
        self.last_person: str | None = None
        self._zones, self._report = zones, report
        self._open: dict[int, _Visit] = {}
        self._seconds = 0.0

    def __len__(self) -> int:
        return len(self._open)

    def zone_counts(self) -> dict[str, int]:
        return {zone: sum(zone in visit.zones for visit in self._open.values()) for zone in self._zones}

    def update(self, tracks: Sequence["Track"], seconds: float) -> None:
        """Follow the confirmed tracks that are alive after a frame."""
        self._seconds = seconds
        for number in sorted(self._open.keys() - {track.id for track in tracks}):
            self._end(self._open.pop(number), "gone")
        for track in tracks:
            if new := track.id not in self._open:
                self._open[track.id] = _Visit(track.id, seconds, track.box, track.score)
            visit = self._open[track.id]
            visit.box, visit.score, visit.zone = track.box, track.score, next(iter(track.zones), visit.zone)
            if new:
                self._tell("enter", visit, visit.zone)
            if self._zones:
                self._move(visit, track.zones)

    def identify(self, detections: Iterable[Detection]) -> None:
        """Announce each name that is new to its track."""
        for found in detections:
            visit = None if found.track is None else self._open.get(found.track)
            if visit and found.name is not None and found.name != visit.name:
                visit.name = self.last_person = found.name
                self._tell("identified", visit, visit.zone, name=found.name)

    def keep_names(self, names: Container[object]) -> None:
        """Forget all other names."""
        for visit in self._open.values():
            if visit.name not in names:
                visit.name = None
        if self.last_person not in names:
            self.last_person = None

    def end_all(self, reason: str) -> None:
        for number in list(self._open):
            self._end(self._open.pop(number), reason)

    def _move(self, visit: _Visit, inside: Iterable[str]) -> None:
        for zone in inside:
            if zone not in visit.zones:
                self._tell("zone_enter", visit, zone)
            visit.zones[zone] = self._seconds
        for zone in [zone for zone, last in visit.zones.items() if self._seconds - last > ZONE_GRACE]:
            del visit.zones[zone]
            self._tell("zone_leave", visit, zone)

    def _end(self, visit: _Visit, reason: str) -> None:
        for zone in visit.zones:
            self._tell("zone_leave", visit, zone)
        duration = round(self._seconds - visit.since, 3)
        self._tell("leave", visit, visit.zone, duration=duration, reason=reason, name=visit.name or UNSET)

    def _tell(self, kind: Kind, visit: _Visit, zone: str | None, **more: Any) -> None:
        self._report(kind, zone=zone, track=visit.track, box=visit.box, score=visit.score, **more)
