import json
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from labelled_sets import badge, badge_model, clutter, coco_text, save, scene, write, write_scenes, write_video
from sparsecade.cli import main
from sparsecade.detect.detections import Detections
from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError
from sparsecade.io.images import read_image
from sparsecade_trainer.evaluation.figures import score_scenes
from sparsecade_trainer.evaluation.measure import evaluate
from sparsecade_trainer.evaluation.scoring import FALSE, IGNORED, Curve, Scene, match


@pytest.fixture
def run(tmp_path_factory):
    (model := tmp_path_factory.mktemp("model") / "badge.json").write_bytes(badge_model().encode())
    return lambda *arguments: CliRunner().invoke(main, ["eval", *map(str, arguments), "--model", str(model)])


@pytest.fixture(scope="module")
def referee(data):
    if not (path := data.parent / "tools/score.py").exists():
        pytest.skip("the data folder has no reference scorer beside it")
    return runpy.run_path(str(path))


def test_an_object_is_hit_once_and_ignored_boxes_excuse():
    truth = np.array([[0, 0, 10, 10], [50, 0, 10, 10.0]])
    found = np.array([[1, 0, 10, 10], [0, 0, 10, 10], [55, 0, 10, 10], [90, 0, 10, 10.0]])
    assert match(Scene(truth, np.array([False, True]), found, np.ones(4))).tolist() == [0, FALSE, IGNORED, FALSE]


def test_figures_of_a_curve_worked_by_hand():
    curve = Curve.of(np.array([0.9, 0.7, 0.5]), np.array([0.8, 0.5]), objects=4)
    assert [curve.recall[curve.at_false(n)] for n in (0, 1, 2)] == [0.25, 0.5, 0.75]  # a tie cannot be split
    assert [curve.threshold_for(n) for n in (0, 1, 2)] == pytest.approx([0.85, 0.6, 0.25])
    assert curve.average_precision() == pytest.approx((1 + 2 / 3 + 3 / 5) / 4)
    assert (curve.hits[curve.at_threshold(0.7)], curve.false[curve.at_threshold(0.7)]) == (2, 1)


@pytest.mark.parametrize(
    ("objects", "others", "rate"), [([2, 3], [0, 1], 0), ([1, 3, 4, 5], [-2, -1, 0, 2], 0.25), ([1, 1], [1], 0.5)]
)
def test_equal_error_rate(objects, others, rate):
    assert Curve.of(np.array(objects), np.array(others), len(objects)).equal_error_rate() == pytest.approx(rate)


@given(st.integers(0, 9999), st.booleans())
def test_random_output_scores_as_the_referee_does(referee, seed, fit):
    rng, scenes = np.random.default_rng(seed), []
    for _ in range(12):
        truth = rng.uniform((0, 0, 20, 20), (60, 60, 40, 40), (rng.integers(5), 4))
        found = np.repeat(truth, rng.integers(3, size=len(truth)), axis=0)
        found += rng.normal(2, 3, found.shape)
        scores = np.sort(rng.random(len(found)).round(1))[::-1]
        scenes.append(Scene(truth, rng.random(len(truth)) < 0.2, rng.permutation(found), scores))
    truth = {key: np.c_[each.truth, each.ignore] for key, each in enumerate(scenes)}
    found = {key: np.c_[each.found, each.scores] for key, each in enumerate(scenes)}
    expected = referee["score"](truth, found, [0, 2, 5], fit=fit)
    ours = score_scenes(scenes, 0, [0, 2, 5], fit_boxes=fit)
    assert ours.recall_at_false == pytest.approx(expected["recall_at_false"], abs=6e-4)
    assert (ours.objects, ours.false, round(ours.recall, 3)) == tuple(map(expected.get, ["objects", "false", "recall"]))


