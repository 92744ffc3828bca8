import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter

import cv2
import pytest
from click.testing import CliRunner

from service_peers import PATIENCE, Receiver, Subscriber, free_port, until
from sparsecade.cli import main
from sparsecade.errors import SparsecadeError
from sparsecade.model.loading import load_model
from sparsecade.service.config_file import assemble
from sparsecade.service.service import Service

RUN = [sys.executable, "-m", "sparsecade", "run"]
PLAIN_INSTALL = "import sys; sys.modules.update(paho=None, aiohttp=None); from sparsecade.cli import main; main()"


@pytest.fixture(scope="module")
def clip(tmp_path_factory, scene):
    """Ten seconds: a face from 1 s to 3 s, and another from 8 s to the end."""
    path = tmp_path_factory.mktemp("clip") / "two visits.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (384, 240))
    for index in range(100):
        writer.write(scene(0.25 if 10 <= index < 30 else 0.75 if index >= 80 else None))
    writer.release()
    return path


@pytest.fixture
def run(capfd):
    """Gives the exit status, the events and standard error."""

    def run(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("signal.signal", lambda *_: None)
            patch.setattr("sparsecade.service.logs.log.handlers", [])
            result = CliRunner().invoke(main, ["run", *map(str, arguments)], catch_exceptions=False)
        return result.exit_code, [json.loads(line) for line in capfd.readouterr().out.splitlines()], result.stderr

    return run


def test_a_file_on_a_plain_install_keeps_its_own_clock_and_writes_nothing(clip, tmp_path):
    command = [sys.executable, "-c", PLAIN_INSTALL, "run", clip]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(event["event"], event.get("reason")) for event in events] == [
        ("enter", None),
        ("leave", "gone"),
        ("enter", None),
        ("leave", "end"),
    ]
    first, gone, second, last = events
    assert 1 <= first["seconds"] < 2 < 3 <= gone["seconds"] <= 6.1 and last["frame"] == 99
    assert first["track"] == gone["track"] != second["track"] == last["track"]
    x, y, width, height = first["box"]
    assert x < 96 < x + width and y < 115 < y + height and 0.5 <= first["score"] <= 1
    assert (first["camera"], first["zone"], first["model"]) == ("camera", None, load_model("face").digest())
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", first["time"])
    assert first["label"] == "face" and gone["duration"] == pytest.approx(2, abs=0.5)
    assert len({event["id"] for event in events}) == 4
    assert not list(tmp_path.iterdir()) and not os.listdir(os.environ["XDG_STATE_HOME"])  # noqa: PTH208


@pytest.mark.parametrize("table", ['mqtt = {{host = "127.0.0.1", port = {}}}', "preview.port = {}"])
def test_an_output_that_needs_the_extra_says_how_to_get_it(run, clip, tmp_path, monkeypatch, table):
    for name in list(sys.modules):
        if name.startswith(("paho", "aiohttp")) or name.endswith(("mqtt.output", "mqtt.connection", "preview.server")):
            monkeypatch.delitem(sys.modules, name)
    for name in ("paho", "aiohttp"):
        monkeypatch.setitem(sys.modules, name, None)
    (tmp_path / "c.toml").write_text(table.format(free_port()))
    status, _, error = run(clip, "--config", tmp_path / "c.toml", "--send")
    assert status == 1 and "pip install '.[service]'" in error


def test_zones_snapshots_and_options_on_a_recording(run, clip, tmp_path):
    (tmp_path / "c.toml").write_text("""
        snapshots.folder = "shots"
        [cameras.door]
        source = "pi"
        fps = 5
        zones.right.polygon = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
    """)
    status, events, _ = run(clip, "--config", tmp_path / "c.toml")
    assert [(event["event"], event["zone"]) for event in events] == [
        (kind, "right") for kind in ("enter", "zone_enter", "zone_leave", "leave")
    ]
    [snapshot] = (tmp_path / "shots").iterdir()
    assert status == 0 and snapshot.name.endswith(f"-door-{events[0]['id']}.jpg")
    assert run(clip, "--min-size", 150)[:2] == (0, [])


def test_a_file_that_fails_does_not_stop_another(run, clip, tmp_path):
    (tmp_path / "bad.mp4").write_bytes(b"no video")
    (tmp_path / "c.toml").write_text(f'cameras.a.source = "bad.mp4"\ncameras.b.source = "{clip}"')
    status, events, error = run("--config", tmp_path / "c.toml")
    assert (status, len(events), error.count("Error")) == (1, 4, 1) and "bad.mp4" in error


def test_wrong_calls_and_bad_inputs(run, tmp_path, portrait):
    assert run()[0] == 2
    assert "use `sparsecade detect`" in run(portrait)[2]
    for arguments in (["gone.mp4"], ["gone.mp4", "--check"], ["--config", "gone.toml"], ["pi", "--model", "gone.json"]):
        status, events, error = run(*arguments)
        assert (status, events, error.count("\n")) == (1, [], 1) and "gone" in error


