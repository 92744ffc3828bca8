"""What the service reports: events as they happen, and each camera's present state."""

import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

import msgspec
import numpy as np

from sparsecade.detect.detections import Box

Kind = Literal["enter", "leave", "zone_enter", "zone_leave", "identified", "camera_lost", "camera_back"]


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
    box: Box | None = None
    score: float | None = None
    model: str
    frame: int | msgspec.UnsetType = msgspec.UNSET
    seconds: float | msgspec.UnsetType = msgspec.UNSET
    duration: float | msgspec.UnsetType = msgspec.UNSET
    reason: str | msgspec.UnsetType = msgspec.UNSET
    name: str | msgspec.UnsetType = msgspec.UNSET

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def nameless(self) -> "Event":
        return msgspec.structs.replace(self, name=msgspec.UNSET)


@dataclass(slots=True)
class Parcel:
    """An event on its way to an output, with the frame if that output wants one."""

    event: Event
    image: np.ndarray | None = None
    made: float = field(default_factory=time.monotonic)

    @property
    def age(self) -> float:
        """Seconds since the event, on a clock that never jumps."""
        return time.monotonic() - self.made


class Presence(msgspec.Struct, frozen=True, kw_only=True):
    """What a camera sees now. The counts mean nothing while it is not `online`."""

    online: bool = False
    count: int = 0
    zones: dict[str, int] = {}
    last_person: str | None = None
