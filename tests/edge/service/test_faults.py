"""Faults of cameras, caches and clocks. Those of the outputs are tested with each output."""

import json
import os
import resource
import shutil
import signal
import subprocess
import threading
import time
from datetime import datetime
from pathlib import Path

import cv2
import pytest
from numba.core.caching import UserProvidedCacheLocator

import fake_rpicam
import sparsecade
from service_peers import PATIENCE, Receiver, Stream, free_port, program, until
from sparsecade.service.state.outbox import Outbox

PI = '[cameras.door]\nsource = "pi"\nwidth = 384\nheight = 240\n'
OUTAGE = ["enter", "leave", "camera_lost", "camera_back", "enter"]


@pytest.fixture
def rpicam(tmp_path, scene, monkeypatch):
    """Puts a stand-in for rpicam-vid on the PATH, and gives a function for its process id."""
    cv2.imwrite(str(tmp_path / "scene.png"), scene(0.5))
    record = fake_rpicam.install(tmp_path, monkeypatch, tmp_path / "scene.png")
    return lambda: json.loads(record.read_text())["pid"]


def test_a_camera_that_is_absent_at_the_start(serve, scene, closing, caplog, capfd):
    port = free_port()
    running = serve(f'cameras.door.source = "http://me:hunter2@127.0.0.1:{port}/"')
    running.wait_for("camera_lost")
    until(lambda: running.health()["problems"])
    said = f"{running.health()} {running.events()}"
    closing(Stream(scene(0.5), port))
    running.wait_for("enter")
    assert running.kinds() == ["camera_lost", "camera_back", "enter"] and not running.health()["problems"]
    assert caplog.text.count("lost") == 1 and "hunter2" not in said + caplog.text + capfd.readouterr().err


def test_an_outage_that_outlasts_a_restart_is_announced_once(serve):
    for _ in range(2):
        running = serve('cameras.door.source = "/dev/video987"')
        until(lambda running=running: running.health()["problems"] and running.events())
        running.close()
    assert running.kinds() == ["camera_lost"]


@pytest.mark.parametrize("fault", ["stall", "end", "garbage"])
def test_a_stream_that_fails_and_returns(serve, stream, fault, caplog, capfd):
    running = serve(f'[cameras.door]\nsource = "{stream.url}"\ntimeout = 2')
    running.wait_for("enter")
    stream.fault = fault
    assert running.wait_for("camera_lost")["reason"] in caplog.text
    stream.fault = None
    running.wait_for("enter", 2)
    assert running.kinds()[:4] == OUTAGE[:4] and running.events("leave")[0]["reason"] == "camera_lost"
    assert len({event["track"] for event in running.events("enter")}) == 2
    assert len(caplog.messages) <= 6 and capfd.readouterr().err == ""


def test_a_refused_login_is_tried_again_only_after_minutes_or_a_reload(serve, stream, closing, monkeypatch):
    monkeypatch.setattr("sparsecade.service.camera.MAX_RETRY", 0)
    locked, absent = closing(Stream(stream.image)), closing(Stream(stream.image))
    locked.status, absent.status = 401, 404
    text = f'cameras.a.source = "{locked.url}"\ncameras.b.source = "{absent.url}"'
    running = serve(text)
    until(lambda: "2 minutes" in str(running.health()["problems"]))
    logins, others = locked.visits, absent.visits
    until(lambda: absent.visits > others + 5)
    assert locked.visits == logins
    locked.status = 200
    running.reload(text)
    assert running.wait_for("enter")["camera"] == "a"


def test_a_stream_that_changes_its_size(serve, stream, scene):
    running = serve(f'cameras.door.source = "{stream.url}"')
    running.wait_for("enter")
    stream.show(scene(size=(512, 320)))
    running.wait_for("leave")
    stream.show(scene(0.8, size=(512, 320)))
    x, _, width, _ = running.wait_for("enter", 2)["box"]
    assert (x + width / 2) / running.health()["cameras"]["door"]["size"][0] == pytest.approx(0.8, abs=0.05)


def test_a_real_h264_stream_whose_server_is_killed(serve, scene, tmp_path):
    cv2.imwrite(str(picture := tmp_path / "scene.png"), scene(0.5))
    url = f"http://127.0.0.1:{free_port()}/"
    options = "-c:v libx264 -preset ultrafast -tune zerolatency -pix_fmt yuv420p -g 10 -f mpegts -listen 1"
    command = [program("ffmpeg"), "-nostdin", "-v", "quiet", "-re", "-loop", "1", "-i", picture, *options.split(), url]
    running = serve(f'cameras.door.source = "{url}"')
    for count in (1, 2):
        with subprocess.Popen(command) as server:
            try:
                running.wait_for("enter", count)
            finally:
                server.kill()
        assert running.wait_for("leave", count)["reason"] == "camera_lost"


def test_a_camera_process_that_dies(serve, rpicam):
    running = serve(PI)
    running.wait_for("enter")
    os.kill(rpicam(), signal.SIGKILL)
    assert "rpicam-vid" in running.wait_for("camera_lost")["reason"]
    running.wait_for("enter", 2)
    assert running.kinds() == OUTAGE


def test_sigterm_in_the_middle_of_a_frame(spawn, rpicam):
    running = spawn(PI + "timeout = 600")
    running.wait_for("enter")
    child = Path("/proc", str(rpicam()))
    os.kill(rpicam(), signal.SIGSTOP)
    (child / "fd/1").write_bytes(bytes(1000))  # the start of a frame whose rest never comes
    running.close()
    assert running.events("leave")[0]["reason"] == "shutdown" and not child.exists()


