"""The retained messages from which Home Assistant makes its entities."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any, get_args

import msgspec

from sparsecade.service.config import DeviceTable, Mqtt
from sparsecade.service.events import Features, Kind, Presence
from sparsecade.service.names import slug
from sparsecade.service.outputs.mqtt.topics import Message, Topics

Entity = tuple[str, str, dict[str, Any]]  # its platform, its part of the id, and its settings

_OCCUPIED = "{{ 'None' if value == '' else 'ON' if value | int > 0 else 'OFF' }}"
_DIAGNOSTIC = {"entity_category": "diagnostic"}


def layout(seen: Presence) -> object:
    """All that a camera's entities depend on."""
    return list(seen.labels), list(seen.zones), [(line, list(ways)) for line, ways in seen.lines.items()]


class Discovery:
    """An entity is available while the device is. One that tells what a camera sees also needs that camera."""

    def __init__(self, settings: Mqtt, device: DeviceTable, topics: Topics) -> None:
        self._enabled, self._prefix, self._topics = settings.discovery, settings.discovery_prefix, topics
        self._node = f"sparsecade_{device.full_id}"
        self._device = {
            "identifiers": [self._node],
            "name": device.name,
            "model": "sparsecade",
            "sw_version": version("sparsecade"),
        }
        self.birth, self.all_configs = f"{self._prefix}/status", f"{self._prefix}/+/{self._node}/+/config"

    def of_device(self) -> dict[str, Message]:
        return self._messages(self._device_entities())

    def of_camera(self, camera: str, seen: Presence, features: Features) -> dict[str, Message]:
        return self._messages(self._camera_entities(camera, seen, features))

    def _messages(self, entities: Iterator[Entity]) -> dict[str, Message]:
        messages = {}
        for platform, key, settings in entities if self._enabled else ():
            shared = {"unique_id": f"{self._node}_{key}", "device": self._device, **self._needing()}
            payload = msgspec.json.encode(shared | settings)
            messages[f"{self._prefix}/{platform}/{self._node}/{key}/config"] = Message(payload)
        return messages

    def _needing(self, *cameras: str) -> dict[str, Any]:
        topics = [self._topics.status, *(self._topics.camera(camera, "status") for camera in cameras)]
        return {"availability": [{"topic": topic} for topic in topics], "availability_mode": "all"}

    def _from_health(self, name: str, expression: str, **more: object) -> dict[str, Any]:
        template = f"{{{{ {expression} }}}}"
        return {"name": name, "state_topic": self._topics.health, "value_template": template, **_DIAGNOSTIC, **more}

    def _device_entities(self) -> Iterator[Entity]:
        problem = self._from_health("Problem", "'ON' if value_json.problems else 'OFF'", device_class="problem")
        problem["json_attributes_topic"] = self._topics.health
        problem["json_attributes_template"] = "{{ {'problems': value_json.problems} | tojson }}"
        yield "binary_sensor", "problem", problem
        for key, kind in (("queued", "measurement"), ("dropped", "total_increasing")):
            yield "sensor", key, self._from_health(f"Events {key}", f"value_json.{key}_events", state_class=kind)

    def _camera_entities(self, camera: str, seen: Presence, features: Features) -> Iterator[Entity]:
        yield from self._counts(camera, seen)
        yield from self._totals(camera, seen)
        yield from self._diagnostics(camera)
        key, paused = slug(camera), self._topics.camera(camera, "paused")
        switch = {"state_topic": paused, "command_topic": f"{paused}/set", "icon": "mdi:pause"}
        yield "switch", f"{key}_paused", {"name": f"{camera} paused", **switch}
        # `!a` makes the name a string literal of the template, whatever it holds.
        template = (
            f"{{% if value_json.camera == {camera!a} %}}"
            "{{ dict(value_json, event_type=value_json.event) | tojson }}{% endif %}"
        )
        events = {"state_topic": self._topics.events, "value_template": template, "event_types": get_args(Kind)}
        yield "event", f"{key}_event", {"name": f"{camera} event", **events}
        if features.pictures:
            image = {"image_topic": self._topics.camera(camera, "snapshot"), "content_type": "image/jpeg"}
            yield "image", f"{key}_snapshot", {"name": f"{camera} snapshot", **image}
        if features.names:
            person = {"state_topic": self._topics.camera(camera, "last_person"), **self._needing(camera)}
            person |= {"value_template": "{{ value_json.name }}", "icon": "mdi:account"}
            yield "sensor", f"{key}_last_person", {"name": f"{camera} last person", **person}

    def _counts(self, camera: str, seen: Presence) -> Iterator[Entity]:
        for zone in (None, *seen.zones):
            for label in (None, *seen.labels):
                key, title = _key(camera, zone, label), _title(camera, zone, label)
                shared = {"state_topic": self._topics.count(camera, zone, label), **self._needing(camera)}
                presence = {"name": f"{title} presence", "device_class": "occupancy", "value_template": _OCCUPIED}
                yield "binary_sensor", f"{key}_presence", presence | shared
                yield "sensor", f"{key}_count", {"name": f"{title} count", "state_class": "measurement"} | shared

    def _totals(self, camera: str, seen: Presence) -> Iterator[Entity]:
        labels = (None, *seen.labels) if len(seen.labels) > 1 else (None,)
        for line, directions in seen.lines.items():
            for direction in directions:
                for label in labels:
                    settings = {
                        "name": f"{_title(camera, line, label)} {direction}",
                        "state_topic": self._topics.total(camera, line, direction, label),
                        "state_class": "total_increasing",
                        "icon": "mdi:counter",
                    }
                    yield "sensor", f"{_key(camera, line, label)}_{direction}_total", settings

    def _diagnostics(self, camera: str) -> Iterator[Entity]:
        key, status = slug(camera), {"state_topic": self._topics.camera(camera, "status"), **_DIAGNOSTIC}
        status |= {"device_class": "connectivity", "payload_on": "online", "payload_off": "offline"}
        yield "binary_sensor", f"{key}_online", {"name": f"{camera} online", **status}
        for field, title, unit in (("fps", "frame rate", "fps"), ("scan_ms", "scan time", "ms")):
            value = f"value_json.cameras.get({camera!a}, {{}}).get('{field}')"
            sensor = self._from_health(f"{camera} {title}", value, unit_of_measurement=unit, state_class="measurement")
            yield "sensor", f"{key}_{field}", sensor


def _key(camera: str, place: str | None, label: str | None) -> str:
    """The slug's hash keeps the zone `b` of camera `a` apart from the label `b`, and from a camera `a_b`."""
    return slug(camera + ("" if place is None else f" /{place}") + ("" if label is None else f" \n{label}"))


def _title(*names: str | None) -> str:
    return " ".join(name for name in names if name is not None)
