"""What the service talks to in its tests and its benchmark: a broker, a subscriber, a stream and a webhook.

Each listens on a loopback port of its own.
"""

import contextlib
import itertools
import json
import os
import re
import select
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from paho.mqtt import client as paho

PATIENCE = 120


def program(name):
    """The program's path. Without it a test is skipped, but fails under CI."""
    if path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
        return path
    import pytest

    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def until(condition, patience=PATIENCE):
    """The condition's first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {patience} s in vain"
        time.sleep(0.01)
    return value


def process_status(process, key):
    """A number from the kernel's status of a process, such as "VmRSS" in KiB."""
    return int(re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Broker:
    """Debian's mosquitto with its stock settings, which keeps nothing across a restart."""

    def __init__(self, folder):
        self.port, self.process, self._file = free_port(), None, folder / "mosquitto.conf"

    def start(self, *lines):
        stay_root = ["user root"] if os.getuid() == 0 else []  # or it could not read the test's files
        lines = lines or ["allow_anonymous true"]
        self._file.write_text("\n".join([*stay_root, f"listener {self.port} 127.0.0.1", *lines, ""]))
        self.process = subprocess.Popen([program("mosquitto"), "-c", self._file], stderr=subprocess.DEVNULL)
        until(lambda: is_listening(self.port))
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Message(NamedTuple):
    topic: str
    text: str
    retained: bool
    arrived: float


class Subscriber:
    """Records the messages on a broker."""

    def __init__(self, port, topics="#"):
        self.messages = []
        subscribed = threading.Event()
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        client.on_connect = lambda *_: client.subscribe(topics)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = self._record
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert subscribed.wait(PATIENCE)

    def _record(self, _client, _data, message):
        text = message.payload.decode("latin-1" if message.topic.endswith("/snapshot") else "utf-8")
        self.messages.append(Message(message.topic, text, message.retain, time.monotonic()))

    def texts(self, ending):
        return [message.text for message in self.messages if message.topic.endswith(ending)]

    def last(self, ending):
        return (self.texts(ending) or [None])[-1]

    def events(self, topic="events"):
        return [json.loads(text) for text in self.texts(f"/{topic}")]

    def all_events(self):
        """Fresh and late ones, in the order of arrival."""
        return [json.loads(each.text) for each in self.messages if each.topic.endswith(("/events", "/late_events"))]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


def retained(port):
    """What a broker hands to a new subscriber, by topic."""
    with contextlib.closing(Subscriber(port)) as late:
        late.client.publish("end", "end")
        until(lambda: late.last("end"))
        return {message.topic: message.text for message in late.messages if message.retained}


class Relay(socketserver.ThreadingTCPServer):
    """The network on the way to a port. It ends connections while it is `down`, and loses all data while `deaf`."""

    daemon_threads, block_on_close = True, False

    def __init__(self, target):
        self.down = self.deaf = False
        self._target = target
        super().__init__(("127.0.0.1", 0), None)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, near, _address):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as far:
            cut = False
            while not self.down:
                cut = cut or self.deaf  # a connection that has lost data stays dead
                for end in select.select([near, far], [], [], 0.05)[0]:
                    if not (data := end.recv(65536)):
                        return
                    if not cut:
                        (far if end is near else near).sendall(data)

    def close(self):
        self.down = True
        self.shutdown()
        self.server_close()


class _Server(ThreadingHTTPServer):
    """Calls `self.answer(request)` for any request."""

    daemon_threads, block_on_close = True, False

    def __init__(self, port=0):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(request):
                with contextlib.suppress(OSError):
                    self.answer(request)

            do_POST = do_GET

            def log_message(*_):
                pass

        super().__init__(("127.0.0.1", port), Handler)
        self.closed = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        if not self.closed.is_set():
            self.closed.set()
            self.shutdown()
            self.server_close()


class Stream(_Server):
    """An MJPEG camera that shows the picture given to `show`, or has the `fault` "stall", "end" or "garbage"."""

    def __init__(self, image, port=0, fps=20):
        self.fault, self.period, self.status, self.visits = None, 1 / fps, 200, 0
        self.show(image)
        super().__init__(port)

    def show(self, image):
        self.image, self._jpeg = image, cv2.imencode(".jpg", image)[1].tobytes()

    def next_picture(self):
        return self._jpeg

    def answer(self, request):
        self.visits += 1
        if self.status != 200:
            request.send_error(self.status)
            return
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        noise = np.random.default_rng(0)
        while self.fault != "end" and not self.closed.wait(self.period):
            if self.fault != "stall":
                body = noise.bytes(5000) if self.fault == "garbage" else self.next_picture()
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(body)
                request.wfile.write(head + body + b"\r\n")


class Replay(Stream):
    """A camera that plays pictures round and round."""

    def __init__(self, images, fps):
        self.pictures = [cv2.imencode(".jpg", image)[1].tobytes() for image in images]
        self._turn = itertools.cycle(self.pictures)
        super().__init__(np.zeros((8, 8, 3), np.uint8), fps=fps)

    def next_picture(self):
        return next(self._turn)


class Receiver(_Server):
    """A webhook that answers with each of `statuses` in turn and then with `status`, or not at all while it `hangs`.

    `accepted` has the events that it answered with 200.
    """

    def __init__(self, *statuses, port=0):
        self.statuses, self.status, self.hangs = list(statuses), 200, False
        self.requests, self.accepted = [], []
        super().__init__(port)

    def answer(self, request):
        if not (body := request.rfile.read(int(request.headers["Content-Length"]))):
            return  # its sender was killed
        event = json.loads(body)
        self.requests.append((request.path, request.headers, event))
        if self.hangs:
            while self.hangs and not self.closed.wait(0.02):
                pass
            return
        if (status := self.statuses.pop(0) if self.statuses else self.status) == 200:
            self.accepted.append(event)
        request.send_response(status)
        request.send_header("Location", f"{self.url}/elsewhere")
        request.end_headers()


class Page(_Server):
    """Another web site."""

    def __init__(self, html):
        self.html = html
        super().__init__()

    def answer(self, request):
        request.send_response(200)
        request.send_header("Content-Type", "text/html")
        request.end_headers()
        request.wfile.write(self.html.encode())
