"""A data set that needs no download: drawn "no entry" signs among other shapes, with COCO labels."""

import json
from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT = 480, 320
SLOT = 160  # a sign stands alone in a square of this side
RED, WHITE = (40, 30, 200), (245, 245, 245)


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


def _add_sign(image: np.ndarray, slot: np.ndarray, rng: np.random.Generator) -> list[int]:
    """Draw a slightly tilted sign, and return its box."""
    radius = int(rng.integers(16, 50))
    x, y = (slot + rng.integers(radius, SLOT - radius, 2)).tolist()
    bar = cv2.boxPoints(((x, y), (1.4 * radius, 0.35 * radius), rng.normal(0, 4)))
    cv2.circle(image, (x, y), radius, WHITE, cv2.FILLED, cv2.LINE_AA)
    cv2.circle(image, (x, y), round(0.9 * radius), RED, cv2.FILLED, cv2.LINE_AA)
    cv2.fillConvexPoly(image, np.rint(bar).astype(np.int32), WHITE, cv2.LINE_AA)
    return [x - radius, y - radius, 2 * radius, 2 * radius]


def write_scenes(folder: Path, count: int, seed: int) -> Path:
    """Write `count` pictures with two signs each, and return the path of their labels."""
    rng = np.random.default_rng(seed)
    slots = np.mgrid[0:WIDTH:SLOT, 0:HEIGHT:SLOT].reshape(2, -1).T
    folder.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for index in range(count):
        image, name = _clutter(rng), f"scene-{index:03}.jpg"
        for slot in rng.choice(slots, 2, replace=False):
            box = _add_sign(image, slot, rng)
            annotations.append({"id": len(annotations), "image_id": index, "category_id": 1, "bbox": box})
        lit = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.5)) * rng.uniform(0.5, 1)
        noisy = np.clip(lit + rng.normal(0, 4, (HEIGHT, WIDTH, 1)), 0, 255).astype(np.uint8)
        (folder / name).write_bytes(cv2.imencode(".jpg", noisy)[1].tobytes())
        images.append({"id": index, "file_name": name, "width": WIDTH, "height": HEIGHT})
    labels = folder / "annotations.json"
    labels.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "sign"}]})
    )
    return labels
