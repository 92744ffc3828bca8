import os
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest

from service_peers import Receiver, free_port, until
from sparsecade.service.config import Snapshots, Webhook
from sparsecade.service.events import Event, Parcel
from sparsecade.service.outputs.printer import Printer
from sparsecade.service.outputs.snapshots import SnapshotOutput
from sparsecade.service.outputs.webhook import WebhookOutput


def parcel(image=None, age=0, camera="door"):
    event = Event(event="enter", device="pi", camera=camera, model="m", track=1, box=(9, 9, 40, 40), score=0.9)
    return Parcel(event, image, time.monotonic() - age)


@pytest.fixture
def started(closing):
    def started(output):
        output.start()
        return closing(output)

    return started


def test_the_webhook_posts_json_with_its_login_and_headers(closing, started):
    receiver, sent = closing(Receiver()), parcel()
    url = receiver.url.replace("//", "//me:p%40ss@") + "/hook/tür?a=1"
    output = started(WebhookOutput(Webhook(url=url, headers={"x-place": "porch"})))
    output.put(sent)
    until(lambda: output.sent)
    [(path, headers, event)] = receiver.requests
    assert (path, event["id"], event["box"]) == ("/hook/t%C3%BCr?a=1", sent.event.id, [9, 9, 40, 40])
    assert (headers["Authorization"], headers["X-Place"]) == ("Basic bWU6cEBzcw==", "porch")


@pytest.mark.parametrize(
    ("statuses", "requests", "sent"), [((503,), 2, 1), ((500, 500, 500), 2, 0), ((404,), 1, 0), ((307,), 1, 0)]
)
def test_the_webhook_retries_only_passing_faults_and_only_so_often(closing, started, caplog, statuses, requests, sent):
    receiver = closing(Receiver(*statuses))
    output = started(WebhookOutput(Webhook(url=f"{receiver.url}/hunter2", retries=1)))
    output.put(parcel())
    until(lambda: output.sent + output.failed)
    assert (len(receiver.requests), output.sent, output.error is None) == (requests, sent, bool(sent))
    assert f"status {statuses[0]}" in caplog.text and "hunter2" not in caplog.text


def test_the_webhook_never_sends_a_late_event(started):
    output = started(WebhookOutput(Webhook(url=f"http://127.0.0.1:{free_port()}")))
    output.put(parcel(age=11))
    until(lambda: output.late)
    assert output.error is None  # it did not even try


def test_a_hanging_webhook_stalls_nothing_and_its_drops_are_counted(closing, serve, stream, monkeypatch):
    monkeypatch.setattr(WebhookOutput, "capacity", 1)
    receiver = closing(Receiver())
    receiver.hangs = True
    zones = "".join(f"zones.z{n}.polygon = [[0, 0], [1, 0], [1, 1], [0, 1]]\n" for n in range(4))
    running = serve(f"""
        webhook = {{url = "{receiver.url}", timeout = 0.5, retries = 0}}
        [cameras.door]
        source = "{stream.url}"
        {zones}
    """)
    running.wait_for("zone_enter", 4)
    until(lambda: running.health()["problems"] == ["webhook: 127.0.0.1: timed out"])
    assert running.health()["dropped_events"] >= 3
    receiver.hangs = False
    stream.fault = "end"
    until(lambda: receiver.requests[-1][2]["event"] == "camera_lost")
    until(lambda: not running.health()["outputs"]["webhook"]["error"])


def test_snapshots_keep_to_their_quota_across_restarts_and_spare_other_files(tmp_path, started, scene):
    (tmp_path / "holiday.jpg").write_bytes(bytes(100_000))
    for _ in range(2):
        output = started(SnapshotOutput(Snapshots(folder=str(tmp_path), megabytes=0.05)))
        for _ in range(8):
            output.put(last := parcel(scene(0.5), camera='../"<a>'))
        until(lambda: output.sent == 8)  # noqa: B023
    ours = [path for path in tmp_path.iterdir() if path.name != "holiday.jpg"]
    assert 20_000 < sum(path.stat().st_size for path in ours) <= 50_000
    [newest] = tmp_path.glob(f"*{last.event.id}.jpg")
    assert cv2.imread(str(newest)).shape == (240, 384, 3) and newest.stat().st_mode & 0o077 == 0
    assert (tmp_path / "holiday.jpg").exists()


def test_snapshots_leave_the_last_of_the_disk_alone(tmp_path, started, scene, monkeypatch):
    output = started(SnapshotOutput(Snapshots(folder=str(tmp_path))))
    with monkeypatch.context() as nearly_full:
        nearly_full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
        output.put(parcel(scene()))
        until(lambda: output.error)
    assert "free" in output.error and not list(tmp_path.iterdir())
    output.put(parcel(scene()))
    until(lambda: output.sent and not output.error)


def test_a_full_disk_is_reported_once_and_leaves_no_half_file(tmp_path, started, scene, monkeypatch, caplog):
    def no_space(_descriptor):
        Path("/dev/full").write_bytes(b"x")

    output = started(SnapshotOutput(Snapshots(folder=str(tmp_path))))
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", no_space)
        for _ in range(5):
            output.put(parcel(scene()))
        until(lambda: output.failed == 5)
    assert caplog.messages == ["snapshots: No space left on device"] and not list(tmp_path.iterdir())
    output.put(parcel(scene()))
    until(lambda: output.sent and not output.error)


def test_a_stalled_reader_of_the_events_blocks_nobody(started):
    reader, writer = os.pipe()
    output = started(Printer(writer))
    for _ in range(3000):
        output.put(parcel())
    assert output.dropped > 0 and not output.catch_up(0)
    os.close(reader)
    until(lambda: output.reader_left)
    output.close()
    assert output.join(60)
    os.close(writer)
