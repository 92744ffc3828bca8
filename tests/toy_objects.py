"""Drawn scenes with coloured objects of several shapes, which the default recipe learns in seconds."""

import cv2
import numpy as np

from labelled_sets import coco_text, save, write
from sparsecade import Detector
from sparsecade.detect.boxes import iou

WIDTH, HEIGHT = 192, 128
SLOT = 96  # an object stands alone in a strip of this width
WHITE, BLACK, RED, BLUE = (240, 240, 240), (20, 20, 20), (40, 40, 210), (230, 130, 40)
ASPECTS = {"tall": 1 / 3, "wide": 3}


def sprite(kind, side):
    """A light plate with a dark rim and the kind's mark. `side` is the root of its area."""
    image = np.full((96, 96, 3), WHITE, np.uint8)
    cv2.rectangle(image, (0, 0), (95, 95), BLACK, 12)
    if kind == "disc":
        cv2.circle(image, (48, 48), 30, RED, cv2.FILLED)
    elif kind == "cross":
        image[38:58, 14:82] = image[14:82, 38:58] = BLUE
    elif kind in ("left", "right"):
        cv2.fillConvexPoly(image, np.array([(14, 48), (78, 14), (78, 82)]), BLACK)
        image = image[:, ::-1] if kind == "right" else image
    else:
        image[30:66, 30:66] = BLACK
    stretch = ASPECTS.get(kind, 1) ** 0.5
    return cv2.resize(image, (round(side * stretch), round(side / stretch)), interpolation=cv2.INTER_AREA)


def backdrop(rng):
    """Soft colours, with a few lines."""
    image = cv2.resize(rng.integers(70, 190, (4, 6, 3), np.uint8), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    for start, end in rng.integers((WIDTH, HEIGHT), size=(6, 2, 2)).tolist():
        cv2.line(image, start, end, rng.integers(256, size=3).tolist(), int(rng.integers(1, 5)), cv2.LINE_AA)
    return image


def toy_scene(seed, kinds=("disc", "cross"), tilt=0):
    """A BGR picture with up to two objects, and their boxes as x, y, w, h and the index of the kind."""
    rng = np.random.default_rng(seed)
    image, boxes = backdrop(rng), []
    for slot in range(2 * bool(kinds)):
        index = (seed + slot) % len(kinds)
        plate = sprite(kinds[index], rng.integers(28, 44))
        height, width = plate.shape[:2]
        x, y = slot * SLOT + int(rng.integers(8, SLOT - width - 7)), int(rng.integers(8, HEIGHT - height - 7))
        place = cv2.getRotationMatrix2D((width / 2, height / 2), -tilt, 1) + np.array([[0, 0, x], [0, 0, y]])
        cv2.warpAffine(plate, place, (WIDTH, HEIGHT), image, borderMode=cv2.BORDER_TRANSPARENT)
        boxes.append((x, y, width, height, index))
    return image, boxes


def write_toys(folder, scenes, classes=("disc", "cross")):
    """Write (image, boxes) pairs as a COCO set, and return its folder."""
    boxes = {}
    for number, (image, rows) in enumerate(scenes):
        boxes[f"{number}.png"] = rows
        save(folder / f"{number}.png", image[..., ::-1])
    write(folder / "labels.json", coco_text(boxes, (WIDTH, HEIGHT), classes))
    return folder


def hits_and_false(model, scenes, classes=("disc", "cross")):
    """How many objects the model finds under their own class, and how many other detections it makes."""
    detector, hits, false = Detector(model), 0, 0
    for image, boxes in scenes:
        found, truth = detector.find(image), np.array(boxes, int).reshape(-1, 5)
        named = found.labels[:, None] == np.array(classes, object)[truth[:, 4]]
        matched = ((iou(found.boxes, truth[:, :4]) >= 0.5) & named).any(axis=0).sum()
        hits, false = hits + int(matched), false + len(found) - int(matched)
    return hits, false
