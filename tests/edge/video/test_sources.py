import contextlib
import functools
import json
import os
import subprocess
import sys
import threading
import time
from http.server import HTTPServer, SimpleHTTPRequestHandler

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fake_rpicam
from scenes import frame, visit, write_clip
from service_peers import Stream, free_port, program, until
from sparsecade import InputError
from sparsecade.video.sources import EndOfSource, SourceError, is_live, open_source, public_name, v4l2

CONTAINERS = [("a.avi", "MJPG"), ("a.mkv", "MJPG"), ("a:b é.MP4", "mp4v")]


@pytest.mark.parametrize(("name", "codec"), CONTAINERS)
def test_a_file_gives_every_frame_on_its_own_clock(tmp_path, monkeypatch, name, codec):
    write_clip(tmp_path / name, visit(), codec)
    monkeypatch.chdir(tmp_path)
    with open_source(name) as source:
        frames = list(source)
        with pytest.raises(EndOfSource):
            source.read()
    assert [each.seconds for each in frames] == pytest.approx([index / 10 for index in range(50)])
    assert (frames[-1].index, source.live, source.dropped) == (49, False, 0)
    assert cv2.absdiff(frames[0].image, visit()[0]).mean() < 4


@pytest.mark.parametrize(("name", "codec"), CONTAINERS)
def test_a_file_that_is_cut_short_is_a_failure(tmp_path, capfd, name, codec):
    path = write_clip(tmp_path / name, visit(), codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(SourceError, match="cut short"):
        list(open_source(path))
    assert capfd.readouterr() == ("", "")


def test_a_phones_rotation_and_a_varying_rate_are_heeded(tmp_path):
    plain, uneven, turned = write_clip(tmp_path / "a.avi", visit()[:4]), tmp_path / "b.mp4", tmp_path / "c.mp4"
    ffmpeg = [program("ffmpeg"), "-v", "error"]
    subprocess.run([*ffmpeg, "-i", plain, "-vf", "setpts=N*N/TB", "-vsync", "vfr", "-c:v", "mpeg4", uneven], check=True)
    if subprocess.run(
        [*ffmpeg, "-display_rotation", "90", "-i", uneven, "-c", "copy", turned]
    ).returncode:  # before 6.0
        subprocess.run([*ffmpeg, "-i", uneven, "-c", "copy", "-metadata:s:v", "rotate=90", turned], check=True)
    assert [(each.seconds, each.image.shape) for each in open_source(turned)] == [
        (seconds, (400, 300, 3)) for seconds in (0, 1, 4, 9)
    ]


@pytest.fixture(scope="module")
def small_clips(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("clips"), [image[100:164, 70:134].copy() for image in visit()[:4]]
    return [write_clip(folder / name, frames, codec) for name, codec in CONTAINERS]


@given(st.integers(0, 2), st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=4), st.floats(0, 1.5))
def test_a_damaged_file_gives_frames_or_one_error(small_clips, which, changes, kept):
    data, path = bytearray(small_clips[which].read_bytes()), small_clips[which].with_name("damaged")
    for at, value in changes:
        data[at] = value
    path.write_bytes(data[: int(kept * len(data))])
    try:
        assert list(open_source(path))
    except SourceError as error:
        assert str(error).startswith(str(path))


def test_a_text_file_is_no_video(tmp_path):
    (tmp_path / "a.txt").write_text("some words\n" * 2000)
    with pytest.raises(SourceError, match="not a video"):
        open_source(tmp_path / "a.txt")


@pytest.mark.parametrize("options", [{"rotation": 45}, {"width": 0}, {"fps": float("nan")}, {"exposure": "--help"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        open_source("a.mp4", **options)


def test_what_is_live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert all(
        map(is_live, ["pi", "PI:1", 0, "/dev/video2", "/dev/v4l/by-id/usb", "RTSP://a/b", "http://" + "a" * 5000])
    )
    (tmp_path / "pi").mkdir()
    assert not any(map(is_live, ["pi", "pie.mp4", "C://clips/a.mp4", "2024"]))


@given(st.text("@/:#?&=;% x", max_size=4), st.text("@/:#?&=;% x", max_size=2))
def test_no_part_of_a_password_is_shown(middle, end):
    for form in (
        "rtsp://me:{}@camera/live",
        "rtsp:/me:{}@camera/live",
        "me:{}@camera/live",
        "http://camera/video?user=me&pwd={}",
        "rtsp://camera/user=me_password={}_channel=1",
    ):
        assert "SECRET" not in public_name(form.format(f"SECRET{middle}SECRET{end}"))


def test_a_name_keeps_what_is_no_secret():
    assert public_name("rtsp://me:word@camera:554/live/2") == "rtsp://camera:554/live/2"
    assert public_name("clips/a@2x.mp4") == "clips/a@2x.mp4"


@pytest.fixture
def stream():
    with contextlib.closing(Stream(frame(), fps=100)) as server:
        yield server


def test_a_slow_reader_gets_the_newest_frame_and_the_drops_are_counted(stream):
    with open_source(stream.url, rotation=90) as source:
        first = source.read()
        until(lambda: source.dropped >= 10)
        asked = time.monotonic()
        second = source.read()
    assert second.index > first.index + 10
    assert first.seconds < second.seconds
    assert second.seconds == pytest.approx(asked, abs=5)
    assert second.image.shape == (400, 300, 3)


def test_a_recording_behind_a_url_waits_for_a_slow_reader(tmp_path):
    write_clip(tmp_path / "a.avi", visit()[:5])
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        with open_source(f"http://127.0.0.1:{server.server_port}/a.avi") as source:
            first = source.read()
            time.sleep(0.5)
            assert [each.index for each in (first, *source)] == [0, 1, 2, 3, 4]
        server.shutdown()


@pytest.mark.parametrize("fault", ["stall", "end", "garbage"])
def test_a_fault_of_a_stream_is_one_error_without_its_password(stream, capfd, fault):
    with open_source(stream.url.replace("//", "//me:SECRET@"), stall_seconds=1) as source:
        source.read()
        stream.fault = fault
        with pytest.raises(SourceError, match=f"^{stream.url}: "):
            list(source)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("scheme", ["rtsp", "http", "nonsense"])
def test_a_stream_that_cannot_be_opened_shows_no_password(scheme):
    url = f"{scheme}://me:SECRET@127.0.0.1:{free_port()}/live?token=SECRET"
    command = [sys.executable, "-m", "sparsecade", "detect", url]
    child = subprocess.run(command, capture_output=True, text=True)
    assert (child.returncode, "cannot be opened" in child.stderr) == (1, True)
    assert "SECRET" not in child.stdout + child.stderr


def test_an_absent_camera_is_named():
    with open_source("/dev/video987") as source, pytest.raises(SourceError, match="no camera at /dev/video987"):
        source.read()


def test_a_camera_is_asked_for_a_size_and_is_released(monkeypatch):
    class Camera:
        def __init__(self):
            self.settings, self.released = {}, False
            self.set, self.get, self.isOpened = self.settings.__setitem__, self.settings.get, lambda: True
            self.read = iter([(True, frame()), (False, None)]).__next__

        def release(self):
            self.released = True

    camera = Camera()
    monkeypatch.setattr(v4l2, "open_capture", lambda *_: camera)
    monkeypatch.setattr(v4l2.V4L2Camera, "_check", lambda *_: None)
    with open_source("/dev/video987", width=320, fps=10) as source:
        assert source.read().index == 0
        with pytest.raises(SourceError, match="no more frames"):
            source.read()
    assert camera.settings == {cv2.CAP_PROP_FRAME_WIDTH: 320, cv2.CAP_PROP_FRAME_HEIGHT: 240, cv2.CAP_PROP_FPS: 10}
    assert camera.released


@pytest.mark.parametrize(
    ("spec", "options", "size", "mode"),
    [
        ("pi", {}, (640, 480), "1640:1232"),
        ("pi:1", {"exposure": "sport", "ev": -1}, (640, 360), "2304:1296"),
        ("pi", {"width": 320, "height": 240, "rotation": 180}, (384, 288), "1640:1232"),
        ("pi", {"width": 1920}, (1920, 1442), "3280:2464"),
    ],
)
def test_the_pi_camera_gives_its_whole_field_unsheared(tmp_path, monkeypatch, spec, options, size, mode):
    cv2.imwrite(picture := str(tmp_path / "a.png"), frame((100, 100)))
    record = fake_rpicam.install(tmp_path, monkeypatch, picture)
    with open_source(spec, **options) as source:
        image = [source.read().image for _ in range(2)][-1]
    expected = np.rot90(cv2.resize(frame((100, 100)), size), options.get("rotation", 0) // 90)
    assert np.abs(image.astype(int) - expected).mean() < 2
    asked = json.loads(record.read_text())
    assert (asked["mode"], asked["exposure"], asked["ev"]) == (mode, options.get("exposure"), options.get("ev"))
    with pytest.raises(ProcessLookupError):
        os.kill(asked["pid"], 0)


def test_the_pi_camera_keeps_the_shadows_of_a_dim_scene(tmp_path, monkeypatch):
    dim = cv2.resize(frame((100, 100)), (640, 480)) // 8
    cv2.imwrite(picture := str(tmp_path / "a.png"), dim)
    fake_rpicam.install(tmp_path, monkeypatch, picture)
    with open_source("pi") as source:
        seen = source.read()
    assert np.array_equal(seen.grey, cv2.cvtColor(dim, cv2.COLOR_BGR2GRAY))
    assert cv2.absdiff(seen.image, dim).mean() < 0.5


def test_a_limit_on_the_rate_thins_a_live_source_and_is_no_stall(stream, tmp_path, monkeypatch):
    fake_rpicam.install(tmp_path, monkeypatch)
    for spec in stream.url, "pi":
        with open_source(spec, max_fps=0.4, stall_seconds=2) as source:
            first, second = source.read(), source.read()
        assert second.index > first.index + 5
        assert source.dropped == 0


@pytest.mark.parametrize(("then", "words"), [("exit", "stopped.*failed to acquire"), ("stall", "stalled.*Device time")])
def test_the_pi_cameras_own_complaint_is_passed_on(tmp_path, monkeypatch, then, words):
    fake_rpicam.install(tmp_path, monkeypatch, frames=2, then=then)
    with open_source("pi", stall_seconds=1.5) as source, pytest.raises(SourceError, match=words) as caught:
        list(source)
    assert "fps" not in str(caught.value)


def test_a_missing_rpicam_vid_gives_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with open_source("pi") as source, pytest.raises(SourceError, match="apt install"):
        source.read()
