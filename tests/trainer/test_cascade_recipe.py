"""The recipes that train a cascade alone, from end to end."""

import json
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from PIL import Image

from labelled_sets import badge, clutter, coco_text, save, scene, write
from sparsecade import Detector, InputError
from sparsecade.cli import main
from sparsecade.detect.boxes import iou
from sparsecade.model.loading import load_model
from sparsecade.model.schema import UNNAMED, LinearLayer, TableLayer
from sparsecade_trainer import training
from sparsecade_trainer.recipes.cascade import plan, recipe
from sparsecade_trainer.recipes.checkpoint import Cascade, Checkpoint

WINDOW = (12, 12)
train = partial(training.train, recipe="cascade")


@pytest.fixture(scope="module", autouse=True)
def small_plans():
    """The real plans, cut to a size that trains in a few seconds."""

    def small(goals):
        return [goal._replace(samples=1000, budget=6e6, features=min(goal.features, 12)) for goal in goals]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe, "plan", lambda objects: small(plan.plan(objects)[::6]))
        patch.setattr(recipe, "plan_added", lambda objects: small(plan.plan_added(objects)[::6]))
        patch.setattr(recipe, "plan_continued", lambda objects: small(plan.plan_continued(objects)[:2]))
        yield


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder, boxes = tmp_path_factory.mktemp("labelled"), {}
    for seed in range(25):
        image, boxes[f"{seed}.png"] = scene(seed)
        save(folder / f"{seed}.png", image)
    return write(folder / "labels.json", coco_text(boxes))


@pytest.fixture(scope="module")
def trained(labelled, tmp_path_factory):
    out = tmp_path_factory.mktemp("model") / "badge.json"
    train(labelled, out=out, window=WINDOW, jobs=2)
    return out


def found_and_false(model, pictures, overlap=0.6):
    detector, found, false = Detector.load(model), 0, 0
    for image, boxes in pictures:
        detections = np.array([each.box for each in detector.detect(image)]).reshape(-1, 4)
        matches = iou(detections, np.array(boxes).reshape(-1, 4)) > overlap
        found, false = found + matches.any(axis=0).sum(), false + (~matches.any(axis=1)).sum()
    return found, false


def test_a_trained_model_finds_new_objects_and_records_its_training(trained):
    assert found_and_false(trained, map(scene, range(100, 110))) == (20, 0)
    model = load_model(trained)
    (run,), (view,) = model.training, model.views
    assert (run.recipe, run.seed, run.objects, len(run.layers)) == ("cascade", 0, 50, len(view.layers))
    assert all(isinstance(layer, TableLayer) for layer in view.layers)
    assert view.layers[0].coarse and not view.layers[-1].coarse
    assert sorted(path.name for path in trained.parent.iterdir()) == ["badge.html", "badge.json"]


def test_the_seed_alone_decides_the_model(labelled, trained, tmp_path):
    train(labelled, out=tmp_path / "one.json", window=WINDOW, jobs=1)
    assert (tmp_path / "one.json").read_bytes() == trained.read_bytes()
    assert train(labelled, out=tmp_path / "other.json", window=WINDOW, seed=1).views != load_model(trained).views


