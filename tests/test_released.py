"""What the manual of version 0.1.0 shows, and the files that it stored, must keep working."""

import inspect
import json
import pkgutil
import shutil
import ssl
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from scenes import frame, write_clip
from sparsecade import Detector, EyeFinder, InputError, Recogniser, Watcher, read_image
from sparsecade.cli import main
from synthetic_people import BOX, face

STORED = Path(__file__).parent / "fixtures/v1"

# Each name, with its parameters. Those before a * keep their places.
NAMES = {
    "sparsecade:read_image": "path colour",
    "sparsecade:Detection": "box score track eyes name",
    "sparsecade:Detector.load": "model * min_size max_size threshold threads",
    "sparsecade:Detector.detect": "self image regions reach",
    "sparsecade:Detector.classify": "self crops",
    "sparsecade:Detector.grade": "self crops",
    "sparsecade:Watcher": "detector * zones motion lifetime",
    "sparsecade:Watcher.update": "self frame seconds",
    "sparsecade:Watcher.finish": "self",
    "sparsecade:EyeFinder.load": "",
    "sparsecade:EyeFinder.find": "self image box",
    "sparsecade:EyeFinder.annotate": "self image detections",
    "sparsecade:EyeFinder.align": "self image box",
    "sparsecade:EyeFinder.locate": "self image box",
    "sparsecade:Recogniser.load": "",
    "sparsecade:Recogniser.identify": "self",
    "sparsecade:Recogniser.annotate": "self image detections",
    "sparsecade.drawing:draw": "image detections regions zones",
    "sparsecade.eyes.landmarks:shipped_weights": "",
    "sparsecade.recognition:TrackNamer": "recogniser",
    "sparsecade.recognition:TrackNamer.update": "self frame detections",
    "sparsecade.recognition:TrackNamer.state": "self",
    "sparsecade.recognition:TrackNamer.forget": "self",
    "sparsecade.recognition:People.adding": "self",
    "sparsecade.recognition:People.without": "self names",
    "sparsecade.recognition:read_people": "path",
    "sparsecade.recognition:write_people": "path people",
    "sparsecade.video.sources:open_source": "",
    "sparsecade.video.zones:Zone": "name polygon ignore",
    "sparsecade_export:export": "* out min_size max_size threshold",
    "sparsecade_export:to_onnx": "detector",
    "sparsecade_trainer:train": "data backgrounds * out recipe window class_name mirror continued add_view tilt margin"
    " seed jobs",
    "sparsecade_trainer:ThreeStageSelector": "* draws steps zeros alpha tolerance validation_fraction epsilon distance"
    " delta n_jobs random_state",
    "sparsecade_trainer.evaluation:evaluate": "detector data",
    "sparsecade_trainer.recognition:enroll": "folder out",
    "sparsecade_trainer.recognition:MCGroupLasso": "groups * n_groups",
    "sparsecade_trainer.eyes.__main__:main": "",
    "sparsecade_trainer.recognition.__main__:main": "",
}
SCAN = "--model --min-size --max-size --threshold --threads"
INPUT = "--no-motion --draw --json --width --height --fps --rotation --exposure --ev"
COMMANDS = {
    "detect": f"{SCAN} {INPUT} --eyes",
    "identify": f"{SCAN} {INPUT} --people --crops",
    "run": f"{SCAN} --config --check --preview",
    "info": "--json",
    "bench": "--model --min-size --json",
    "train": "--out --backgrounds --class --mirror --continue --add-view --tilt --margin --recipe --window"
    " --seed --jobs",
    "eval": f"{SCAN} --backgrounds --class --false --iou --fit-boxes --json",
    "export": "--out --min-size --max-size --threshold",
    "enroll": "--out --crops --add --replace",
    "people": "--remove --json",
}


def run(*words):
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("name", NAMES)
def test_a_documented_name_takes_its_parameters(name):
    parameters = list(inspect.signature(pkgutil.resolve_name(name)).parameters)
    placed, _, named = (part.split() for part in NAMES[name].partition("*"))
    assert parameters[: len(placed)] == placed
    assert set(named) <= set(parameters)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_documented_command_takes_its_options(name):
    command = main.get_command(click.Context(main), name)
    options = {option for each in command.params for option in each.opts + each.secondary_opts}
    assert set(COMMANDS[name].split()) <= options


def test_a_documented_program_follows_a_face_through_a_clip(tmp_path):
    from sparsecade.recognition import TrackNamer
    from sparsecade.video.sources import open_source

    clip = write_clip(tmp_path / "clip.avi", [frame((100 + 8 * step, 150)) for step in range(15)])
    detector, entered = Detector.load("face"), []
    watcher, namer = Watcher(detector), TrackNamer(Recogniser.load(STORED / "people.bin"))
    with open_source(clip, rotation=0) as source:
        for each in source:
            (found,) = watcher.update(each.image, each.seconds)
            namer.update(each.image, [found])
            entered += watcher.entered
            assert not watcher.left and not namer.identified
            assert len(detector.detect(each.image, watcher.regions, reach=0)) == 1
    (track,) = entered
    assert [each.id for each in watcher.tracks] == [track.id]
    assert len(track.box) == 4 and track.score >= 0.5 and not track.zones
    assert len(watcher.finish()) == 1


def test_the_documented_errors(tmp_path):
    from sparsecade.video.sources import EndOfSource, SourceError, open_source

    with pytest.raises(InputError) as raised:
        read_image(tmp_path / "missing.png")
    assert isinstance(raised.value, ValueError)
    with open_source(write_clip(tmp_path / "clip.avi", [frame()])) as source:
        assert source.read(10).seconds == 0
        with pytest.raises(EndOfSource):
            source.read(10)
    with pytest.raises(SourceError), open_source(tmp_path / "missing.avi") as source:
        source.read(10)


def test_the_eye_finder_can_be_built_without_its_cascade(portrait):
    from sparsecade.eyes.landmarks import shipped_weights

    image = read_image(portrait)
    found = EyeFinder(None, shipped_weights()).locate(image, Detector.load("face").detect(image)[0].box)
    (left, _), (right, _) = found.eyes
    assert left < right and found.clear and found.fit > 0 and found.aligned().shape == (64, 64)


def test_the_stored_model_finds_what_it_found():
    expected = json.loads((STORED / "detections.json").read_bytes())["detections"]
    printed = run("detect", STORED / "image.png", "--model", STORED / "model.json", "--threshold", 0, "--json")
    found = json.loads(printed)["detections"]
    assert [each["box"] for each in found] == [each["box"] for each in expected]
    assert [each["score"] for each in found] == pytest.approx([each["score"] for each in expected], abs=1e-3)


def test_the_stored_onnx_file_gives_back_its_model(tmp_path):
    run("export", STORED / "model.onnx", "--out", tmp_path / "back.json")
    assert Detector.load(tmp_path / "back.json").model == Detector.load(STORED / "model.json").model


def test_the_stored_people_are_named_after_one_is_removed(tmp_path):
    people = shutil.copy(STORED / "people.bin", tmp_path)
    run("people", people, "--remove", "bob")
    assert [Recogniser.load(people).identify(face(person, 9), BOX)[0] for person in (0, 1)] == ["ann", None]


def test_the_stored_config_passes_the_check(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED, tmp_path / "v1")
    authorities = ssl.get_default_verify_paths().cafile
    if not authorities:
        pytest.skip("this system has no file of certificate authorities")
    shutil.copy(authorities, folder / "ca.pem")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    run("run", "--config", folder / "config.toml", "--check")
