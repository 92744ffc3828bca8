import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from PIL import Image

import fake_rpicam
from scenes import frame, visit, write_clip
from sparsecade.cli import main
from sparsecade.model.loading import load_model
from sparsecade.video.sources import open_source

COMMAND = [sys.executable, "-m", "sparsecade", "detect", "--json"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photo(name, *centres):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(cv2.imencode(Path(name).suffix or ".png", frame(*centres))[1].tobytes())
    return name


def detect(*arguments):
    return CliRunner().invoke(main, ["detect", *map(str, arguments)], catch_exceptions=False)


def records(*arguments):
    return [json.loads(line) for line in detect(*arguments, "--json").stdout.splitlines()]


def files(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_each_image_gets_one_line_also_when_nothing_is_found():
    face, wall = records(photo("face.jpg", (200, 150)), photo("no-suffix"))
    assert wall == {"source": "no-suffix", "frame": 0, "detections": []}
    (found,) = face["detections"]
    assert found.keys() == {"box", "score", "label"}
    assert found["label"] == "face"
    assert found["box"] == pytest.approx([172, 122, 56, 56], abs=12)


def test_eyes_come_image_left_first():
    ((left, _), (right, _)) = records(photo("a.png", (200, 150)), "--eyes")[0]["detections"][0]["eyes"]
    assert 175 < left < 200 < right < 225


@pytest.mark.parametrize("threads", [[], ["--threads", 1], ["--threads", 3]])
def test_a_folder_comes_in_order_and_a_broken_file_is_named(threads):
    names = [photo(f"in/{number}.jpg", *[(200, 150)] * (number % 2)) for number in range(30)]
    Path("in/15 broken.jpg").write_text("oops")
    Path("in/16 broken.mp4").write_text("oops")
    result = detect("in", "--json", *threads)
    found = [(each["source"], len(each["detections"])) for each in map(json.loads, result.stdout.splitlines())]
    assert found == [(name, number % 2) for number, name in enumerate(names)]
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == ["in/15 broken.jpg", "in/16 broken.mp4"]
    assert result.exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["absent.jpg"], 1, "absent.jpg: No such file"),
        (["absent"], 1, "absent: No such file"),
        (["x" * 300], 1, "too long"),
        (["."], 1, "no images or videos"),
        (["me:SECRET@camera/still.jpg"], 1, "***@camera/still.jpg"),
        (["a.jpg", "--line", "320,0,320,480"], 2, "in fractions of the frame"),
        ([], 2, "Missing argument"),
        (["a.jpg", "--min-size", 90, "--max-size", 40], 2, "--max-size"),
    ],
)
def test_a_failure_is_explained(arguments, status, words):
    result = detect(*arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert words in result.stderr


def test_odd_names_stay_text():
    names = [photo("a\x1b[2J\n.jpg"), photo(os.fsdecode(b"caf\xe9.jpg"))]
    assert [each["source"] for each in records(*names)] == names
    assert detect(*names, "--draw", "out").stdout == "a?[2J?.jpg: nothing found\ncaf?.jpg: nothing found\n"


@pytest.mark.parametrize("flags", [[], ["--no-motion"]])
def test_a_video_has_tracks(flags):
    lines = records(write_clip("a.avi", visit()), *flags)
    assert [each["frame"] for each in lines] == list(range(50))
    assert [found["track"] for each in lines for found in each["detections"]] == [None] * 2 + [1] * 13


def test_people_are_told_of_comings_and_goings():
    enters, leaves, total = detect(write_clip("a.avi", visit())).stdout.splitlines()
    assert enters.startswith("a.avi at 0.2 s: track 1 enters, face ")
    assert leaves.endswith("track 1 has left")
    assert total == "a.avi: 1 track in 50 frames"


def test_several_models_share_a_source_and_a_line_counts_each_class():
    Path("head.json").write_bytes(replace(load_model("face"), classes=("Köpfe",)).encode())
    options = write_clip("a.avi", visit()), "--model", "face", "--model", "head.json", "--line", "0.4,0,0.4,1"
    lines = records(*options, "--draw", "out")
    assert {(found["track"], found["label"]) for found in lines[9]["detections"]} == {(1, "face"), (2, "Köpfe")}
    assert [crossing for each in lines for crossing in each.get("crossings", ())] == [
        {"line": "1", "direction": "right", "track": track, "label": label}
        for track, label in ((1, "face"), (2, "Köpfe"))
    ]
    assert detect(*options).stdout.splitlines()[-3:] == [
        "a.avi: 2 tracks (1 face, 1 Köpfe) in 50 frames",
        "a.avi: line 1, going right: 1 Köpfe",
        "a.avi: line 1, going right: 1 face",
    ]


def test_each_video_starts_its_ids_and_counts_anew():
    lines = detect(*2 * [write_clip("a.avi", visit()[:15])], "--line", "0.4,0,0.4,1").stdout.splitlines()
    assert len(lines) == 8
    assert lines[:4] == lines[4:]


def test_labels_are_saved_in_colour_and_not_searched_on_the_next_run():
    photo("in/a.png", (200, 150))
    write_clip("in/b.avi", 3 * [frame((80, 80), (300, 200))])
    for _ in range(2):
        result = detect("in", "--json", "--save-labels", "in/labels")
        assert {json.loads(line)["source"] for line in result.stdout.splitlines()} == {"in/a.png", "in/b.avi"}
        assert result.stderr == "in/labels holds 2 model-labelled pictures\n"
    assert len(json.loads(Path("in/labels/annotations.json").read_bytes())["annotations"]) == 3
    assert {Image.open(path).mode for path in Path("in/labels/images").iterdir()} == {"RGB"}


def test_drawings_replace_no_original_and_share_no_file():
    sources = [photo("a.jpg", (200, 150)), photo("one/a.jpg"), photo("two/a.bmp"), write_clip("a.mp4", visit(), "mp4v")]
    photo("a-2.jpg")
    before = files()
    for _ in range(2):  # a second run renews its own files
        assert detect(*sources, "--draw", ".").exit_code == 0
        assert files().items() >= before.items()
        assert files().keys() - before.keys() == {"a-3.jpg", "a-4.jpg", "a-5.jpg", "a-2.mp4"}
    assert len(list(open_source("a-2.mp4"))) == 50
    assert cv2.absdiff(cv2.imread("a-3.jpg"), cv2.imread("a.jpg")).max() > 60


def test_a_drawing_that_is_named_as_an_input_is_kept():
    detect(photo("a.png", (200, 150)), "--draw", "out")
    Image.open("out/a.png").verify()
    before = files()
    detect("out/a.png", "--draw", "out")
    assert files().items() > before.items()


def test_drawings_inside_the_folder_are_not_searched_on_the_next_run():
    photo("in/sub/a.png")
    for _ in range(2):
        assert [each["source"] for each in records("in", "--draw", "in/out")] == ["in/sub/a.png"]
    assert files().keys() == {"in/sub/a.png", "in/out/sub/a.png"}


def test_ctrl_c_ends_a_camera_with_a_playable_video(tmp_path, monkeypatch):
    fake_rpicam.install(tmp_path / "bin", monkeypatch)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job passes on an ignored SIGINT
    child = subprocess.Popen([*COMMAND, "pi", "--draw", "out"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    signal.signal(signal.SIGINT, inherited)
    with child:
        assert all(json.loads(child.stdout.readline())["source"] == "pi" for _ in range(3))
        child.send_signal(signal.SIGINT)
        assert b"Traceback" not in child.communicate(timeout=30)[1]
    assert (child.returncode, list(files("out"))) == (0, ["out/pi.mp4"])
    assert len(list(open_source("out/pi.mp4"))) >= 2


def test_a_closed_pipe_ends_it_quietly():
    clips = 100 * [write_clip("a.avi", visit())]
    with subprocess.Popen([*COMMAND, *clips], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.stdout.close()
        assert (child.stderr.read(), child.wait(30)) == (b"", 0)
