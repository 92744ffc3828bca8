import contextlib
import signal
import socket
import threading

import pytest

from service_peers import PATIENCE, until
from sparsecade.pipeline import Pipeline
from sparsecade.service import systemd


class Manager:
    """The socket on which systemd would listen."""

    def __init__(self, address):
        self.address, self.messages = address, []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(address.replace("@", "\0"))
        self._socket.setblocking(False)
        self.close = self._socket.close

    def count(self, line):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.messages += self._socket.recv(4096).decode().split("\n")
        return self.messages.count(line)


@pytest.fixture
def manager(tmp_path_factory, closing):
    return closing(Manager(str(tmp_path_factory.mktemp("sd") / "notify")))


def test_the_life_of_a_unit(manager, spawn, stream):
    running = spawn(f'cameras.door.source = "{stream.url}"', NOTIFY_SOCKET=manager.address, WATCHDOG_USEC="400000")
    until(lambda: manager.count("STATUS=1 of 1 cameras up") and manager.count("WATCHDOG=1") >= 3)
    running.wait_for("enter")
    manager.count("")
    running.process.send_signal(signal.SIGHUP)
    until(lambda: manager.count("READY=1") == 2)
    running.process.terminate()
    until(lambda: manager.count("STOPPING=1"))
    running.close()
    steps = [line for line in manager.messages if line.startswith(("READY", "RELOADING", "STOPPING"))]
    assert steps == ["READY=1", "RELOADING=1", "READY=1", "STOPPING=1"]
    assert running.kinds() == ["enter", "leave"] and running.events()[-1]["reason"] == "shutdown"


def test_a_reload_is_answered_in_the_runtime_folder(serve, stream, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    text, answer = f'cameras.door.source = "{stream.url}"\n', tmp_path / "reload"
    running = serve(text)
    running.reload(text + "cameras.door.treshold = 1")
    assert until(answer.exists) and "Did you mean `threshold`" in answer.read_text()
    answer.unlink()
    running.reload(text)
    assert until(answer.exists) and answer.read_text() == ""


def test_one_hung_scan_starves_the_watchdog_and_a_lost_camera_does_not(manager, serve, stream, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", manager.address)
    monkeypatch.setenv("WATCHDOG_USEC", "100000")
    running = serve(f'cameras.a.source = "{stream.url}"\ncameras.b.source = "{stream.url}"')
    until(lambda: manager.count("WATCHDOG=1") >= 2)
    running.wait_for("enter", 2)
    hung, free, update = threading.Event(), threading.Event(), Pipeline.frame

    def hang_in_a(pipeline, frame):
        if threading.current_thread().name == "camera a":
            hung.set()
            free.wait(PATIENCE)
        return update(pipeline, frame)

    monkeypatch.setattr(Pipeline, "frame", hang_in_a)
    assert hung.wait(PATIENCE)
    fed, frames = manager.count("WATCHDOG=1"), running.health()["cameras"]["b"]["frames"]
    until(lambda: running.health()["cameras"]["b"]["frames"] > frames + 10)  # each a chance to feed it
    assert manager.count("WATCHDOG=1") <= fed + 1
    free.set()
    stream.fault = "end"
    running.wait_for("camera_lost", 2)
    fed = manager.count("WATCHDOG=1")
    until(lambda: manager.count("WATCHDOG=1") > fed)


def test_an_abstract_socket_and_a_status_that_stays_one_line(closing, monkeypatch, tmp_path):
    manager = closing(Manager(f"@{str(tmp_path)[-90:]}"))
    monkeypatch.setenv("NOTIFY_SOCKET", manager.address)
    systemd.notify(STATUS="one\nREADY=1")
    assert manager.count("STATUS=one READY=1") == 1
