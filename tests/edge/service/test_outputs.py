import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest

from service_peers import Receiver, free_port, until
from sparsecade.service.config import Snapshots, Webhook
from sparsecade.service.outputs import base
from sparsecade.service.outputs.snapshots import SnapshotOutput
from sparsecade.service.outputs.stdout import StandardOutput
from sparsecade.service.outputs.webhook import WebhookOutput
from sparsecade.video.sources import Frame


@pytest.fixture
def webhook(started, outbox, monkeypatch):
    monkeypatch.setattr(base, "MAX_RETRY", 0.01)
    return lambda **settings: started(WebhookOutput(Webhook(**settings), outbox))


@pytest.fixture
def snapshots(started, tmp_path):
    return lambda **more: started(SnapshotOutput(Snapshots(folder=str(tmp_path), **more), lambda *_: None))


@pytest.fixture
def frame(scene):
    return Frame(scene(0.5), 0, 0)


def test_the_webhook_posts_json_with_its_login_and_headers(closing, webhook, event):
    receiver, sent = closing(Receiver()), event()
    output = webhook(url=receiver.url.replace("//", "//me:p%40ss@") + "/hook/tür?a=1", headers={"x-place": "porch"})
    output.send(sent)
    until(lambda: output.sent)
    [(path, headers, got)] = receiver.requests
    assert (path, got["id"], got["box"]) == ("/hook/t%C3%BCr?a=1", sent.id, [9, 9, 40, 40]) and "late" not in got
    assert (headers["Authorization"], headers["X-Place"]) == ("Basic bWU6cEBzcw==", "porch")


@pytest.mark.parametrize(("status", "requests", "failed"), [(503, 7, 0), (404, 7, 0), (307, 7, 0), (422, 4, 2)])
def test_the_webhook_gives_up_only_an_event_that_is_objected_to(
    closing, webhook, event, caplog, status, requests, failed
):
    receiver = closing(Receiver(*[status] * 5))
    output = webhook(url=f"{receiver.url}/hunter2", retries=1)
    output.send(event(), event())
    until(lambda: not output.waiting())
    assert ([path for path, _, _ in receiver.requests], output.failed) == (["/hunter2"] * requests, failed)
    assert f"status {status}" in caplog.text and "hunter2" not in caplog.text


def test_the_webhook_sends_what_waited_in_order_and_marked_as_late(closing, webhook, event):
    port, events = free_port(), [event() for _ in range(60)]
    output = webhook(url=f"http://127.0.0.1:{port}", max_delay=1000)
    output.send(*events[:36], age=1001)
    output.send(*events[36:])
    until(lambda: output.problems() == ["127.0.0.1: Connection refused", "is behind by 60 events"])
    receiver = closing(Receiver(port=port))
    until(lambda: not output.waiting())
    assert [(got["id"], got.get("late")) for got in receiver.accepted] == [
        (each.id, True if index < 36 else None) for index, each in enumerate(events)
    ]
    assert (output.late, output.sent, output.problems()) == (36, 24, [])


def test_a_hanging_webhook_stalls_nothing(closing, serve, stream):
    receiver = closing(Receiver())
    receiver.hangs = True
    running = serve(f'webhook = {{url = "{receiver.url}", timeout = 0.5}}\ncameras.door.source = "{stream.url}"')
    until(lambda: "webhook: 127.0.0.1: timed out" in running.health()["problems"])
    stream.fault = "end"
    running.wait_for("camera_lost")
    receiver.hangs = False
    until(lambda: {event["event"] for event in receiver.accepted} == {"enter", "leave", "camera_lost"})


def test_twenty_objects_that_enter_together_get_twenty_snapshots(tmp_path, snapshots, event, frame):
    output = snapshots()
    output.send(*(event(track=number) for number in range(20)), frame=frame)
    until(lambda: not output.waiting())
    assert len(list(tmp_path.iterdir())) == output.sent == 20


def test_snapshots_keep_to_their_quota_across_restarts_and_spare_other_files(tmp_path, snapshots, event, frame):
    (tmp_path / "holiday.jpg").write_bytes(bytes(100_000))
    for _ in range(2):
        output, events = snapshots(megabytes=0.05), [event(camera='../"<a>') for _ in range(8)]
        output.send(*events, frame=frame)
        until(lambda: output.sent == 8)  # noqa: B023
    ours = [path for path in tmp_path.iterdir() if path.name != "holiday.jpg"]
    assert 20_000 < sum(path.stat().st_size for path in ours) <= 50_000
    [newest] = tmp_path.glob(f"*{events[-1].id}.jpg")
    assert cv2.imread(str(newest)).shape == (240, 384, 3) and newest.stat().st_mode & 0o077 == 0
    assert (tmp_path / "holiday.jpg").exists()


def test_snapshots_leave_the_last_of_the_disk_alone(tmp_path, snapshots, event, frame, monkeypatch):
    output = snapshots()
    with monkeypatch.context() as nearly_full:
        nearly_full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
        output.send(event(), frame=frame)
        until(lambda: output.error)
    assert "free" in output.error and not list(tmp_path.iterdir())
    output.send(event(), frame=frame)
    until(lambda: output.sent and not output.error)


def test_a_full_disk_is_reported_once_and_leaves_no_half_file(tmp_path, snapshots, event, frame, monkeypatch, caplog):
    (killed := tmp_path / f".{'0' * 16}.part").touch()
    os.utime(killed, (0, 0))
    output = snapshots()
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", lambda _: Path("/dev/full").write_bytes(b"x"))
        output.send(*(event() for _ in range(5)), frame=frame)
        until(lambda: output.failed == 5)
    assert caplog.messages == [f"snapshots: {tmp_path}: No space left on device"] and not list(tmp_path.iterdir())
    output.send(event(), frame=frame)
    until(lambda: output.sent and not output.error)


def test_a_stalled_reader_of_the_events_blocks_nobody_and_misses_nothing(started, outbox, event):
    reader, writer = os.pipe()
    output, events = started(StandardOutput(outbox, writer)), [event() for _ in range(1500)]
    output.send(*events)
    assert output.waiting() > 1000
    with os.fdopen(reader) as lines:
        assert all(each.id in lines.readline() for each in events)
    output.send(event())
    until(lambda: output.reader_left)
    os.close(writer)
