"""The MQTT topics of one device, and the retained messages that describe it to Home Assistant."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version

import msgspec

from sparsecade.service.config import Mqtt
from sparsecade.service.events import Presence
from sparsecade.service.names import slug

ONLINE, OFFLINE = b"online", b"offline"


class Topics:
    """People's names travel only inside JSON payloads. Other names reach a topic only as slugs."""

    def __init__(self, settings: Mqtt, device: str, device_name: str) -> None:
        self._base = base = f"{settings.topic_prefix}/{device}"
        self._node = f"sparsecade_{device}"
        self._prefix = settings.discovery_prefix
        self._discovery = settings.discovery
        self._device = {
            "identifiers": [self._node],
            "name": device_name,
            "model": "sparsecade",
            "sw_version": version("sparsecade"),
        }
        self.status, self.health = f"{base}/status", f"{base}/health"
        self.events, self.late_events = f"{base}/events", f"{base}/late_events"
        self.home_assistant = f"{self._prefix}/status"
        # Whatever an earlier config may have left retained.
        self.owned = [f"{self._prefix}/+/{self._node}/+/config", f"{base}/cameras/#"]

    def discovery(self, cameras: Mapping[str, Presence], naming: bool) -> dict[str, bytes]:
        """The config message of each sensor."""
        if not self._discovery:
            return {}
        return dict(entry for name, seen in cameras.items() for entry in self._sensors(name, seen, naming))

    def states(self, cameras: Mapping[str, Presence], naming: bool) -> dict[str, bytes]:
        """The state messages in the order of sending: a camera is available only once its counts are true."""
        messages: dict[str, bytes] = {}
        for name, seen in cameras.items():
            camera = self._camera(name)
            if seen.online:
                messages[f"{camera}/count"] = b"%d" % seen.count
                messages |= {f"{camera}/zones/{slug(zone)}/count": b"%d" % n for zone, n in seen.zones.items()}
            if naming:
                messages[f"{camera}/last_person"] = msgspec.json.encode({"name": seen.last_person})
            messages[f"{camera}/status"] = ONLINE if seen.online else OFFLINE
        return messages | {self.status: ONLINE}

    def _camera(self, name: str) -> str:
        return f"{self._base}/cameras/{slug(name)}"

    def _sensors(self, name: str, seen: Presence, naming: bool) -> Iterator[tuple[str, bytes]]:
        camera = self._camera(name)

        def sensor(component: str, key: str, **fields: str) -> tuple[str, bytes]:
            config = {
                "unique_id": f"{self._node}_{key}",
                "availability": [{"topic": self.status}, {"topic": f"{camera}/status"}],
                "availability_mode": "all",
                "device": self._device,
                **fields,
            }
            return f"{self._prefix}/{component}/{self._node}/{key}/config", msgspec.json.encode(config)

        places = [(slug(name), name, f"{camera}/count")]
        for zone in seen.zones:
            places.append((zone_key(name, zone), f"{name} {zone}", f"{camera}/zones/{slug(zone)}/count"))
        for key, title, topic in places:
            yield sensor(
                "binary_sensor",
                f"{key}_presence",
                name=f"{title} presence",
                state_topic=topic,
                device_class="occupancy",
                value_template="{{ 'None' if value == '' else 'ON' if value | int > 0 else 'OFF' }}",
            )
            yield sensor("sensor", f"{key}_count", name=f"{title} count", state_topic=topic, state_class="measurement")
        if naming:
            yield sensor(
                "sensor",
                f"{slug(name)}_last_person",
                name=f"{name} last person",
                state_topic=f"{camera}/last_person",
                value_template="{{ value_json.name }}",
                icon="mdi:account",
            )


def zone_key(camera: str, zone: str) -> str:
    """A zone's part of an id. It is not that of a camera called `camera_zone`, thanks to the hash in the slug."""
    return slug(f"{camera} /{zone}")
