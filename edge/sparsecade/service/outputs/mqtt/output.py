"""The MQTT output's thread: connect, send events and states, and listen for commands."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping

from sparsecade.service.board import StatusBoard
from sparsecade.service.config import DeviceTable, Mqtt
from sparsecade.service.events import Features, Presence
from sparsecade.service.logs import describe, fault_log
from sparsecade.service.outputs.base import POLL_SECONDS, EventOutput
from sparsecade.service.outputs.mqtt.connection import Connection, SocketEvent
from sparsecade.service.outputs.mqtt.discovery import Discovery
from sparsecade.service.outputs.mqtt.sensors import Sensors
from sparsecade.service.outputs.mqtt.topics import OFF, ON, ONLINE, Message, Topics
from sparsecade.service.outputs.tls import client_context
from sparsecade.service.state.outbox import Outbox

RETRY_SECONDS = 2.0
SURVEY_SECONDS = 10.0  # for which it listens to its own topics, to clear what an earlier config left retained
MAX_UNANSWERED_STATES = 4
LATE_EVENT_SECONDS = 0.001  # between late events, since a broker drops what a subscriber cannot take


class MqttOutput(EventOutput):
    """Events go first. States get little of the connection's window, so that no event waits long behind them."""

    name = "mqtt"

    def __init__(
        self,
        settings: Mqtt,
        device: DeviceTable,
        outbox: Outbox,
        board: StatusBoard,
        on_pause: Callable[[str, bool], None],
    ) -> None:
        super().__init__(outbox, settings.max_delay)
        self._settings, self._device, self._board, self._on_pause = settings, device.full_id, board, on_pause
        self._wake: SocketEvent = SocketEvent()
        self._topics = Topics(settings, self._device)
        self._discovery = Discovery(settings, device, self._topics)
        self._tls = client_context(settings.ca_file, settings.cert_file, settings.key_file) if settings.secure else None
        self._shown: tuple[Mapping[str, Presence], Features] = ({}, Features())
        self._pictures: dict[str, bytes] = {}
        # Of the present connection:
        self._refusals: dict[str, str] = {}  # by topic
        self._last_sent = 0  # an envelope's number
        self._held_until: float | None = None  # after the broker has refused an event

    def show(self, cameras: Mapping[str, Presence], features: Features) -> None:
        self._shown = cameras, features
        self._wake.set()

    def show_picture(self, camera: str, jpeg: bytes) -> None:
        self._pictures[camera] = jpeg
        self._wake.set()

    def work(self) -> None:
        while True:
            connection = Connection(self._settings, self._device, self._topics.status, self._tls, self._wake)
            with contextlib.closing(connection):
                try:
                    connection.open()
                    self._serve(connection)
                    return
                except Exception as error:  # no fault may end the thread
                    host, port = self._settings.address
                    self._fail(ConnectionError(f"{host}:{port}: {describe(error)}"))
                    connection.cut()
            if self._closing.wait(RETRY_SECONDS):
                return

    def _serve(self, connection: Connection) -> None:
        self._refusals, self._last_sent, self._held_until = {}, 0, None
        sensors, signed_off = Sensors(self._topics, self._discovery), False
        own, survey_end = [self._discovery.all_configs, self._topics.all_cameras], time.monotonic() + SURVEY_SECONDS
        connection.subscribe([self._discovery.birth, self._topics.all_commands, *own])
        while not self._abandoned:
            closing = self._closing.is_set()
            self._take_receipts(connection)
            if not signed_off:
                self._update(connection, sensors)
                if signed_off := closing and (not self.waiting() or self._held_until is not None):
                    sensors.sign_off()
            elif not sensors.mirror.unsent and not connection.unanswered:
                connection.client.disconnect()
                return
            self._send_events(connection)
            self._send_states(connection, sensors.mirror.unsent)
            if time.monotonic() > survey_end:
                connection.client.unsubscribe(own)
                survey_end = math.inf
            connection.wait(POLL_SECONDS)
        connection.cut()

    def _update(self, connection: Connection, sensors: Sensors) -> None:
        sensors.show(*self._shown)
        while connection.received:
            message = connection.received.popleft()
            if message.topic == self._discovery.birth:
                if message.payload == ONLINE and not message.retain:
                    sensors.announce()
            elif message.retain:
                sensors.mirror.clear_unless_wanted(message.topic)
            elif message.topic.endswith("/paused/set"):
                self._obey(message.topic, bytes(message.payload).strip().upper())
        while self._pictures:
            camera, jpeg = self._pictures.popitem()
            sensors.mirror.send(self._topics.camera(camera, "snapshot"), Message(jpeg, retain=False))
        sensors.refresh(self._board.health)

    def _obey(self, topic: str, command: bytes) -> None:
        for camera in self._shown[0]:
            if command in (ON, OFF) and topic == self._topics.camera(camera, "paused/set"):
                self._on_pause(camera, command == ON)

    def _send_states(self, connection: Connection, unsent: dict[str, Message]) -> None:
        share = MAX_UNANSWERED_STATES - sum(sent.envelope is None for sent in connection.unanswered)
        for _ in range(min(share, connection.window - len(connection.unanswered), len(unsent))):
            topic = next(iter(unsent))
            connection.publish(topic, unsent.pop(topic))

    def _send_events(self, connection: Connection) -> None:
        room = max(0, max(1, connection.window - 1) - len(connection.unanswered))  # one place is left for states
        if self._held_until is not None:  # one at a time, until the broker takes them again
            if time.monotonic() < self._held_until or any(sent.envelope for sent in connection.unanswered):
                return
            room, self._last_sent = min(room, 1), 0
        pause = 0.0
        for envelope in self._outbox.read(self.name, room, self._last_sent) if room else ():
            if (spare := self._max_delay - envelope.age) > 0:
                topic, message = self._topics.events, Message(envelope.event.encode(), False, math.ceil(spare))
            else:
                topic, message = self._topics.late_events, Message(envelope.event.encode(late=True), False)
                pause += LATE_EVENT_SECONDS
            connection.publish(topic, message, envelope)
            self._last_sent = envelope.number
        if pause:
            time.sleep(pause)

    def _take_receipts(self, connection: Connection) -> None:
        for sent, receipt in connection.receipts():
            if receipt.is_failure:
                self._refusals.setdefault(sent.topic, f"the broker refuses messages on {sent.topic}: {receipt}")
            else:
                self._refusals.pop(sent.topic, None)
            if sent.envelope and receipt.is_failure:
                self._held_until = time.monotonic() + RETRY_SECONDS
            elif sent.envelope and (self._held_until is None or sent.time >= self._held_until):
                if self._held_until is not None:
                    self._refusals.pop(self._topics.events, None)
                self._held_until = None
                if late := sent.topic == self._topics.late_events:
                    fault_log.info("%s: events older than max_delay go to %s", self.name, sent.topic)
                self._confirm(sent.envelope, late)
            if self._refusals:  # its access list may allow the other topics, so the connection is kept
                self._fail(PermissionError(next(iter(self._refusals.values()))))
            else:
                self._recover()