def test_a_stop_in_the_middle_of_a_scan_that_never_ends(serve, stream, monkeypatch):
    running, scanning, free = serve(f'cameras.door.source = "{stream.url}"'), threading.Event(), threading.Event()
    running.wait_for("enter")
    monkeypatch.setattr("sparsecade.service.service.STOP_SECONDS", 0.1)
    monkeypatch.setattr("sparsecade.pipeline.Pipeline.frame", lambda *_: (scanning.set(), free.wait(PATIENCE)))
    assert scanning.wait(PATIENCE)
    running.close()
    free.set()
    assert running.kinds() == ["enter", "leave"]


def test_one_camera_fails_while_another_works(serve, stream, scene):
    stream.show(scene())
    running = serve(f'cameras.good.source = "{stream.url}"\ncameras.bad.source = "/dev/video987"')
    assert running.wait_for("camera_lost")["camera"] == "bad"
    stream.show(scene(0.5))
    assert running.wait_for("enter")["camera"] == "good"
    assert [camera["state"] for camera in running.health()["cameras"].values()] == ["up", "lost"]


def test_a_jump_of_the_clock_changes_only_the_times(serve, stream, closing, monkeypatch):
    receiver, wall_clock, started = closing(Receiver()), time.time, time.monotonic()
    running = serve(f'cameras.door.source = "{stream.url}"\nwebhook.url = "{receiver.url}"')
    enter = running.wait_for("enter")
    for jump in (-1e8, 1e8):
        monkeypatch.setattr(time, "time", lambda jump=jump: wall_clock() + jump)
        goal = running.health()["cameras"]["door"]["frames"] + 5
        until(lambda goal=goal: running.health()["cameras"]["door"]["frames"] > goal)
    running.close()
    [_, leave] = running.events()
    assert (datetime.fromisoformat(leave["time"]) - datetime.fromisoformat(enter["time"])).days > 1000
    assert 0 <= leave["duration"] < time.monotonic() - started and len(receiver.requests) == 2


@pytest.fixture
def cache(tmp_path, serve, stream):
    """A copy of the compiled kernels, so that a test compiles only the one that it harms."""
    serve(f'cameras.door.source = "{stream.url}"').close()
    if os.environ.get("NUMBA_CACHE_DIR"):
        shutil.copytree(os.environ["NUMBA_CACHE_DIR"], tmp_path / "cache")
    else:
        for module in Path(sparsecade.__file__).parent.rglob("__init__.py"):
            folder = tmp_path / "cache" / UserProvidedCacheLocator.get_suitable_cache_subpath(str(module))
            folder.mkdir(parents=True)
            for file in module.parent.glob("__pycache__/*.nb[ic]"):
                shutil.copy(file, folder)
    return tmp_path / "cache"


def compiles_and_works(spawn, stream, cache):
    running = spawn(f'cameras.door.source = "{stream.url}"', NUMBA_CACHE_DIR=str(cache))
    until(lambda: len(running.events("enter")) > len(running.events("leave")))  # an earlier run's events are there too
    running.close()
    return running.log()


def test_a_cache_file_cut_short_by_a_power_loss_is_replaced(cache, spawn, stream):
    for file in cache.rglob("grid.cell_ranges-*.nb[ic]"):
        os.truncate(file, file.stat().st_size // 2)
    log = compiles_and_works(spawn, stream, cache)
    assert "Compiling" in log and "cannot be written" not in log  # so a child has done it
    assert "Compiling" not in compiles_and_works(spawn, stream, cache)


def test_a_cache_that_cannot_be_written(cache, spawn, stream):
    for file in list(cache.rglob("grid.cell_ranges-*.nb[ic]")):
        file.unlink()
        file.mkdir()  # permissions do not stop root, but a folder in the file's place does
    assert "cannot be written" in compiles_and_works(spawn, stream, cache)


def test_a_reload_during_the_start_is_served_and_a_native_crash_is_logged(spawn, stream, tmp_path):
    text, fifo = f'cameras.door.source = "{stream.url}"\n', tmp_path / "secrets/slow"
    fifo.parent.mkdir()
    os.mkfifo(fifo)
    running = spawn(text + 'device.name = "{secret:slow}"')
    with fifo.open("w") as secret:  # opens once the service has read its config
        running.config.write_text(text.replace("door", "gate"))
        running.process.send_signal(signal.SIGHUP)
        secret.write("name")
    until(lambda: [event for event in running.events("enter") if event["camera"] == "gate"])
    resource.prlimit(running.process.pid, resource.RLIMIT_CORE, (0, 0))
    running.process.send_signal(signal.SIGABRT)
    running.process.wait(PATIENCE)
    running.kill()
    assert "Aborted" in running.log() and "service.py" in running.log()


def test_a_preview_whose_host_is_no_name_is_a_problem(serve, stream):
    running = serve(f'cameras.door.source = "{stream.url}"\npreview = {{host = "a..b", token = "0123456789abcdef"}}')
    until(lambda: "cannot listen on a..b" in str(running.health()["problems"]))
    running.wait_for("enter")


def test_an_output_s_thread_outlives_an_error_that_nobody_foresaw(serve, stream, closing, monkeypatch, caplog):
    receiver, read, faults = closing(Receiver()), Outbox.read, [MemoryError()]

    def failing_once(outbox, output, *more):
        if output == "webhook" and faults:
            raise faults.pop()
        return read(outbox, output, *more)

    monkeypatch.setattr(Outbox, "read", failing_once)
    monkeypatch.setattr("sparsecade.service.outputs.base.MAX_RETRY", 0.01)
    running = serve(f'cameras.door.source = "{stream.url}"\nwebhook.url = "{receiver.url}"')
    until(lambda: receiver.accepted and not running.health()["problems"])
    assert "webhook: MemoryError" in caplog.text