def test_check_opens_no_camera_and_shows_no_secret(run, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    (config := tmp_path / "c.toml").write_text(f'cameras.a.source = "rtsp://me:hunter2@{address}/"')
    status, events, error = run("--config", config, "--check")
    assert (status, events) == (0, []) and "Cameras: a." in error and "hunter2" not in error
    config.write_text(f'{config.read_text()}\nwebhook = {{url = "https://{address}", ca_file = "gone.pem"}}')
    assert "webhook.ca_file" in run("--config", config, "--check")[2]


def test_a_trial_on_a_recording_reaches_no_automation_unless_asked(run, clip, tmp_path, broker, closing):
    heard, receiver = closing(Subscriber(broker.start().port)), closing(Receiver())
    (config := tmp_path / "c.toml").write_text(f"""
        cameras.door.source = "pi"
        mqtt = {{host = "127.0.0.1", port = {broker.port}}}
        webhook.url = "{receiver.url}"
    """)
    assert len(run(clip, "--config", config)[1]) == 4
    status, events, _ = run(clip, "--config", config, "--send")
    until(lambda: len(heard.events()) >= 4)
    assert status == 0 and heard.events() == receiver.accepted == events


def test_a_recording_whose_events_do_not_arrive_fails(run, clip, tmp_path, monkeypatch):
    monkeypatch.setattr("sparsecade.service.service.DRAIN_SECONDS", 0.1)
    (config := tmp_path / "c.toml").write_text(f'webhook.url = "http://127.0.0.1:{free_port()}"')
    status, events, error = run(clip, "--config", config, "--send")
    assert (status, len(events)) == (
        1,
        4,
    ) and "webhook: 4 events not delivered (127.0.0.1: Connection refused)" in error


def test_two_models_on_one_source(run, clip, tmp_path):
    status, events, _ = run(clip, "--model", "face", "--model", "face-any-pose")
    assert status == 0 and {event["label"] for event in events} == {"face"}
    assert {event["model"] for event in events} <= {load_model(name).digest() for name in ("face", "face-any-pose")}


def test_uncertain_frames_are_kept_under_their_quota(run, clip, tmp_path):
    (config := tmp_path / "c.toml").write_text('uncertain_frames = {folder = "unsure", megabytes = 0.02}')
    assert run(clip, "--config", config)[0] == 0
    pictures = list(tmp_path.glob("unsure/camera/images/*.jpg"))
    labels = json.loads((tmp_path / "unsure/camera/annotations.json").read_text())
    assert len(labels["images"]) == len(pictures) > 0 and labels["annotations"]
    assert sum(path.stat().st_size for path in pictures) <= 20_000 and pictures[0].stat().st_mode & 0o077 == 0


def test_a_reader_that_leaves_or_a_full_disk_is_a_failure(run, clip, monkeypatch):
    monkeypatch.setattr("sparsecade.service.service.DRAIN_SECONDS", 0.1)
    reader, writer = os.pipe()
    os.close(reader)
    for descriptor, cause in ((writer, "reader has gone"), (os.open("/dev/full", os.O_WRONLY), "4 events.*No space")):
        with pytest.raises(SparsecadeError, match=cause):
            Service(lambda: assemble(None, str(clip), {}), descriptor).run()
        os.close(descriptor)


@pytest.mark.parametrize("fault", ["closed", "full", "left"])
def test_the_other_outputs_outlive_any_fault_of_the_standard_streams(fault, stream, broker, closing, tmp_path):
    (config := tmp_path / "c.toml").write_text(
        f'cameras.door.source = "{stream.url}"\nmqtt = {{host = "127.0.0.1", port = {broker.port}}}'
    )
    reader, writer = os.pipe()
    os.write(writer, bytes(65536))
    command = ["sh", "-c", 'exec "$@" <&- >&-' if fault == "closed" else 'exec "$@"', "sh", *RUN, "--config", config]
    with subprocess.Popen(command, stdout=writer, stderr=writer) as process:
        try:
            if fault == "left":
                os.close(reader)
            until(lambda: stream.visits)  # the broker is still down, so that there is something to log
            heard = closing(Subscriber(broker.start().port))
            until(lambda: heard.last("/door/count") == "1")
            process.send_signal(signal.SIGTERM)
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
            os.close(writer)
            if fault != "left":
                os.close(reader)
    until(lambda: [event for event in heard.all_events() if event["event"] == "leave"])


@pytest.mark.parametrize(("name", "least", "most"), [("corridor.mp4", 24, 31), ("traffic.avi", 0, 0)])
def test_real_footage(run, data, name, least, most):
    """The corridor has 24 labelled people, and `face` also finds three or four that show in a pane of glass."""
    status, events, _ = run(data / "video" / name)
    kinds = Counter(event["event"] for event in events)
    assert status == 0 and least <= kinds["enter"] == kinds["leave"] <= most
