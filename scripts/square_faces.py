"""Redraw a COCO set's face boxes as squares from forehead to chin, which is how the shipped face models box a face.

    python scripts/square_faces.py ANNOTATIONS.json OUT.json

One shift and one stretch are fitted, from the labelled boxes to those that `face-cascade` finds on the same faces.
"""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from sparsecade import Detector, read_image
from sparsecade.detect.boxes import iou

FITTED_PHOTOS = 300
MIN_SIDE = 21  # a smaller face is neither an example nor a background
MARGIN = 0.04  # that `face-cascade` was trained with; training adds it again


def fitted_style(boxes_by_path: dict[Path, list]) -> np.ndarray:
    """The median shift of the centre and the side of the square, in sizes of the labelled box."""
    detector, moves = Detector.load("face-cascade"), []
    for path, boxes in list(boxes_by_path.items())[:: -(-len(boxes_by_path) // FITTED_PHOTOS)]:
        labelled, found = np.array(boxes, float), detector.find(read_image(path, colour=False)).boxes
        for i, j in np.argwhere(iou(labelled, found) > 0.5):
            shift = found[j, :2] + found[j, 2:] / 2 - labelled[i, :2] - labelled[i, 2:] / 2
            moves.append([*shift / labelled[i, 2:], found[j, 2] / (1 + 2 * MARGIN) / size_of(labelled[i])])
    return np.median(moves, axis=0)


def size_of(box: np.ndarray) -> float:
    """Mostly the height, which a turn of the head leaves alone."""
    return float(box[2] ** 0.25 * box[3] ** 0.75)


def main(source: Path, out: Path) -> None:
    coco = json.loads(source.read_text())
    paths = {image["id"]: source.parent / image["file_name"] for image in coco["images"]}
    boxes_by_path = defaultdict(list)
    for mark in coco["annotations"]:
        if not mark["iscrowd"]:
            boxes_by_path[paths[mark["image_id"]]].append(mark["bbox"])
    style = fitted_style(boxes_by_path)
    for mark in coco["annotations"]:
        box = np.array(mark["bbox"], float)
        side = style[2] * size_of(box)
        mark["bbox"] = [*(box[:2] + box[2:] * (0.5 + style[:2]) - side / 2).round(1), round(side, 1), round(side, 1)]
        mark["iscrowd"] = int(mark["iscrowd"] or side < MIN_SIDE)
    for image in coco["images"]:
        image["file_name"] = os.path.relpath(paths[image["id"]], out.parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(coco))
    print("Shifted by {:.2f} and {:.2f}, and stretched by {:.2f}".format(*style))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
