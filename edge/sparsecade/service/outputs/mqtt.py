"""Events and sensors over MQTT."""

import contextlib
import math
import socket
import struct
import time
from collections.abc import Callable, Mapping

import msgspec
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from sparsecade.service.config import Mqtt
from sparsecade.service.events import Parcel, Presence
from sparsecade.service.logs import describe, fault_log
from sparsecade.service.outputs.base import Output
from sparsecade.service.outputs.tls import client_context
from sparsecade.service.outputs.topics import OFFLINE, ONLINE, Topics

ANSWER_SECONDS = 5.0
RETRY_SECONDS = 2.0
HEALTH_SECONDS = 60.0
KEEPALIVE_SECONDS = 15


class MqttOutput(Output):
    """Each connection gets a new client, since paho would send an old one's events again however late they are."""

    name = "mqtt"

    def __init__(self, settings: Mqtt, device: str, device_name: str, health: Callable[[], object]) -> None:
        super().__init__()
        self._settings, self._device, self._health = settings, device, health
        self._topics = Topics(settings, device, device_name)
        self._tls = client_context(settings.ca_file, settings.cert_file, settings.key_file) if settings.secure else None
        self._port = settings.port or (8883 if settings.secure else 1883)
        self._cameras: Mapping[str, Presence] = {}
        self._naming = False
        self._stale = True  # the broker's retained messages may differ from ours
        # Of the present connection:
        self._retained: dict[str, bytes] = {}
        self._found: set[str] = set()
        self._refused: dict[str, str] = {}
        self._answer: ReasonCode | None = None
        self._acknowledged: dict[int, ReasonCode] = {}
        self._lost = self._announce = False

    def show(self, cameras: Mapping[str, Presence], naming: bool) -> None:
        """Set the sensors. Only the newest state is kept, so an outage leaves no backlog."""
        with self._changed:
            self._cameras, self._naming, self._stale = cameras, naming, True
            self._changed.notify_all()

    def work(self) -> None:
        while True:
            client = self._new_client()
            try:
                self._connect(client)
                self._serve(client)
                return
            except Exception as error:  # no fault may end the thread
                self._fail(ConnectionError(f"{self._settings.host}:{self._port}: {describe(error)}"))
                _discard_unsent(client)
            finally:
                client.loop_stop()
                if (channel := client.socket()) is not None:
                    channel.close()
            if self._closing.wait(RETRY_SECONDS):
                return

    def _new_client(self) -> paho.Client:
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            client_id=f"sparsecade-{self._device}",
            protocol=paho.MQTTv5 if self._settings.protocol == "5" else paho.MQTTv311,
            reconnect_on_failure=False,
        )
        client.connect_timeout = ANSWER_SECONDS
        if self._settings.username is not None:
            client.username_pw_set(self._settings.username, self._settings.password)
        if self._tls:
            client.tls_set_context(self._tls)
        client.will_set(self._topics.status, OFFLINE, qos=1, retain=True)
        client.on_socket_open = _send_at_once
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_message = self._on_publish, self._on_message
        return client

    def _connect(self, client: paho.Client) -> None:
        self._retained, self._found, self._refused, self._acknowledged = {}, set(), {}, {}
        self._answer, self._lost, self._stale = None, False, True
        client.connect(self._settings.host, self._port, KEEPALIVE_SECONDS)
        client.loop_start()
        self._await(lambda: self._answer is not None)
        if self._answer is not None and self._answer.is_failure:
            raise ConnectionError(f"the broker refused the connection: {self._answer}")
        client.subscribe([(topic, 0) for topic in (self._topics.home_assistant, *self._topics.owned)])

    def _serve(self, client: paho.Client) -> None:
        health_due = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._queue or self._stale or self._lost or self._closing.is_set(),
                    health_due - time.monotonic(),
                )
                closing = self._closing.is_set()
            if self._lost:
                raise ConnectionError("the connection was lost")
            if parcel := self._take():
                self._send_event(client, parcel)
            if self._stale:
                self._send_retained(client)
            if closing and not self._queue:
                self._publish(client, self._topics.status, OFFLINE, retain=True)
                client.disconnect()
                return
            if time.monotonic() >= health_due:
                self._publish(client, self._topics.health, msgspec.json.encode(self._health()))
                health_due = time.monotonic() + HEALTH_SECONDS

    def _send_event(self, client: paho.Client, parcel: Parcel) -> None:
        spare = self._settings.max_delay - parcel.age
        try:
            if spare > 0:
                accepted = self._publish(client, self._topics.events, parcel.event.encode(), expiry=math.ceil(spare))
            else:
                accepted = self._publish(client, self._topics.late_events, parcel.event.encode())
        except OSError:
            with self._changed:
                self._queue.appendleft(parcel)
            raise
        if not accepted:
            self.failed += 1
        elif spare > 0:
            self.sent += 1
        else:
            self.late += 1
            fault_log.warning("%s: events older than max_delay go to %s", self.name, self._topics.late_events)

    def _send_retained(self, client: paho.Client) -> None:
        with self._changed:
            cameras, naming, found, self._found = self._cameras, self._naming, self._found, set()
            announce, self._announce, self._stale = self._announce, False, False
        wanted = self._topics.discovery(cameras, naming) | self._topics.states(cameras, naming)
        for topic, payload in wanted.items():
            if announce or self._retained.get(topic) != payload:
                self._publish(client, topic, payload, retain=True)
        for topic in sorted((found | self._retained.keys()) - wanted.keys()):
            self._publish(client, topic, b"", retain=True)
        self._retained = wanted

    def _publish(self, client: paho.Client, topic: str, payload: bytes, retain: bool = False, expiry: int = 0) -> bool:
        """Whether the broker accepts the message. Past `expiry` seconds it hands it to nobody."""
        properties = None
        if expiry and self._settings.protocol == "5":
            properties = Properties(PacketTypes.PUBLISH)
            properties.MessageExpiryInterval = expiry
        number = client.publish(topic, payload, qos=1, retain=retain, properties=properties).mid
        self._await(lambda: number in self._acknowledged)
        if (receipt := self._acknowledged.pop(number)).is_failure:
            self._refused.setdefault(topic, f"the broker refuses messages on {topic}: {receipt}")
        else:
            self._refused.pop(topic, None)
        if self._refused:  # its access list may allow the other topics, so the connection is kept
            self._fail(PermissionError(next(iter(self._refused.values()))))
        else:
            self._recover()
        return not receipt.is_failure

    def _await(self, answered: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: answered() or self._lost, ANSWER_SECONDS)
            if not answered():
                raise ConnectionError("the connection was lost" if self._lost else "the broker does not answer")

    def _on_connect(self, _client: object, _data: object, _flags: object, reason: ReasonCode, _more: object) -> None:
        with self._changed:
            self._answer = reason
            self._changed.notify_all()

    def _on_disconnect(self, *_details: object) -> None:
        with self._changed:
            self._lost = True
            self._changed.notify_all()

    def _on_publish(self, _client: object, _data: object, number: int, reason: ReasonCode, _more: object) -> None:
        with self._changed:
            self._acknowledged[number] = reason
            self._changed.notify_all()

    def _on_message(self, _client: object, _data: object, message: paho.MQTTMessage) -> None:
        with self._changed:
            if message.topic == self._topics.home_assistant:
                if message.payload == ONLINE and not message.retain:
                    self._announce = self._stale = True
            elif message.retain and message.payload:
                self._found.add(message.topic)
                self._stale = True
            self._changed.notify_all()


def _send_at_once(_client: object, _data: object, channel: object) -> None:
    """Without this a small message may wait 40 ms for the acknowledgement of the one before it."""
    assert isinstance(channel, socket.socket)
    channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _discard_unsent(client: paho.Client) -> None:
    """Cut the connection, so that the kernel does not deliver an old event once the network is back."""
    if isinstance(channel := client.socket(), socket.socket):
        with contextlib.suppress(OSError):
            channel.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            channel.shutdown(socket.SHUT_RDWR)
