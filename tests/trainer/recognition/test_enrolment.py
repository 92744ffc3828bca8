import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from sparsecade import Recogniser, read_image
from sparsecade.cli import main
from sparsecade.recognition import read_people
from sparsecade_trainer.recognition import enroll, enrolment
from synthetic_people import BOX, face, write_folder

STORED = Path(__file__).parents[2] / "fixtures/v1/people.bin"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def detections(*arguments):
    result = run("identify", *arguments, "--json")
    assert result.exit_code == 0
    return [json.loads(line)["detections"] for line in result.stdout.splitlines()]


def names(*arguments):
    return [[found["name"] for found in line] for line in detections(*arguments)]


def write_clip(path, pictures):
    path.parent.mkdir(exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, pictures[0].shape[::-1])
    for picture in pictures:
        writer.write(cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR))
    writer.release()
    return path


@pytest.fixture
def family(tmp_path):
    return write_folder(tmp_path / "family", {"ann": 0, "Bö 'b' <i>": 1})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "people.bin"


@pytest.mark.parametrize("options", [[], ["--crops"]])
def test_enrol_and_identify(family, out, tmp_path, options):
    result = run("enroll", family, "--out", out, *options)
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == f"ann: 4 faces\nBö 'b' <i>: 4 faces\n{out} holds 2 people.\n"
    visitors = write_folder(tmp_path / "visitors", {"a": 0, "b": 1, "c": 7}, shots=[9])
    assert names(visitors, "--people", out, *options) == [["ann"], ["Bö 'b' <i>"], [None]]
    assert names(visitors / "c", "--people", out, "--threshold", 0, *options) != [[None]]
    assert "ann" in run("identify", visitors / "a", "--people", out, *options).stdout


def test_a_crop_gives_one_detection_whatever_it_shows(tmp_path):
    cv2.imwrite(tmp_path / "wall.png", np.full((30, 20), 90, np.uint8))
    [[found]] = detections(tmp_path / "wall.png", "--crops", "--people", STORED)
    assert (found["box"], found["name"]) == ([0, 0, 20, 30], None)


def test_clips_are_enrolled_and_their_tracks_named(out, tmp_path):
    for name, person in [("ann", 0), ("bob", 1)]:
        write_clip(tmp_path / name / "clip.avi", [face(person, shot) for shot in range(6)])
    assert enroll(tmp_path, out).faces == {"ann": 6, "bob": 6}
    both = write_clip(tmp_path / "both.avi", [np.hstack([face(1, shot), face(7, shot)]) for shot in range(10, 25)])
    last = sorted(detections(both, "--people", out)[-1], key=lambda found: found["box"])
    assert [found["name"] for found in last] == ["bob", None]


def test_pictures_with_no_face_or_several_are_reported_and_skipped(family, out):
    cv2.imwrite(family / "ann/wall.png", np.full((160, 160), 90, np.uint8))
    cv2.imwrite(family / "ann/two.png", np.hstack([face(0), face(5)]))
    write_clip(family / "ann/party.avi", [np.hstack([face(0), face(5)])] * 3)
    result = run("enroll", family, "--out", out)
    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "ann: 4 faces")
    for note in ["wall.png: skipped: no face", "two.png: skipped: 2 faces", "party.avi: skipped 3 of 3"]:
        assert note in result.stderr


@pytest.mark.parametrize("broken", ["ann/bad.jpg", "ann/bad.mp4", "cy/notes.txt", "c\ny/1.png"])
def test_a_failed_input_is_named_and_the_rest_is_enrolled(family, out, broken):
    (family / broken).parent.mkdir(exist_ok=True)
    (family / broken).write_bytes(b"no picture")
    result = run("enroll", family, "--out", out, "--crops")
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert len(read_people(out).names) == 2


def test_an_empty_subfolder_is_reported(family, out):
    (family / "cy").mkdir()
    assert [str(problem)[:16] for problem in enroll(family, out).problems] == ["cy: not enrolled"]


def test_look_alikes_are_reported(family, out):
    write_folder(family, {"twin": 0}, shots=range(5, 9))
    [problem] = enroll(family, out).problems
    assert str(problem).startswith("ann and twin look alike")
    assert not problem.failed


def test_adding_to_a_stored_file_uses_its_own_groups(out, tmp_path):
    shutil.copy(STORED, out)
    people = enroll(write_folder(tmp_path / "new", {"dee": 4, "ANN": 0}, range(5, 8)), out, add=True).people
    assert (people.describer, people.names) == (read_people(STORED).describer, [*read_people(STORED).names, "dee"])
    assert [Recogniser.load(out).identify(face(person, 9), BOX).name for person in (0, 1, 4)] == ["ann", "bob", "dee"]


def test_nobody_is_lost_unasked(family, out):
    shutil.copy(STORED, out)
    result = run("enroll", family, "--out", out)
    assert (result.exit_code, out.read_bytes()) == (1, STORED.read_bytes())
    assert "bob and 1 more would be lost" in result.stderr
    assert run("enroll", family, "--out", out, "--replace").exit_code == 0
    assert run("enroll", family, "--out", out).exit_code == 0


def test_enrolling_again_keeps_earlier_faces_and_says_so(out, tmp_path):
    def faces():
        return len(read_people(out).faces_of("ann"))

    summer, winter = (write_folder(tmp_path / str(n), {"ann": 0}, range(n, n + 2)) for n in (0, 2))
    assert (enroll(summer, out).problems, enroll(summer, out).problems, faces()) == ([], [], 2)
    result = run("enroll", winter, "--out", out)
    assert (result.exit_code, faces()) == (0, 4)
    assert result.stderr == "ann: also keeps 2 earlier faces. To start anew, use --replace\n"
    assert (enroll(winter, out, replace=True).problems, faces()) == ([], 2)


def test_enrolments_at_once_lose_nobody(out, tmp_path, monkeypatch):
    def together(*arguments):
        barrier.wait(120)
        return update(*arguments)

    names, update, barrier = ["ann", "bob", "cy", "dee"], enrolment.update_people, threading.Barrier(4)
    monkeypatch.setattr(enrolment, "update_people", together)
    folders = [write_folder(tmp_path / name, {name: person}, [0]) for person, name in enumerate(names)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda folder: enroll(folder, out, add=True), folders))
    assert sorted(read_people(out).names) == names


def test_another_kind_of_file_is_not_overwritten(family):
    photo = family / "ann/0.png"
    assert run("enroll", family, "--out", photo).exit_code == 1
    np.testing.assert_array_equal(read_image(photo, colour=False), face(0, 0))


def test_a_folder_without_subfolders_is_explained(family, out):
    result = run("enroll", family / "ann", "--out", out)
    assert (result.exit_code, out.exists()) == (1, False)
    assert "one subfolder for each person" in result.stderr


def test_orl(data, out, tmp_path):
    orl = data / "people/orl"
    for photo in orl.glob("s[0-2]*/0[1-5].png"):
        (tmp_path / photo.parent.name).mkdir(exist_ok=True)
        shutil.copyfile(photo, tmp_path / photo.relative_to(orl))
    recogniser = Recogniser(enroll(tmp_path, out, crops=True).people)
    later = [photo for photo in orl.glob("*/*.png") if int(photo.stem) > 5]
    matches = [(photo.parent.name, recogniser.identify(read_image(photo, colour=False))) for photo in later]
    assert np.mean([match.nearest == name for name, match in matches if name in recogniser.names]) >= 0.98
    assert np.mean([match.name is not None for name, match in matches if name not in recogniser.names]) <= 0.04
