"""The default recipe from end to end, in short runs on drawn scenes."""

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from labelled_sets import save
from sparsecade import Detector, InputError
from sparsecade.cli import main
from sparsecade.model.loading import load_model
from sparsecade_trainer import train
from sparsecade_trainer.recipes.checkpoint import Checkpoint
from sparsecade_trainer.report import is_report
from toy_objects import hits_and_false, toy_scene, write_toys

EFFORT = 0.03
UNSEEN = range(1000, 1020)  # seeds of scenes, with 40 objects in all


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    return write_toys(tmp_path_factory.mktemp("toys"), map(toy_scene, range(25)))


@pytest.fixture(scope="module")
def trained(labelled, tmp_path_factory):
    out = tmp_path_factory.mktemp("model") / "toys.json"
    train(labelled, out=out, effort=EFFORT, jobs=2)
    return out


def test_fifty_examples_teach_two_classes_in_colour(trained):
    model = load_model(trained)
    hits, false = hits_and_false(model, map(toy_scene, UNSEEN))
    assert hits >= 36 and false <= 3
    assert (model.classes, model.verifier.channels) == (("cross", "disc"), 3)
    assert [(run.recipe, run.objects) for run in model.training] == [("default", 50)]
    assert sorted(path.name for path in trained.parent.iterdir()) == ["toys.html", "toys.json"]
    assert is_report(trained.with_suffix(".html"))


def test_a_colour_model_works_on_grey_input(trained):
    grey = [(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), boxes) for image, boxes in map(toy_scene, UNSEEN)]
    hits, false = hits_and_false(load_model(trained), grey)
    assert hits >= 32 and false <= 4


def test_a_run_that_is_stopped_twice_and_has_one_thread_gives_the_same_model(
    labelled, trained, tmp_path, monkeypatch, capsys
):
    out, save_checkpoint, stops = tmp_path / "toys.json", Checkpoint.save, [0, 4]  # rounds of the networks

    def save_and_stop(self):
        save_checkpoint(self)
        if stops[:1] == [sum(lesson.rounds for lesson in self.lessons.values())]:
            raise KeyboardInterrupt(stops.pop(0))

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            train(labelled, out=out, effort=EFFORT, jobs=1)
        assert not out.exists()
    train(labelled, out=out, effort=EFFORT, jobs=1)
    said = capsys.readouterr().err
    assert "from the checkpoint, after layer 1\n" in said and "and round 4\n" in said
    assert out.read_bytes() == trained.read_bytes()


def test_chosen_classes_of_tall_and_wide_shape_get_views_of_their_own(tmp_path):
    kinds, out = ("tall", "wide", "disc"), tmp_path / "m.json"
    data = write_toys(tmp_path / "set", (toy_scene(seed, kinds) for seed in range(36)), ("post", "wide", "disc"))
    options = ["--class", "tall=post", "--class", "wide", "--effort", str(EFFORT), "--size", "small"]
    result = CliRunner().invoke(main, ["train", str(data), "--out", str(out), *options])
    assert (result.exit_code, result.stdout) == (0, "")
    assert "The model is " in result.stderr and "A 640x480 frame takes" in result.stderr
    model = load_model(out)
    shapes = sorted(np.divide(*(view.window or model.window)) for view in model.views)
    assert (model.classes, shapes) == (("tall", "wide"), pytest.approx([1 / 3, 3], rel=0.15))
    hits, false = hits_and_false(model, (toy_scene(seed, kinds) for seed in UNSEEN), kinds)
    assert hits >= 21 and false <= 3  # of 26 or 27; the discs are background


def test_crops_with_backgrounds_and_a_margin(tmp_path):
    for seed in range(40):
        image, ((x, y, width, height, _), _) = toy_scene(seed, ["disc"])
        noisy = image[y : y + height, x : x + width] + np.random.default_rng(seed).normal(0, 6, (height, width, 1))
        save(tmp_path / f"crops/{seed}.png", noisy.clip(0, 255).astype(np.uint8)[..., ::-1])
        save(tmp_path / f"plain/{seed}.png", toy_scene(seed, [])[0])
    options = {"class_name": "disc", "margin": 0.15, "effort": EFFORT, "size": "small"}
    model = train(tmp_path / "crops", tmp_path / "plain", out=tmp_path / "m.json", **options)
    scenes = [toy_scene(seed, ["disc"]) for seed in UNSEEN]
    hits, false = hits_and_false(model, scenes)
    assert hits >= 32 and false <= 6
    areas = [Detector(model).find(image).boxes[:, 2:].prod(axis=1) for image, _ in scenes]
    labelled = [width * height for _, boxes in scenes for _, _, width, height, _ in boxes]
    assert np.sqrt(np.mean(np.concatenate(areas)) / np.mean(labelled)) == pytest.approx(1.3, abs=0.1)


def decoys(seed):
    """Plates with a ring in place of the disc, which are no objects."""
    image, boxes = toy_scene(seed, ["disc"])
    for x, y, width, height, _ in boxes:
        cv2.circle(image, (x + width // 2, y + height // 2), width // 6, (250, 250, 250), cv2.FILLED)
    return image, []


def relabelled(seed):
    """Discs, and crosses of another design that the first labels never showed."""
    return toy_scene(seed, ["disc", "square"])


def test_continuing_removes_a_scenes_false_detections_and_learns_corrected_labels(labelled, trained, tmp_path, capsys):
    for seed in range(200, 220):
        save(tmp_path / "footage" / f"{seed}.png", decoys(seed)[0][..., ::-1])
    corrected = write_toys(tmp_path / "corrected", map(relabelled, range(300, 320)))
    before = load_model(trained)
    after = train(
        [labelled, corrected], tmp_path / "footage", out=tmp_path / "m.json", continued=trained, effort=EFFORT
    )
    assert "(before: " in capsys.readouterr().err
    assert after.views[0] == before.views[0]
    assert hits_and_false(before, map(decoys, UNSEEN))[1] >= 20 and hits_and_false(after, map(decoys, UNSEEN))[1] <= 4
    assert hits_and_false(before, map(relabelled, UNSEEN))[0] <= 28
    assert hits_and_false(after, map(relabelled, UNSEEN))[0] >= 34
    assert hits_and_false(after, map(toy_scene, UNSEEN))[0] >= 34


def test_an_added_view_finds_the_tilted_object(labelled, trained, tmp_path):
    model = train(labelled, out=tmp_path / "m.json", add_view=trained, tilt=45, effort=EFFORT)
    assert [view.pose.tilt for view in model.views] == [0, 45]
    tilted = [toy_scene(seed, tilt=45) for seed in UNSEEN]
    assert hits_and_false(load_model(trained), tilted)[0] <= 26
    assert hits_and_false(model, tilted)[0] >= 34
    assert hits_and_false(model, map(toy_scene, UNSEEN))[0] >= 34


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"class_name": "disc"}, "lack the model's cross, which it would forget"),
        ({"recipe": "cascade"}, "keeps its recipe"),
        ({"grey": True}, "keeps its recipe"),
    ],
)
def test_continuing_never_drops_a_class_or_the_verifier(labelled, trained, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        train(labelled, out=tmp_path / "m.json", continued=trained, **options)
