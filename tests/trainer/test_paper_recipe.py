import itertools
import shutil

import cv2
import msgspec
import numpy as np
import pytest

from labelled_sets import clutter, coco_text, save, write
from sparsecade import Detector, InputError, read_image
from sparsecade.model.schema import LinearLayer, Pose
from sparsecade_trainer import train
from sparsecade_trainer.material import prepare
from sparsecade_trainer.recipes.paper.layers import bootstrap, train_layers, with_scoring_layer
from sparsecade_trainer.recipes.paper.samples import background_crops, object_windows
from sparsecade_trainer.sampling.windows import Windows
from sparsecade_trainer.selection.stage3 import distance
from synthetic_patches import backgrounds, objects, plain_values

SETS = objects(400, 0), backgrounds(400, 1), objects(400, 2), backgrounds(400, 3)


def windows(*sets):
    return [Windows([patches], [np.zeros(len(patches))]) for patches in sets]


def accepted(layers, patches):
    scores = [(layer, np.dot(layer.weights, plain_values(patches, layer.feature_array()))) for layer in layers]
    return np.all([score + layer.bias >= layer.threshold for layer, score in scores], axis=0)


def rows(features):
    return sorted(map(tuple, features.tolist()))


@pytest.fixture(scope="module")
def result():
    return train_layers(*windows(*SETS))


def test_the_layers_are_a_partition_of_the_third_stage(result):
    first, second, third = result.stages
    assert set(rows(third)) < set(rows(second)) < set(rows(first))
    assert rows(np.concatenate([layer.feature_array() for layer in result.layers])) == rows(third)
    assert len(result.layers) > 1
    assert all(len(layer.features) >= 3 and layer.carry == 0 for layer in result.layers)


def test_the_first_layer_starts_with_the_best_feature_and_distant_ones(result):
    features = result.layers[0].feature_array()
    assert (features[0] == result.stages[2][0]).all()
    assert all(distance(a, b[None]) > 8 for a, b in itertools.combinations(features, 2))


def test_layers_meet_the_targets_or_the_ending_says_so(result):
    positives, negatives = np.concatenate(SETS[::2]), np.concatenate(SETS[1::2])  # too few to validate on alone
    for layer in result.layers:
        passed = accepted([layer], positives)
        assert 0.995 <= passed.mean() < 1
        positives = positives[passed]
    short = [accepted([layer], negatives).mean() > 0.5 for layer in result.layers]
    assert not short[0]
    assert (f"{sum(short)} of the last {len(short)}" in result.ending) == any(short)


def test_the_recorded_rates_multiply_to_the_cascades(result):
    hits, false = np.prod([(rates.hit_rate, rates.false_rate) for rates in result.rates], axis=0)
    assert hits == pytest.approx(accepted(result.layers, SETS[2]).mean())
    assert false == pytest.approx(accepted(result.layers, SETS[3]).mean())
    assert accepted(result.layers, objects(500, 7)).mean() > 0.94
    assert accepted(result.layers, backgrounds(500, 8)).mean() < 0.2


def test_jobs_do_not_change_the_layers(result):
    assert train_layers(*windows(*SETS), jobs=2).layers == result.layers


@pytest.fixture(scope="module")
def false(result):
    decoys = objects(1500, 4)
    decoys[:, 7:, :3] -= 25
    decoys[:, 4:6, 4:6] += 30
    return decoys[accepted(result.layers, decoys)]


def test_the_bootstrap_appends_layers_that_remove_false_positives(result, false):
    longer = bootstrap(result, *windows(SETS[0], false[:400], SETS[2], false[400:800]))
    assert longer.layers[: len(result.layers)] == result.layers
    assert all(set(rows(layer.feature_array())) <= set(rows(result.stages[0])) for layer in longer.layers)
    assert accepted(longer.layers, false[800:]).mean() < 0.6
    assert accepted(longer.layers, SETS[2]).mean() > 0.94


