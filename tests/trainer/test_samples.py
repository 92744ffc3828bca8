import cv2
import numpy as np
import pytest

from labelled_sets import clutter, coco_text, save, write
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.model.schema import Pose, View
from sparsecade_trainer.material import prepare
from sparsecade_trainer.sampling.hard_negatives import Miner
from sparsecade_trainer.sampling.positives import Positives, Variation

WINDOW = (20, 20)
STEADY = Variation(turn=0, size=0, stretch=0, shift=0, blurred=0, relit=0, noisy=0, cut_off=0, dark_copies=0)


@pytest.fixture(scope="module")
def material(tmp_path_factory):
    """Dim pictures, each with a box that holds a white bar in its upper left."""
    folder, boxes = tmp_path_factory.mktemp("bars"), {}
    for seed in range(12):
        image, x = clutter(seed) // 2, 20 + 9 * seed
        image[42:54, x + 4 : x + 20] = 255
        save(folder / f"{seed}.png", image)
        boxes[f"{seed}.png"] = [(x, 40, 40, 40)]
    return prepare([write(folder / "labels.json", coco_text(boxes))], window=WINDOW)


@pytest.mark.parametrize(
    ("pose", "centre"),
    [
        (Pose(), (0.3, 0.2)),
        (Pose(mirror=True), (0.5, 0.2)),
        (Pose(tilt=90), (0.8, 0.3)),
        (Pose(margin=0.2), (0.357, 0.286)),
    ],
)
def test_positives_show_the_object_in_the_window_at_every_step(material, pose, centre):
    scanner, rng = Scanner(WINDOW, [View(layers=[])]), np.random.default_rng(0)
    windows = Positives(material, pose, STEADY, 1).draw(scanner, 2000, rng, held_out=False, coarse=False)
    for patches in windows.patches:
        moments = cv2.moments((patches > 160).mean(axis=0))
        found = (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) / patches.shape[:0:-1]
        assert found == pytest.approx(centre, abs=0.025)


def test_mining_is_bounded_and_keeps_away_from_the_objects(material):
    scanner, rng = Scanner(WINDOW, [View(layers=[])]), np.random.default_rng(0)
    windows, pixels = Miner(material.backgrounds, material.window, 1).mine(
        scanner, 10**6, 8e6, rng, held_out=False, coarse=True
    )
    assert 8e6 <= pixels < 16e6
    assert windows.size > 1000
    for patches in windows.patches:
        small = np.array([cv2.resize(patch, (20, 20), interpolation=cv2.INTER_AREA) for patch in patches], float)
        bar, rest = (
            np.maximum(small[:, 2:6, 3:9].min((1, 2)), small[:, 2:6, 11:17].min((1, 2))),
            small[:, [0, *range(9, 20)]].max((1, 2)),
        )
        assert (bar > 2 * rest + 10).mean() < 0.002
