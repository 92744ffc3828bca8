"""A data set that needs no download: four kinds of drawn road sign among other shapes, with COCO labels."""

import json
from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT = 480, 320
SLOT = 160  # a sign stands alone in a square of this side
RED, BLUE, YELLOW, WHITE = (40, 30, 200), (190, 90, 10), (10, 190, 245), (245, 245, 245)

# Outlines, in a sign's radius from its centre.
DISC = np.array(cv2.ellipse2Poly((0, 0), (1000, 1000), 0, 0, 360, 10)) / 1000
DIAMOND = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])
BAR = np.array([(-0.7, -0.17), (0.7, -0.17), (0.7, 0.17), (-0.7, 0.17)])
ARROW = np.array([(-0.7, 0), (-0.1, -0.5), (-0.1, -0.15), (0.65, -0.15), (0.65, 0.15), (-0.1, 0.15), (-0.1, 0.5)])
SIGNS = {
    "no entry": (DISC, RED, BAR),
    "turn left": (DISC, BLUE, ARROW),
    "turn right": (DISC, BLUE, ARROW * (-1, 1)),
    "warning": (DIAMOND, YELLOW, 0.7 * BAR[:, ::-1]),
}


def _clutter(rng: np.random.Generator) -> np.ndarray:
    """Soft light, with discs, bars and boxes that are not signs."""
    image = cv2.resize(rng.integers(60, 220, (4, 6, 3), np.uint8), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    for shape in rng.integers(3, size=60):
        start = rng.integers((WIDTH, HEIGHT))
        end, colour = start + rng.integers(-70, 70, 2), rng.integers(256, size=3).tolist()
        if shape == 0:
            cv2.circle(image, start.tolist(), int(rng.integers(5, 35)), colour, cv2.FILLED, cv2.LINE_AA)
        elif shape == 1:
            cv2.line(image, start.tolist(), end.tolist(), colour, int(rng.integers(1, 9)), cv2.LINE_AA)
        else:
            cv2.rectangle(image, start.tolist(), end.tolist(), colour, cv2.FILLED)
    return image


def _add_sign(image: np.ndarray, kind: str, slot: np.ndarray, rng: np.random.Generator) -> list[int]:
    """Draw a slightly tilted sign, and return its box."""
    plate, colour, mark = SIGNS[kind]
    radius = int(rng.integers(18, 50))
    centre = slot + rng.integers(radius, SLOT - radius, 2)
    place = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 4), radius)[:, :2]
    rim, face, symbol = (np.rint(shape @ place + centre).astype(np.int32) for shape in (plate, 0.88 * plate, mark))
    for corners, paint in ((rim, WHITE), (face, colour), (symbol, WHITE)):
        cv2.fillPoly(image, [corners], paint, cv2.LINE_AA)
    return list(cv2.boundingRect(rim))


def write_scenes(folder: Path, count: int, seed: int) -> Path:
    """Write `count` pictures with three signs each, and return the path of their labels."""
    rng = np.random.default_rng(seed)
    slots = np.mgrid[0:WIDTH:SLOT, 0:HEIGHT:SLOT].reshape(2, -1).T
    folder.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for index in range(count):
        image, name = _clutter(rng), f"scene-{index:03}.jpg"
        for slot, kind in zip(rng.permutation(slots), rng.permutation(len(SIGNS))[:3].tolist(), strict=False):
            box = _add_sign(image, list(SIGNS)[kind], slot, rng)
            annotations.append({"id": len(annotations), "image_id": index, "category_id": kind, "bbox": box})
        lit = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.5)) * rng.uniform(0.5, 1)
        noisy = np.clip(lit + rng.normal(0, 4, (HEIGHT, WIDTH, 1)), 0, 255).astype(np.uint8)
        (folder / name).write_bytes(cv2.imencode(".jpg", noisy)[1].tobytes())
        images.append({"id": index, "file_name": name, "width": WIDTH, "height": HEIGHT})
    labels = folder / "annotations.json"
    categories = [{"id": number, "name": name} for number, name in enumerate(SIGNS)]
    labels.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return labels
