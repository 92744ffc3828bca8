"""Recall on the face sets, at default scan settings.

python benchmarks/accuracy.py DATA_FOLDER [--model NAME|FILE ...] [--peers]

As in `sparsecade eval --fit-boxes`, one shift and stretch first fits each detector's boxes to a set's style.
The peers take minutes, so their figures are stored, and later runs show them without --peers.
"""

import json
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from common import SMALLEST_FACE, add_models, frames, label, parser_for, print_table, store, stored
from peers import FACE_PEERS, HALF_YUNET, YUNET_THRESHOLD, Detect, peer
from sparsecade import Detector, read_image
from sparsecade.model.schema import DEFAULT_THRESHOLD
from sparsecade_trainer.datasets import Picture, read_dataset
from sparsecade_trainer.evaluation.figures import score_scenes
from sparsecade_trainer.evaluation.scoring import Scene

CORRIDOR, FDDB, MIT_CMU = "corridor", "FDDB 1-2", "MIT+CMU"
SETS = {  # the annotations, and the false detections at which recall is read
    CORRIDOR: ("video/corridor.json", 40),
    FDDB: ("faces/fddb-test", 57),
    MIT_CMU: ("faces/mit-cmu-test", 10),
}
PADDING, MIN_WIDTH = 16, 40  # of a FairFace crop, and of a box that counts as its face


def scene(picture: Picture, detect: Detect, image: np.ndarray) -> Scene:
    truth = np.array([each.box for each in picture.labels], float).reshape(-1, 4)
    return Scene.of(truth, np.array([each.ignore for each in picture.labels], bool), detect(image))


def scenes(annotations: Path, detect: Detect, every: int = 1) -> list[Scene]:
    """The detections and labels of every n-th photo of a set, or frame of a labelled video."""
    pictures = sorted(read_dataset([annotations]).pictures, key=lambda each: each.frame or 0)[::every]
    if pictures[0].frame is None:
        images = (read_image(picture.path, colour=True) for picture in pictures)
    else:
        images = frames(pictures[0].path, every)
    return [scene(picture, detect, image) for picture, image in zip(pictures, images, strict=True)]


def set_figures(data: Path, name: str, detect: Detect) -> dict[str, float]:
    """Recall at the set's count of false detections; recall and false detections at our default threshold."""
    path, false = SETS[name]
    figures = score_scenes(scenes(data / path, detect), DEFAULT_THRESHOLD, [false], fit_boxes=True)
    return {"at_false": figures.recall_at_false[false], "recall": figures.recall, "false": figures.false}


def group_recall(data: Path, detect: Detect) -> dict[str, float]:
    """The share of each FairFace group's faces that is found."""
    folder, found = data / "faces/fairface-test", defaultdict(list)
    for entry in json.loads((folder / "annotations.json").read_bytes())["images"]:
        image = cv2.copyMakeBorder(
            read_image(folder / entry["file_name"], colour=True), *[PADDING] * 4, cv2.BORDER_REPLICATE
        )
        found[entry["group"].replace("_", " ")].append(any(each.box[2] > MIN_WIDTH for each in detect(image)))
    return {group: float(np.mean(hits)) for group, hits in sorted(found.items())}


def model_figures(data: Path, model: str) -> dict:
    sizes = {CORRIDOR: SMALLEST_FACE}
    figures = {
        name: set_figures(data, name, Detector.load(model, threshold=0, min_size=sizes.get(name)).detect)
        for name in SETS
    }
    return figures | {"groups": group_recall(data, Detector.load(model).detect)}


def peer_figures(data: Path, name: str) -> dict:
    figures = {
        each: set_figures(data, each, peer(name, data, low_threshold=True, photos=each != CORRIDOR)) for each in SETS
    }
    if name == HALF_YUNET:  # a FairFace crop is too small to halve
        return figures
    return figures | {"groups": group_recall(data, peer(name, data, photos=True))}


def report(ours: dict[str, dict], peers: dict[str, dict]) -> None:
    everyone = ours | peers
    print_table(
        ["detector", *(f"{name} recall at {false} false" for name, (_, false) in SETS.items())],
        ([who, *(f"{each[name]['at_false']:.3f}" for name in SETS)] for who, each in everyone.items()),
    )
    print("At the default threshold:\n")
    print_table(
        ["model", *SETS],
        (
            [who, *("{recall:.3f} with {false} false".format(**each[name]) for name in SETS)]
            for who, each in ours.items()
        ),
    )
    print(f"Recall on FairFace by group, at default thresholds but for YuNet's, lowered to {YUNET_THRESHOLD}:\n")
    groups = {who: each["groups"] for who, each in everyone.items() if "groups" in each}
    rows = [[group, *(f"{each[group]:.3f}" for each in groups.values())] for group in next(iter(groups.values()), [])]
    gaps = [f"{max(each.values()) - min(each.values()):.3f}" for each in groups.values()]
    print_table(["group", *groups], [*rows, ["widest gap", *gaps]])


def main() -> None:
    parser = parser_for(__doc__)
    add_models(parser)
    parser.add_argument("--peers", action="store_true", help="measure the peers whose figures are not stored yet")
    options = parser.parse_args()
    peers = stored("peers")
    for name in FACE_PEERS:
        if options.peers and name not in peers:
            peers[name] = peer_figures(options.data, name)
            store("peers", peers)
    ours = {label(model): model_figures(options.data, model) for model in options.models}
    store("accuracy", stored("accuracy") | ours | peers)
    report(ours, peers)


if __name__ == "__main__":
    main()
