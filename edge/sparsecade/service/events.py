"""What the service reports: events as they happen, and each camera's present state."""

import time
import uuid
from collections.abc import Container
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from sparsecade.detect.detections import Box

Kind = Literal["enter", "leave", "zone_enter", "zone_leave", "cross", "identified", "camera_lost", "camera_back"]


def _now() -> str:
    return datetime.fromtimestamp(time.time(), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Event(msgspec.Struct, frozen=True, kw_only=True):
    """One JSON line. The fields up to `model` are always there; the others only where they apply."""

    event: Kind
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    time: str = msgspec.field(default_factory=_now)
    device: str
    camera: str
    zone: str | None = None
    track: int | None = None
    label: str | None = None
    box: Box | None = None
    score: float | None = None
    model: str
    frame: int | UnsetType = UNSET
    seconds: float | UnsetType = UNSET
    line: str | UnsetType = UNSET
    direction: str | UnsetType = UNSET
    duration: float | UnsetType = UNSET
    reason: str | UnsetType = UNSET
    name: str | UnsetType = UNSET
    late: bool | UnsetType = UNSET

    @property
    def timestamp(self) -> float:
        return datetime.fromisoformat(self.time).timestamp()

    def encode(self, late: bool = False) -> bytes:
        return msgspec.json.encode(msgspec.structs.replace(self, late=True) if late else self)

    def keeping(self, names: Container[object]) -> "Event":
        """The event without its `name`, unless that is one of these."""
        return self if self.name is UNSET or self.name in names else msgspec.structs.replace(self, name=UNSET)


class Envelope(msgspec.Struct, array_like=True):
    """An event on its way. Envelopes are numbered in the order of delivery, and `made` is on the monotonic clock."""

    number: int
    event: Event
    made: float

    @property
    def age(self) -> float:
        return time.monotonic() - self.made


class Presence(msgspec.Struct, frozen=True, kw_only=True):
    """What a camera sees now. `labels` and `zones` mean nothing while it is not `online`."""

    online: bool = False
    paused: bool = False
    labels: dict[str, int] = {}  # open tracks
    zones: dict[str, dict[str, int]] = {}  # the same in each zone
    lines: dict[str, dict[str, dict[str, int]]] = {}  # all crossings so far, by line, direction and label
    last_person: str | None = None


class Features(msgspec.Struct, frozen=True, kw_only=True):
    """What the config switches on for all cameras."""

    names: bool = False
    pictures: bool = False
