"""A view that learns one side of a pose, and that the scan runs mirrored for the other."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from labelled_sets import clutter, coco_text, save, write
from oracle import random_model, texture
from sparsecade.detect.cascade.grid import scales
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.model.schema import Pose, View
from sparsecade_trainer.material import prepare
from sparsecade_trainer.request import Request
from sparsecade_trainer.sampling.positives import Positives, Variation

WINDOW = (20, 20)
STEADY = Variation(turn=0, size=0, stretch=0, shift=0, blurred=0, relit=0, noisy=0, cut_off=0, dark_copies=0)
BARS = {"left": 4, "right": 28, None: 16}  # where a white bar starts in a box of 40 px, for each way that it faces


@pytest.fixture(scope="module")
def material(tmp_path_factory):
    folder, facings = tmp_path_factory.mktemp("facing"), list(BARS) * 6
    for seed, facing in enumerate(facings):
        image = clutter(seed) // 2
        image[44:76, 60 + BARS[facing] : 68 + BARS[facing]] = 255
        save(folder / f"{seed}.png", image)
    labels = json.loads(coco_text({f"{seed}.png": [(60, 40, 40, 40)] for seed in range(len(facings))}))
    for box, facing in zip(labels["annotations"], facings, strict=True):
        box |= {"facing": facing} if facing else {}
    return prepare([write(folder / "labels.json", json.dumps(labels))], window=WINDOW)


@pytest.mark.parametrize(
    ("pose", "thirds"), [(Pose(mirror=True, facing_left=True), {0}), (Pose(mirror=True), {0, 1, 2})]
)
def test_its_examples_are_the_turned_ones_all_facing_left(material, pose, thirds):
    scanner, rng = Scanner(WINDOW, [View(layers=[])]), np.random.default_rng(0)
    windows = Positives(material, pose, STEADY, 1).draw(scanner, 400, rng, held_out=False, coarse=False)
    found = {3 * int(patch.mean(axis=0).argmax()) // patch.shape[1] for step in windows.patches for patch in step}
    assert found == thirds


@pytest.mark.parametrize(
    ("added", "pose", "facing_is_known", "mirrored", "facing_left"),
    [
        (True, Pose(mirror=True), True, True, True),
        (True, Pose(mirror=True, tilt=25), False, True, False),
        (True, Pose(mirror=True), False, False, False),
        (True, Pose(tilt=25), True, False, False),  # the object is not symmetric
        (False, Pose(mirror=True), True, False, False),  # a first view learns every example
    ],
)
def test_which_views_are_one_sided(tmp_path, added, pose, facing_is_known, mirrored, facing_left):
    base = tmp_path / "base.json"
    base.write_bytes(random_model(0).encode())
    request = Request(tmp_path / "new.json", "default", None, pose, None, base if added else None, 0)
    view = request.views(facing_is_known)[-1]
    assert (view.mirrored, view.pose.facing_left) == (mirrored, facing_left)


@pytest.mark.parametrize("seed", range(3))
def test_a_mirrored_view_adds_what_the_plain_one_finds_in_the_mirrored_picture(seed):
    model, image = random_model(seed, coarse=0, fine=3), texture(seed, 48, 64)

    def hits(picture, mirrored):
        scanner = Scanner(model.window, [replace(model.views[0], mirrored=mirrored)])
        boxes = scanner.hits(picture, scales(model.window)[:4])["box"].tolist()
        return {(x, y, w, h) for x, y, w, h in boxes if 0 <= x <= 64 - w}

    plain = hits(image, False)
    reflected = {(64 - x - w, y, w, h) for x, y, w, h in hits(image[:, ::-1].copy(), False)}
    assert reflected - plain
    assert hits(image, True) == plain | reflected
