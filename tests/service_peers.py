"""What the service talks to in its tests and its benchmark: a broker, a subscriber, a stream and a webhook.

Each listens on a loopback port of its own.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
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


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Broker:
    """Debian's mosquitto, which keeps nothing across a restart."""

    def __init__(self, folder):
        self.port, self.process, self._file = free_port(), None, folder / "mosquitto.conf"

    def start(self, *lines):
        stay_root = ["user root"] if os.getuid() == 0 else []  # or it could not read the test's files
        lines = lines or ["allow_anonymous true"]
        self._file.write_text(
            "\n".join([*stay_root, "set_tcp_nodelay true", f"listener {self.port} 127.0.0.1", *lines, ""])
        )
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
    """Records every message on a broker."""

    def __init__(self, port, prepare=lambda client: None):
        self.messages = []
        subscribed = threading.Event()
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        prepare(client)
        client.on_connect = lambda *_: client.subscribe("#")
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = self._record
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert subscribed.wait(PATIENCE)

    def _record(self, _client, _data, message):
        self.messages.append(Message(message.topic, message.payload.decode(), message.retain, time.monotonic()))

    def texts(self, ending):
        return [message.text for message in self.messages if message.topic.endswith(ending)]

    def last(self, ending):
        return (self.texts(ending) or [None])[-1]

    def events(self, topic="events"):
        return [json.loads(text) for text in self.texts(f"/{topic}")]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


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
        self.fault, self.period = None, 1 / fps
        self.show(image)
        super().__init__(port)

    def show(self, image):
        self._jpeg = cv2.imencode(".jpg", image)[1].tobytes()

    def next_picture(self):
        return self._jpeg

    def answer(self, request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        noise = np.random.default_rng(0)
        while self.fault != "end" and not self.closed.wait(self.period):
            if self.fault != "stall":
                body = noise.bytes(5000) if self.fault == "garbage" else self.next_picture()
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(body)
                request.wfile.write(head + body + b"\r\n")


class Receiver(_Server):
    """A webhook that answers with each of `statuses` in turn and then with 200, or not at all while it `hangs`."""

    def __init__(self, *statuses):
        self.statuses, self.hangs, self.requests = list(statuses), False, []
        super().__init__()

    def answer(self, request):
        event = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        self.requests.append((request.path, request.headers, event))
        while self.hangs and not self.closed.wait(0.02):
            pass
        request.send_response(self.statuses.pop(0) if self.statuses else 200)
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
