"""One connection to a broker, with many messages under way at once."""

import contextlib
import select
import socket
import ssl
import struct
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from sparsecade.service.config import Mqtt
from sparsecade.service.events import Envelope
from sparsecade.service.outputs.mqtt.topics import OFFLINE, Message

ANSWER_SECONDS = 5.0
KEEPALIVE_SECONDS = 15
MAX_UNANSWERED = 20  # messages; a broker may ask for fewer


class Sent(NamedTuple):
    number: int
    topic: str
    envelope: Envelope | None
    time: float


class SocketEvent(threading.Event):
    """An event that `select` can wait for beside a socket."""

    def __init__(self) -> None:
        super().__init__()
        self._reader, self._writer = socket.socketpair()
        for end in (self._reader, self._writer):
            end.setblocking(False)
            weakref.finalize(self, end.close)

    def fileno(self) -> int:
        return self._reader.fileno()

    def set(self) -> None:
        if not self.is_set():
            super().set()
            self._writer.send(b"!")

    def clear(self) -> None:
        self._reader.recv(4096)
        super().clear()


class Connection:
    """It is never opened again, since paho would then repeat old events however late they are.

    It has no thread of its own, and works while `wait` is called: among busy cameras, each hand-over costs time.
    """

    def __init__(self, settings: Mqtt, device: str, will: str, tls: ssl.SSLContext | None, wake: SocketEvent) -> None:
        self.window = MAX_UNANSWERED
        self.unanswered: deque[Sent] = deque()
        self.received: deque[paho.MQTTMessage] = deque()
        self._settings, self._wake = settings, wake
        self._receipts: dict[int, ReasonCode] = {}
        self._greeting: ReasonCode | None = None
        self._lost = False
        self._answered = 0.0
        self.client = client = paho.Client(
            CallbackAPIVersion.VERSION2,
            client_id=f"sparsecade-{device}",
            protocol=paho.MQTTv5 if settings.protocol == "5" else paho.MQTTv311,
            reconnect_on_failure=False,
        )
        client.connect_timeout, client.max_inflight_messages = ANSWER_SECONDS, 0
        if settings.username is not None:
            client.username_pw_set(settings.username, settings.password)
        if tls:
            client.tls_set_context(tls)
        client.will_set(will, OFFLINE, qos=1, retain=True)
        client.on_socket_open = _send_at_once
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_message = self._on_publish, self._on_message

    def open(self) -> None:
        self.client.connect(*self._settings.address, KEEPALIVE_SECONDS)
        deadline = time.monotonic() + ANSWER_SECONDS
        while self._greeting is None and not self._lost:
            if (left := deadline - time.monotonic()) <= 0:
                raise ConnectionError("the broker does not answer")
            self.wait(left)
        if self._greeting is not None and self._greeting.is_failure:
            raise ConnectionError(f"the broker refused the connection: {self._greeting}")

    def wait(self, seconds: float) -> None:
        """Read and write once the broker is ready for it, or `wake` is set, or the time is up."""
        client = self.client
        if not isinstance(channel := client.socket(), socket.socket):
            self._lost = True
            return
        buffered = isinstance(channel, ssl.SSLSocket) and channel.pending()
        broker, wake = channel.fileno(), self._wake.fileno()
        writing = [broker] if client.want_write() else []
        readable, writable, _ = select.select([broker, wake], writing, [], 0 if buffered else seconds)
        if wake in readable:
            self._wake.clear()
        if buffered or broker in readable:
            client.loop_read()
        if writable:
            client.loop_write()
        client.loop_misc()

    def subscribe(self, topics: list[str]) -> None:
        """To what others publish. MQTT 3.1.1 also sends our own messages back."""
        if self._settings.protocol == "5":
            self.client.subscribe([(topic, SubscribeOptions(noLocal=True)) for topic in topics])
        else:
            self.client.subscribe([(topic, 0) for topic in topics])

    def publish(self, topic: str, message: Message, envelope: Envelope | None = None) -> None:
        properties = None
        if message.expiry and self._settings.protocol == "5":
            properties = Properties(PacketTypes.PUBLISH)
            properties.MessageExpiryInterval = message.expiry
        number = self.client.publish(topic, message.payload, qos=1, retain=message.retain, properties=properties).mid
        self.unanswered.append(Sent(number, topic, envelope, time.monotonic()))

    def receipts(self) -> Iterator[tuple[Sent, ReasonCode]]:
        """The broker's new answers, in the order of sending. Then ConnectionError, if it is gone or silent."""
        while self.unanswered and self.unanswered[0].number in self._receipts:
            sent, self._answered = self.unanswered.popleft(), time.monotonic()
            yield sent, self._receipts.pop(sent.number)
        if self._lost:
            raise ConnectionError("the connection was lost")
        if self.unanswered and time.monotonic() - max(self.unanswered[0].time, self._answered) > ANSWER_SECONDS:
            raise ConnectionError("the broker does not answer")

    def cut(self) -> None:
        """Break off, so that the kernel does not deliver an old event once the network is back."""
        if isinstance(channel := self.client.socket(), socket.socket):
            with contextlib.suppress(OSError):
                channel.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                channel.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        client = self.client
        if (channel := client.socket()) is not None:
            channel.close()
        # Without this cycle, the client frees its own sockets at once.
        client.on_connect = client.on_disconnect = client.on_publish = client.on_message = None

    def _on_connect(self, _client: object, _data: object, _flags: object, reason: ReasonCode, more: object) -> None:
        self._greeting, self.window = reason, min(MAX_UNANSWERED, getattr(more, "ReceiveMaximum", MAX_UNANSWERED))

    def _on_disconnect(self, *_details: object) -> None:
        self._lost = True

    def _on_publish(self, _client: object, _data: object, number: int, reason: ReasonCode, _more: object) -> None:
        self._receipts[number] = reason

    def _on_message(self, _client: object, _data: object, message: paho.MQTTMessage) -> None:
        self.received.append(message)


def _send_at_once(_client: object, _data: object, channel: object) -> None:
    """Without this a small message may wait 40 ms for the acknowledgement of the one before it."""
    assert isinstance(channel, socket.socket)
    channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