@given(st.integers(0, 9999))
def test_random_classes_get_the_referees_average_precision(data, referee, tmp_path_factory, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(data.parent / "tools")
        mean_ap = runpy.run_path(str(data.parent / "tools/mean_ap.py"))["mean_ap"]
    rng, names = np.random.default_rng(seed), np.array(["a", "b", "c"], object)
    scenes, labelled, lines = [], {}, []
    for number in range(8):
        truth, classes = rng.uniform((0, 0, 20, 20), (60, 60, 40, 40), (6, 4)), np.arange(6) % 3
        rows = rng.integers(6, size=rng.integers(9))
        found, scores = truth[rows] + rng.normal(0, 2, (len(rows), 4)), np.sort(rng.random(len(rows)).round(1))[::-1]
        labels = names[(classes[rows] + (rng.random(len(rows)) < 0.2)) % 3]
        scenes.append(Scene(truth, (rng.random(6) < 0.2) & (number > 0), found, scores, names[classes], labels))
        labelled[f"{number}.png"] = [(*box, int(index)) for box, index in zip(truth.tolist(), classes, strict=True)]
        detections = [
            {"box": b, "score": s, "label": n} for b, s, n in zip(found.tolist(), scores, labels, strict=True)
        ]
        lines.append(json.dumps({"source": f"{number}.png", "frame": 0, "detections": detections}))
    coco = json.loads(coco_text(labelled, classes=names))
    for annotation, ignore in zip(coco["annotations"], np.concatenate([s.ignore for s in scenes]), strict=True):
        annotation["iscrowd"] = int(ignore)
    expected = mean_ap(write(tmp_path_factory.getbasetemp() / "random.json", json.dumps(coco)), lines)
    ours = score_scenes(scenes, 0, classes=list(names))
    assert {name: each.ap50 for name, each in ours.classes.items()} == pytest.approx(expected.pop("classes"), abs=6e-4)
    assert {key: getattr(ours, key) for key in expected} == pytest.approx(expected, abs=6e-4)


def fixed_detector(classes, rows):
    """Finds the same in every picture: for each row of x, score and label, a 9x9 box."""
    boxes = np.array([(x, 0, 9, 9) for x, _, _ in rows]).reshape(-1, 4)
    found = Detections(boxes, np.array([row[1] for row in rows]), np.array([row[2] for row in rows], object))
    return SimpleNamespace(classes=classes, threshold=0.5, needs_colour=False, find=lambda image, threshold: found)


@pytest.fixture
def parts(tmp_path):
    """Two nuts at x = 0 and 20, and bolts at 40 and 60."""
    save(tmp_path / "a.png", clutter(0))
    boxes = [(20 * index, 0, 9, 9, index // 2) for index in range(4)]
    return write(tmp_path / "a.json", coco_text({"a.png": boxes}, classes=("nut", "bolt")))


def test_each_class_has_its_figures_and_confusions_are_counted(parts):
    rows = [(0, 0.9, "nut"), (20, 0.8, "bolt"), (42, 0.7, "bolt"), (60, 0.4, "bolt"), (100, 0.2, "nut")]
    figures, problems = evaluate(fixed_detector(("nut", "bolt"), rows), parts)
    nut, bolt = figures.classes["nut"], figures.classes["bolt"]
    assert (nut.recall, nut.precision, nut.ap50, nut.ap75) == (0.5, 1, 0.5, 0.5)
    assert (bolt.recall, bolt.precision, bolt.ap50, bolt.ap75) == pytest.approx((0.5, 0.5, 2 / 3, 1 / 6))
    assert (figures.ap50, figures.average_precision, figures.ap75) == pytest.approx((7 / 12, 7 / 12, 1 / 3))
    assert (figures.f1, figures.best_f1, figures.best_threshold) == pytest.approx((4 / 7, 0.75, 0.3))
    assert (figures.confusions, problems) == ({"nut": {"bolt": 1}}, [])


@pytest.mark.parametrize(
    ("classes", "choices", "recalls", "note"),
    [
        (("object",), ["bolt"], {"bolt": 0.5}, ""),
        (("object",), ["part=nut,bolt"], {"part": 0.5}, ""),
        (("Nut",), [], {"nut": 0.5}, "left out 'bolt'"),
        (("nut", "bolt"), ["part=nut,bolt"], {"part": 0.5}, ""),
        (("nut", "bolt"), ["bolt"], {"bolt": 0.5}, ""),
        (("nut", "screw"), ["nut", "screw=bolt"], {"nut": 0.5, "screw": 0.5}, ""),
        (("nut", "washer", "bolt"), [], {"nut": 0.5, "bolt": 0.5}, "no labels of 'washer'"),
    ],
)
def test_the_models_classes_are_paired_with_the_labels(parts, classes, choices, recalls, note):
    detector = fixed_detector(classes, [(0, 0.9, classes[0]), (40, 0.9, classes[-1])])
    figures, problems = evaluate(detector, parts, class_name=choices)
    assert {name: each.recall for name, each in figures.classes.items()} == recalls
    assert [note in problem.text for problem in problems] == [True] * bool(note)


@pytest.mark.parametrize(("classes", "cause"), [(("object",), "Pick one with"), (("cat", "dog"), "the model finds")])
def test_classes_that_cannot_be_paired_are_refused(parts, classes, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(fixed_detector(classes, []), parts)


def test_the_command_prints_classes_and_confusions(parts, run, monkeypatch):
    detector = fixed_detector(("nut", "bolt"), [(0, 0.9, "nut"), (20, 0.8, "bolt")])
    monkeypatch.setattr("sparsecade_trainer.cli.evaluate.load_detector", lambda *_, **__: detector)
    lines = [line.split() for line in run(parts).stdout.splitlines()]
    assert ["nut", "2", "50.0%", "100.0%", "0.667", "0.667", "0.500", "0.500"] in lines
    assert ["1", "nut", "taken", "for", "bolt"] in lines
    assert json.loads(run(parts, "--json", "--class", "nut").stdout)["classes"]["nut"]["ap75"] == 0.5


def test_the_face_model_scores_as_the_referee_does(data, referee):
    labels, detector = data / "faces/mit-cmu-test/annotations.json", Detector.load("face", threshold=0)
    truth = referee["read_truth"](labels)
    found = {
        key: np.reshape(
            [[*d.box, d.score] for d in detector.detect(read_image(labels.parent / "images" / key[0]))], (-1, 5)
        )
        for key in truth
    }
    for fit in False, True:
        expected = referee["score"](truth, found, [0, 10, 50], fit=fit)
        ours, _ = evaluate(detector, [labels], false_counts=[0, 10, 50], fit_boxes=fit)
        assert ours.recall_at_false == pytest.approx(expected["recall_at_false"], abs=6e-4)
        assert (ours.objects, ours.false) == (511, expected["false"])


def test_scenes_with_an_unlabelled_object_and_a_broken_file(tmp_path, run):
    write_scenes(tmp_path / "set", form="yolo")
    save(tmp_path / "more/a.png", scene(9)[0])
    write(tmp_path / "more/broken.jpg", "x")
    result = run(tmp_path / "set", "--backgrounds", tmp_path / "more", "--json")
    figures = json.loads(result.stdout)
    assert [figures[key] for key in ("pictures", "objects", "recall", "false", "precision")] == [5, 8, 1, 2, 0.8]
    assert (result.exit_code, "broken.jpg" in result.stderr) == (1, True)
    result = run(tmp_path / "set")
    assert (result.exit_code, "recall 100.0%, precision 100.0%, 0 false" in result.stdout) == (0, True)


def test_boxes_count_as_they_are_unless_fitted(tmp_path, run):
    boxes = write_scenes(tmp_path)
    tall = {name: [(x, y, w, 2.6 * h) for x, y, w, h in rows] for name, rows in boxes.items()}
    write(tmp_path / "annotations.json", coco_text(tall))
    assert json.loads(run(tmp_path, "--json").stdout)["recall"] == 0
    assert json.loads(run(tmp_path, "--json", "--fit-boxes").stdout)["recall"] == 1
    assert "With --fit-boxes the recall is 100.0%" in run(tmp_path).stdout


def test_labelled_frames_of_a_video(tmp_path, run):
    write_video(tmp_path / "clip.avi", [scene(seed)[0] for seed in range(6)])
    coco = json.loads(coco_text({frame: scene(frame)[1] for frame in (4, 1)}))
    for image in coco["images"]:
        image |= {"frame": image["file_name"], "file_name": "clip.avi"}
    figures = json.loads(run(write(tmp_path / "clip.json", json.dumps(coco)), "--json").stdout)
    assert (figures["pictures"], figures["recall"], figures["false"]) == (2, 1, 0)


def test_crops_are_classified_as_single_windows(tmp_path, run):
    half = np.vstack([badge(48)[:32], np.full((16, 48), 30, np.uint8)])  # passes the first layer only
    for number in range(4):
        save(tmp_path / f"yes/{number}.png", half if number == 0 else badge(48))
        save(tmp_path / f"no/{number}.png", clutter(number, 48, 48) // 4 + np.arange(48, dtype=np.uint8) * 3)
    figures = json.loads(run(tmp_path / "yes", "--backgrounds", tmp_path / "no", "--json").stdout)
    assert figures == {"objects": 4, "backgrounds": 4, "hit_rate": 0.75, "false_rate": 0, "equal_error_rate": 0}
    save(tmp_path / "no/large.png", np.tile(badge(48), (2, 2)))
    figures = json.loads(run(tmp_path / "yes", "--backgrounds", tmp_path / "no", "--json").stdout)
    assert (figures["backgrounds"], figures["false_rate"]) == (8, 0.5)
    assert "add --backgrounds" in run(tmp_path / "yes").stdout


def test_bad_calls(tmp_path, run):
    assert run().exit_code == run(tmp_path, "--iou", "0").exit_code == 2
    for path in tmp_path, tmp_path / "missing":
        result = run(path)
        assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)


def test_sizes_that_leave_no_box_are_a_wrong_call(run, tmp_path):
    result = run(tmp_path, "--min-size", 60, "--max-size", 40)
    assert (result.exit_code, "--max-size is 40" in result.output) == (2, True)
