"""The MQTT topics of one device, and the state that it keeps on them."""

from typing import NamedTuple

import msgspec

from sparsecade.service.config import Mqtt
from sparsecade.service.events import Features, Presence
from sparsecade.service.names import slug

ONLINE, OFFLINE, ON, OFF = b"online", b"offline", b"ON", b"OFF"
NAME_SECONDS = 60  # for which a broker keeps a person's name, unless it is sent again


class Message(NamedTuple):
    payload: bytes
    retain: bool = True
    expiry: int = 0  # seconds after which the broker hands it to nobody


class Topics:
    """People's names travel only inside JSON payloads. Other names reach a topic only as slugs."""

    def __init__(self, settings: Mqtt, device: str) -> None:
        self._base = base = f"{settings.topic_prefix}/{device}"
        self._can_expire = settings.protocol == "5"
        self.status, self.health = f"{base}/status", f"{base}/health"
        self.events, self.late_events = f"{base}/events", f"{base}/late_events"
        self.all_cameras, self.all_commands = f"{base}/cameras/#", f"{base}/cameras/+/paused/set"

    def camera(self, camera: str, leaf: str) -> str:
        return f"{self._base}/cameras/{slug(camera)}/{leaf}"

    def count(self, camera: str, zone: str | None, label: str | None) -> str:
        return self.camera(camera, f"{_part('zones', zone)}{_part('labels', label)}count")

    def total(self, camera: str, line: str, direction: str, label: str | None) -> str:
        return self.camera(camera, f"lines/{slug(line)}/{direction}/{_part('labels', label)}total")

    def states(self, camera: str, seen: Presence, features: Features) -> dict[str, Message]:
        """A camera's state in the order of sending: it is available only once its counts are true."""
        numbers: dict[str, int] = {}
        places: dict[str | None, dict[str, int]] = {None: seen.labels} | seen.zones if seen.online else {}
        for zone, counts in places.items():
            numbers |= {self.count(camera, zone, label): n for label, n in _with_sum(counts).items()}
        for line, directions in seen.lines.items():
            for direction, counts in directions.items():
                numbers |= {self.total(camera, line, direction, label): n for label, n in _with_sum(counts).items()}
        messages = {topic: Message(b"%d" % number) for topic, number in numbers.items()}
        if features.names:
            messages[self.camera(camera, "last_person")] = self.last_person(seen.last_person)
        messages[self.camera(camera, "paused")] = Message(ON if seen.paused else OFF)
        messages[self.camera(camera, "status")] = Message(ONLINE if seen.online else OFFLINE)
        return messages

    def last_person(self, name: str | None) -> Message:
        """A name must not outlive the service on the broker: it expires there, or else is not retained."""
        payload = msgspec.json.encode({"name": name})
        return Message(payload) if name is None else Message(payload, retain=self._can_expire, expiry=NAME_SECONDS)


def _part(kind: str, name: str | None) -> str:
    return "" if name is None else f"{kind}/{slug(name)}/"


def _with_sum(counts: dict[str, int]) -> dict[str | None, int]:
    return {None: sum(counts.values())} | counts