def test_the_scoring_layer_holds_a_whole_selection_and_ranks_objects_over_false_positives(result, false):
    longer = with_scoring_layer(result, *windows(SETS[0], false[:400], SETS[2], false[400:800]))
    *earlier, last = longer.layers
    assert earlier == result.layers
    assert len(last.features) == longer.rates[-1].selected[2]
    fresh = objects(500, 9)
    right, wrong = (np.dot(last.weights, plain_values(each, last.feature_array())) for each in (fresh, false[800:]))
    assert (right[:, None] > wrong).mean() > 0.9
    assert accepted([last], fresh).mean() > 0.97


def test_an_easy_object_gets_no_layer_after_the_last_background():
    sets = [patches.copy() for patches in SETS]
    for patches in sets[::2]:
        patches[:, 2:8, 2:5] = 0
    found = train_layers(*windows(*sets))
    assert len(found.layers) == 1
    assert accepted(found.layers, sets[2]).mean() >= 0.995
    assert not accepted(found.layers, sets[3]).any()


def test_flat_patches_give_a_valid_layer_that_keeps_the_objects():
    flat = np.zeros((15, 6, 6), np.uint8)
    found = train_layers(*windows(flat, flat, flat[:0], flat[:0]))
    assert msgspec.json.decode(msgspec.json.encode(found.layers), type=list[LinearLayer]) == found.layers
    assert [(rates.hit_rate, rates.false_rate) for rates in found.rates] == [(1, 1)]
    assert "over half of their backgrounds" in found.ending


def test_a_missing_class_is_refused():
    with pytest.raises(InputError, match="both the object and the background"):
        train_layers(*windows(SETS[0], SETS[1][:0], SETS[2], SETS[3]))


@pytest.mark.parametrize(
    ("pose", "centre"),
    [
        (Pose(), (0.3, 0.2)),
        (Pose(mirror=True), (0.5, 0.2)),
        (Pose(tilt=90), (0.8, 0.3)),
        (Pose(margin=0.2), (0.357, 0.286)),
    ],
)
def test_object_windows_are_in_the_pose_at_every_step(tmp_path, pose, centre):
    for seed in range(12):
        image = clutter(seed) // 2
        image[42:54, 24:40] = 255
        save(tmp_path / f"{seed}.png", image)
    labels = write(tmp_path / "labels.json", coco_text({f"{seed}.png": [(20, 40, 40, 40)] for seed in range(12)}))
    material, rng = prepare([labels], window=(20, 20)), np.random.default_rng(0)
    for patches in object_windows(material, pose, rng, held_out=False, augmented=True).patches:
        moments = cv2.moments((patches > 160).mean(axis=0))
        found = (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) / patches.shape[:0:-1]
        assert found == pytest.approx(centre, abs=0.025)


def test_only_backgrounds_of_the_crops_size_are_single_windows(tmp_path):
    for seed in range(12):
        save(tmp_path / f"objects/{seed}.png", clutter(seed, 40, 20))
    for seed, size in enumerate([(40, 20), (44, 22), (20, 40), (200, 100)]):
        save(tmp_path / f"backgrounds/{seed}.png", clutter(100 + seed, *size))
    material = prepare([tmp_path / "objects"], [tmp_path / "backgrounds"])
    assert background_crops(material).tolist() == [True, True, False, False]


def test_the_cascade_on_cbcl_is_like_the_papers(data, tmp_path):
    tenth = {}
    for kind in ("faces", "non-faces"):
        paths = sorted((data / "faces/cbcl" / kind).iterdir())
        tenth[kind] = [read_image(path) for path in paths[5::10]]
        (tmp_path / kind).mkdir()
        for path in set(paths) - set(paths[5::10]):
            shutil.copy(path, tmp_path / kind)
    model = train(tmp_path / "faces", tmp_path / "non-faces", out=tmp_path / "m.json", recipe="paper", window=(19, 19))
    layers, detector = model.views[0].layers, Detector(model)
    assert 11 <= len(layers) <= 15
    assert sum(len(layer.features) for layer in layers) <= 60
    assert detector.classify(tenth["faces"]).mean() >= 0.88
    assert detector.classify(tenth["non-faces"]).mean() <= 0.025
