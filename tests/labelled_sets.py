"""Small scenes with a striped object, written as each labelling tool would, and a model that finds the object."""

import json

import cv2
import numpy as np
from PIL import Image

from sparsecade.model.schema import LinearLayer, Model, View

WIDTH, HEIGHT = 200, 120


def badge(side):
    """A light square with a dark cross."""
    image = np.full((48, 48), 230, np.uint8)
    image[16:32] = 30
    image[:, 16:32] = 30
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)


def clutter(seed, width=WIDTH, height=HEIGHT):
    coarse = np.random.default_rng(seed).integers(100, 156, (9, 12), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def scene(seed):
    """A picture with two badges, and their boxes."""
    rng = np.random.default_rng(seed)
    image, boxes = clutter(seed), []
    for left in (10, 110):
        side = int(rng.integers(16, 22)) * 2
        x, y = left + int(rng.integers(0, 35)), int(rng.integers(8, 30))
        image[y : y + side, x : x + side] = badge(side)
        boxes.append((x, y, side, side))
    return image, boxes


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **options)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def coco_text(boxes_by_name, size=(WIDTH, HEIGHT), classes=("badge",)):
    """Boxes are x, y, w, h, and then perhaps a class's index."""
    images, annotations = [], []
    for number, (name, boxes) in enumerate(boxes_by_name.items()):
        images.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
        annotations += [{"image_id": number, "bbox": box[:4], "category_id": (*box, 0)[4]} for box in boxes]
    categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories}, indent=1)


def voc_text(name, boxes, size=(WIDTH, HEIGHT)):
    objects = "".join(
        f"<object><name>badge</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
        "</bndbox></object>\n"
        for x, y, w, h in boxes
    )
    size = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f'<?xml version="1.0"?>\n<annotation><filename>{name}</filename>{size}\n{objects}</annotation>\n'


def yolo_text(boxes, size=(WIDTH, HEIGHT)):
    rows = [np.divide((x + w / 2, y + h / 2, w, h), size * 2) for x, y, w, h in boxes]
    return "".join("0 {:.7f} {:.7f} {:.7f} {:.7f}\n".format(*row) for row in rows)


def info_text(boxes_by_name):
    return "".join(
        " ".join(map(str, [name, len(boxes), *np.ravel(boxes)])) + "\n" for name, boxes in boxes_by_name.items()
    )


def write_scenes(folder, count=4, form="coco"):
    """Write `images/N.png` and their labels. Return the boxes by the image's name."""
    boxes = {}
    for seed in range(count):
        image, boxes[f"{seed}.png"] = scene(seed)
        save(folder / "images" / f"{seed}.png", image)
    write_labels(folder, boxes, form)
    return boxes


def write_labels(folder, boxes, form, size=(WIDTH, HEIGHT)):
    listed = {f"images/{name}": rows for name, rows in boxes.items()}
    if form == "coco":
        write(folder / "annotations.json", coco_text(listed, size))
    elif form == "info":
        write(folder / "info.dat", info_text(listed))
    for name, rows in boxes.items():
        stem = name.rpartition(".")[0]
        if form == "voc":
            write(folder / "Annotations" / f"{stem}.xml", voc_text(name, rows, size))
        elif form == "yolo":
            write(folder / "labels" / f"{stem}.txt", yolo_text(rows, size))


def write_video(path, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, frames[0].shape[::-1])
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    writer.release()
    return path


def badge_model():
    """Each layer asks for a dark bar between two light cells, along one side of the window."""
    bars = [("3h", 0, 0, 8, 8), ("3v", 0, 0, 8, 8), ("3h", 0, 16, 8, 8), ("3v", 16, 0, 8, 8)]
    layers = [LinearLayer(features=[bar], weights=[1.0], bias=0.0, threshold=3.0) for bar in bars]
    views = [View(layers=layers)]
    return Model(format="sparsecade", version=1, window=(24, 24), min_hits=2, halfway=1.0, training=[], views=views)
