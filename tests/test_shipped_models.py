"""Floors under the shipped models' recall on the real data, a little below the figures of docs/benchmarks.md."""

import json
from collections import defaultdict

import cv2
import numpy as np
import pytest

from sparsecade import Detector, read_image
from sparsecade.model.loading import shipped_names
from sparsecade_trainer.evaluation import evaluate

# The labels, the false detections at which recall is read, and the smallest size.
SETS = {
    "fddb": ("faces/fddb-test", 57, None),
    "mit-cmu": ("faces/mit-cmu-test", 10, None),
    "corridor": ("video/corridor.json", 40, 24),
}
# Recall at that count; then, at the default threshold, the least recall and the most false detections.
FLOORS = {
    ("face", "fddb"): (0.865, 0.855, 35),
    ("face", "mit-cmu"): (0.93, 0.925, 12),
    ("face", "corridor"): (0.97, 0.965, 38),
    ("face-cascade", "fddb"): (0.81, 0.78, 30),
    ("face-cascade", "mit-cmu"): (0.915, 0.89, 10),
    ("face-any-pose", "fddb"): (0.88, 0.87, 30),
    ("face-any-pose", "mit-cmu"): (0.92, 0.92, 16),
}
# The recall of the worst FairFace group, and the widest gap between two groups.
GROUP_BOUNDS = {"face": (0.97, 0.03), "face-any-pose": (0.97, 0.025)}


def test_every_shipped_detector_has_a_floor():
    """`eyes` is for the inside of a face, and is tested with the eye finder."""
    assert {model for model, _ in FLOORS} | {"person", "eyes"} == set(shipped_names())


@pytest.mark.parametrize(("model", "name"), FLOORS)
def test_recall(data, model, name):
    (labels, false, min_size), (at_false, at_default, max_false) = SETS[name], FLOORS[model, name]
    detector = Detector.load(model, min_size=min_size)
    figures, _ = evaluate(detector, [data / labels], false_counts=[false], fit_boxes=True)
    assert figures.recall_at_false[false] >= at_false
    assert figures.recall >= at_default
    assert figures.false <= max_false


def test_person(data):
    figures, _ = evaluate(Detector.load("person"), [data / "pedestrians/inria-test"])
    assert figures.ap50 >= 0.86


@pytest.mark.parametrize("model", GROUP_BOUNDS)
def test_recall_in_every_fairface_group(data, model):
    folder, detector, found = data / "faces/fairface-test", Detector.load(model), defaultdict(list)
    for entry in json.loads((folder / "annotations.json").read_bytes())["images"]:
        image = cv2.copyMakeBorder(read_image(folder / entry["file_name"]), 16, 16, 16, 16, cv2.BORDER_REPLICATE)
        found[entry["group"]].append(any(each.box[2] > 40 for each in detector.detect(image)))
    recalls, (min_recall, max_gap) = [np.mean(hits) for hits in found.values()], GROUP_BOUNDS[model]
    assert min(recalls) >= min_recall
    assert max(recalls) - min(recalls) <= max_gap
