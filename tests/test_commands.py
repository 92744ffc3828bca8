"""What every command promises: its help, its exit status, and one clear line for a fault."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import fake_rpicam
from sparsecade.cli import COMMANDS, main
from sparsecade_trainer.material.spool import Spool


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "crops").mkdir()
    Image.fromarray(np.zeros((30, 30), np.uint8)).save("crops/a.png")
    (tmp_path / "clip.mp4").touch()
    return tmp_path


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_under_standard_output_is_one_line(unbuffered):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command, environment = [sys.executable, "-m", "sparsecade", "info", "face"], {"PYTHONUNBUFFERED": unbuffered}
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=os.environ | environment)
    assert (result.returncode, result.stderr) == (1, "Error: standard output: No space left on device\n")


def test_a_full_disk_under_training_s_temporary_file_names_the_folder(folder, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda dir: open("/dev/full", "r+b"))  # noqa: PTH123, SIM115
    with pytest.raises(OSError, match=f"No space left on device: '{folder}'"):
        Spool(folder).write(np.zeros((3, 3), np.uint8))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_has_an_example(name):
    result = run(f"{name} --help")
    assert result.exit_code == 0
    assert f"  sparsecade {name}" in result.stdout.partition("Example")[2]


@pytest.mark.parametrize(
    "line",
    [
        "eval crops --min-size 50 --max-size 30",
        "run clip.mp4 --min-size 50 --max-size 30",
        "run clip.mp4 --threshold nan",
        "run config.toml",
        "eval crops --iou nan",
        "detect clip.mp4 --fps nan",
        "identify crops --people p --threshold nan",
        "train crops --out m.txt",
        "train crops --out m.json --tilt nan",
        "train crops --out m.json --continue face --tilt 3",
        "train crops --out m.json --continue face --add-view face",
    ],
)
def test_a_wrong_call_exits_with_2(line):
    assert run(line).exit_code == 2


@pytest.mark.parametrize(
    "line", ["eval crops", "train crops --out m.json", "export face --out m.onnx", "enroll crops --out p"]
)
def test_a_plain_install_names_the_missing_extra(line):
    absent = dict.fromkeys(["scipy", "sklearn", "onnx", "joblib", "threadpoolctl", "jinja2", "yaml", "jax", "lxml"])
    program = f"import sys; sys.modules.update({absent}); from sparsecade.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", program, *line.split()], capture_output=True, text=True, check=False)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "pip install '.[train]'" in result.stderr


@pytest.mark.parametrize("name", ["labels.json", "network.onnx"])
def test_export_replaces_only_a_model(folder, name):
    (folder / name).write_text('{"images": []}')
    result = run(f"export face --out {name}")
    assert (result.exit_code, (folder / name).read_text()) == (1, '{"images": []}')
    assert "is not a sparsecade model" in result.stderr
    (folder / name).write_text("")
    assert run(f"export face --out {name}").exit_code == run(f"export face --out {name}").exit_code == 0


def test_training_again_spares_a_page_that_is_no_report(folder):
    run("export face --out m.json")
    (folder / "m.html").write_text("my notes")
    assert "is not a training report" in run("train crops --out m.json").stderr


def test_a_cascade_from_opencv_is_refused_by_name():
    assert "OpenCV's cascades cannot be loaded" in run("detect crops --model haarcascade_eye.xml").stderr


def test_a_link_to_itself_does_not_hide_its_folder(folder):
    (folder / "crops/loop.png").symlink_to("loop.png")
    result = run("detect crops")
    assert (result.exit_code, result.stdout) == (1, "crops/a.png: nothing found\n")
    assert "loop.png" in result.stderr


@pytest.mark.parametrize("command", ["export face", "train crops"])
def test_a_file_in_the_place_of_a_folder_is_named(command):
    assert run(f"{command} --out clip.mp4/m.json").stderr == "Error: clip.mp4: Not a directory\n"


def test_an_empty_source_is_named():
    assert CliRunner().invoke(main, ["detect", ""]).stderr == "Error: a source's name is empty\n"


def test_enroll_says_why_it_refuses_the_only_name(folder):
    (folder / "family").mkdir()
    (folder / "crops").rename(folder / "family" / os.fsdecode(b"Jos\xe9"))
    result = run("enroll family --crops --out p")
    assert result.exit_code == 1
    assert "Jos" in result.stderr


def test_a_terminated_recording_is_finished(folder, monkeypatch):
    fake_rpicam.install(folder, monkeypatch)
    command = [sys.executable, "-m", "sparsecade", "detect", "pi", "--json", "--draw", "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for _ in range(3):
            process.stdout.readline()
        process.terminate()
        process.communicate(timeout=30)
    assert (process.returncode, [path.name for path in (folder / "out").iterdir()]) == (0, ["pi.mp4"])
    assert cv2.VideoCapture("out/pi.mp4").read()[0]
