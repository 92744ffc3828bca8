"""Keeps a broker's picture of the device up to date, for as long as one connection lasts."""

import math
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from sparsecade.service.events import Features, Presence
from sparsecade.service.outputs.mqtt.discovery import Discovery, layout
from sparsecade.service.outputs.mqtt.mirror import Mirror
from sparsecade.service.outputs.mqtt.topics import NAME_SECONDS, OFFLINE, ONLINE, Message, Topics

HEALTH_SECONDS = 60.0
MIN_HEALTH_SECONDS = 2.0  # between two reports while the problems change
SUBSCRIBE_SECONDS = 3.0  # that Home Assistant is given to subscribe to a new entity's topics


class Sensors:
    """Its `mirror` holds what is to be sent."""

    def __init__(self, topics: Topics, discovery: Discovery) -> None:
        self.mirror = Mirror()
        self._topics, self._discovery = topics, discovery
        self._cameras: Mapping[str, Presence] = {}
        self._features = Features()
        self._problems: set[str] = set()
        self._reported = self._names_sent = -math.inf
        self._announced: float | None = None
        self.mirror.update("device", discovery.of_device())

    def show(self, cameras: Mapping[str, Presence], features: Features) -> None:
        if cameras is self._cameras and features == self._features:
            return
        earlier = self._cameras if features == self._features else {}
        for name in self._cameras.keys() - cameras.keys():
            self.mirror.update(("entities", name), {})
            self.mirror.update(("states", name), {})
        for name, seen in cameras.items():
            if (before := earlier.get(name)) is seen:
                continue
            if before is None or layout(before) != layout(seen):
                self.mirror.update(("entities", name), self._discovery.of_camera(name, seen, features))
                self._announced = time.monotonic()
            self.mirror.update(("states", name), self._topics.states(name, seen, features))
        self.mirror.update("status", {self._topics.status: Message(ONLINE)})
        self._cameras, self._features = cameras, features

    def announce(self) -> None:
        """Send everything again, for a Home Assistant that has just started."""
        self.mirror.repeat()
        self._announced = time.monotonic()

    def refresh(self, health: dict[str, Any]) -> None:
        """Send what the broker does not keep, when it is due: the health report and people's names."""
        now = time.monotonic()
        if subscribed := self._announced is not None and now - self._announced >= SUBSCRIBE_SECONDS:
            self._announced = None
        problems = {problem.partition(":")[0] for problem in health.get("problems", ())}
        period = HEALTH_SECONDS if problems == self._problems else MIN_HEALTH_SECONDS
        if health and (subscribed or now - self._reported >= period):
            self.mirror.send(self._topics.health, Message(msgspec.json.encode(health), retain=False))
            self._reported, self._problems = now, problems
        if subscribed or now - self._names_sent >= NAME_SECONDS / 2:
            self.mirror.repeat(expiring_only=True)
            self._names_sent = now

    def sign_off(self) -> None:
        for name, seen in self._cameras.items():
            if seen.last_person is not None and self._features.names:
                self.mirror.send(self._topics.camera(name, "last_person"), self._topics.last_person(None))
        self.mirror.unsent.pop(self._topics.status, None)
        self.mirror.send(self._topics.status, Message(OFFLINE))