def test_a_stopped_run_harms_nothing_and_resumes_to_the_same_model(labelled, trained, tmp_path, monkeypatch, capsys):
    out, earlier, save_checkpoint = tmp_path / "badge.json", load_model("face").encode(), Checkpoint.save
    out.write_bytes(earlier)

    def save_and_stop(self):
        save_checkpoint(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        train(labelled, out=out, window=WINDOW)
    assert out.read_bytes() == earlier
    train(labelled, out=out, window=WINDOW)
    assert "from the checkpoint, after layer 1" in capsys.readouterr().err
    assert out.read_bytes() == trained.read_bytes()


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_not_taken_up(tmp_path):
    first = Checkpoint(tmp_path / "c", "one")
    first.cascades[0] = Cascade(ending="done")
    first.save()
    assert Checkpoint(tmp_path / "c", "one").cascades[0].ending == "done"
    assert Checkpoint(tmp_path / "c", "two").cascades == {}
    (tmp_path / "c").write_bytes((tmp_path / "c").read_bytes()[:-5])
    assert Checkpoint(tmp_path / "c", "one").cascades == {}


def decoys(seed):
    """A picture with badges whose centre is grey, and no real one."""
    image, boxes = scene(seed)
    for x, y, side, _ in boxes:
        image[y + side * 3 // 8 : y + side * 5 // 8, x + side * 3 // 8 : x + side * 5 // 8] = 110
    return image, []


def test_continuing_appends_layers_that_remove_a_scenes_false_alarms(labelled, trained, tmp_path, capsys):
    for seed in range(200, 230):
        save(tmp_path / "footage" / f"{seed}.png", decoys(seed)[0])
    out = tmp_path / "more.json"
    before = replace(load_model(trained), version=1, classes=UNNAMED)
    (released := tmp_path / "released.json").write_bytes(before.encode())
    after = training.train(labelled, tmp_path / "footage", out=out, continued=released)  # no recipe is named
    assert after.verifier is None
    assert after.views[0].layers[: len(before.views[0].layers)] == before.views[0].layers != after.views[0].layers
    assert "(before: " in capsys.readouterr().err
    assert found_and_false(trained, map(decoys, range(300, 310)))[1] >= 10
    assert found_and_false(out, map(decoys, range(300, 310)))[1] <= 1
    assert found_and_false(out, map(scene, range(100, 110)))[0] >= 19


def test_an_added_view_finds_the_tilted_object_and_its_mirror_image(labelled, trained, tmp_path):
    def tilted(seed):
        image = clutter(seed)
        turned = Image.fromarray(badge(40)).rotate(25 if seed % 2 else -25, Image.BILINEAR, True, fillcolor=128)
        image[30 : 30 + turned.height, 60 : 60 + turned.width] = turned
        return image, [(60 + turned.width / 2 - 20, 30 + turned.height / 2 - 20, 40, 40)]

    model = train(labelled, out=tmp_path / "tilted.json", add_view=trained, tilt=25, mirror=True)
    assert [(view.mirrored, view.pose.tilt) for view in model.views] == [(False, 0), (True, 25)]
    found, false = found_and_false(tmp_path / "tilted.json", map(tilted, range(6)))
    assert found == 6 > found_and_false(trained, map(tilted, range(6)))[0]
    assert false <= 1


def test_the_paper_recipe_gives_small_linear_layers(labelled, tmp_path):
    model = train(labelled, out=tmp_path / "paper.json", recipe="paper", window=WINDOW)
    assert model.min_hits == 4
    assert all(
        isinstance(layer, LinearLayer) and not layer.carry and not layer.coarse for layer in model.views[0].layers
    )
    assert found_and_false(tmp_path / "paper.json", map(scene, range(100, 105)), overlap=0.5)[0] >= 8


def test_the_command_trains_past_a_broken_file_and_exits_with_1(labelled, tmp_path):
    write(tmp_path / "backgrounds/broken.jpg", "not a picture")
    save(tmp_path / "backgrounds/fine.png", clutter(500))
    out = str(tmp_path / "m.json")
    arguments = [
        "train",
        str(labelled),
        "--backgrounds",
        str(tmp_path / "backgrounds"),
        "--recipe=cascade",
        "--window",
        "12X12",
        "--out",
        out,
    ]
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "broken.jpg" in result.stderr
    facts = json.loads(CliRunner().invoke(main, ["info", out, "--json"]).stdout)
    assert facts["window"] == [12, 12]
    assert facts["layers"] == [len(layer.features) for layer in load_model(out).views[0].layers]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": "model.onnx"}, "ends in .json"),
        ({"out": "notes.json"}, "is not a model"),
        ({"out": "index.json"}, "is not a training report"),
        ({"window": (3, 500)}, "sides"),
        ({"continued": "face-cascade", "tilt": 10}, "own tilt"),
        ({"continued": "face-cascade", "window": (30, 30)}, "24x24"),
        ({"continued": "face-cascade"}, "hardly any of these objects"),
    ],
)
def test_a_wrong_request_is_refused_and_loses_nothing(labelled, tmp_path, options, cause):
    kept = [write(tmp_path / name, "mine") for name in ("notes.json", "index.html")]
    options["out"] = tmp_path / options.get("out", "model.json")
    with pytest.raises(InputError, match=cause):
        train(labelled, **options)
    assert [path.read_text() for path in kept] == ["mine", "mine"]


def test_crops_need_backgrounds_that_are_not_flat(tmp_path):
    for seed in range(12):
        save(tmp_path / "crops" / f"{seed}.png", clutter(seed, 30, 30))
    with pytest.raises(InputError, match="add --backgrounds"):
        train(tmp_path / "crops", out=tmp_path / "m.json")
    save(tmp_path / "flat/wall.png", np.full((200, 200), 128, np.uint8))
    with pytest.raises(InputError, match="not flat"):
        train(tmp_path / "crops", tmp_path / "flat", out=tmp_path / "m.json")
