import contextlib
import json
import logging
import os
import subprocess
import sys
import threading
import time
from unittest import mock

import cv2
import numpy as np
import pytest

from service_faults import unpaired
from service_peers import PATIENCE, Broker, Stream, until
from sparsecade.service.config_file import assemble
from sparsecade.service.events import Event
from sparsecade.service.logs import Throttle, fault_log
from sparsecade.service.state.outbox import Outbox


@pytest.fixture
def closing():
    """Closes what it is given when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture(autouse=True)
def fresh_surroundings(monkeypatch, caplog, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setattr("sparsecade.service.secrets._hidden", [])
    monkeypatch.setattr(fault_log, "filters", [Throttle()])
    for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "CREDENTIALS_DIRECTORY", "STATE_DIRECTORY", "RUNTIME_DIRECTORY"):
        monkeypatch.delenv(name, raising=False)
    caplog.set_level(logging.INFO, "sparsecade.service")


@pytest.fixture(scope="session")
def scene(portrait):
    """Makes a grey wall, with a face about 60 px wide centred at the fraction `x` of its width."""
    head = cv2.resize(cv2.imread(str(portrait))[60:400, 115:415], (96, 108), interpolation=cv2.INTER_AREA)

    def make(x=None, size=(384, 240)):
        image = np.full((size[1], size[0], 3), 110, np.uint8)
        if x is not None:
            left = int(x * size[0]) - 48
            image[60:168, left : left + 96] = head
        return image

    return make


@pytest.fixture
def stream(scene, closing):
    """A camera with a face in the left of its picture."""
    return closing(Stream(scene(0.25)))


@pytest.fixture
def broker(tmp_path):
    """Not yet started."""
    broker = Broker(tmp_path)
    yield broker
    broker.stop()


class _Running:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.config, self.output = folder / "config.toml", folder / "events.jsonl"

    def events(self, *kinds):
        lines = self.output.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if not kinds or event["event"] in kinds]

    def kinds(self):
        return [event["event"] for event in self.events()]

    def wait_for(self, kind, count=1):
        """The count-th event of this kind."""
        return until(lambda: self.events(kind)[count - 1 :])[0]

    def assert_paired(self):
        assert not unpaired(self.events())


class InThread(_Running):
    """The service, in a thread of the test's process."""

    def __init__(self, folder, text):
        from sparsecade.service.service import Service

        super().__init__(folder)
        self.config.write_text(text)
        self._file = self.output.open("ab")
        self.service = Service(lambda: assemble(self.config, None, {}), self._file.fileno(), self.config)
        self.health = self.service.health
        self._thread = threading.Thread(target=self.service.run, daemon=True)
        self._thread.start()
        until(lambda: self.health()["outputs"])

    def reload(self, text):
        self.config.write_text(text)
        self.service.reload()

    def close(self):
        self.service.stop()
        self._thread.join(PATIENCE)
        self._file.close()
        assert not self._thread.is_alive()
        self.assert_paired()


class InProcess(_Running):
    """`sparsecade run --config`, as systemd starts it."""

    def __init__(self, folder, text, **environment):
        super().__init__(folder)
        self.config.write_text(text)
        self._log, self.killed = folder / "log.txt", False
        command = [sys.executable, "-m", "sparsecade", "run", "--config", self.config]
        with self.output.open("ab") as out, self._log.open("wb") as err:
            self.process = subprocess.Popen(command, stdout=out, stderr=err, env=os.environ | environment)

    def kill(self):
        self.killed = True
        self.process.kill()
        self.process.wait()

    def log(self):
        return self._log.read_text()

    def close(self):
        if self.killed:
            return
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()
        finally:
            self.process.kill()
        assert "Traceback" not in self.log()
        self.assert_paired()


@pytest.fixture
def event():
    """Makes an event."""
    usual = {"event": "enter", "device": "pi", "camera": "door", "model": "m", "box": (9, 9, 40, 40), "score": 0.9}
    return lambda **fields: Event(**usual | fields)


@pytest.fixture
def outbox():
    """One that stores nothing."""
    return Outbox()


@pytest.fixture
def started(outbox):
    """Starts an output, and gives it `send(*events, age=0, frame=None)`."""
    outputs = []

    def started(output):
        def send(*events, age=0, frame=None):
            with mock.patch("sparsecade.service.state.outbox.time", wraps=time) as clock:
                clock.monotonic = lambda: time.monotonic() - age
                output.put(outbox.put(events), frame)

        if output.uses_outbox:
            outbox.serve([output.name])
        output.send = send
        output.start()
        outputs.append(output)
        return output

    yield started
    for output in outputs:
        output.close()
        assert output.join(PATIENCE)


@pytest.fixture
def serve(tmp_path, closing):
    """Starts the service on a config's text. At the test's end it must stop, with a `leave` for every `enter`."""
    return lambda text, folder=".": closing(InThread(tmp_path / folder, text))


@pytest.fixture
def spawn(tmp_path, closing):
    """Like `serve`, in a process of its own."""
    return lambda text, **environment: closing(InProcess(tmp_path, text, **environment))
