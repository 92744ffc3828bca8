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


def cvat_text(boxes_by_name, size):
    shape = '<box label="badge" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>\n'
    images = "".join(
        f'<image name="{name}" width="{size[0]}" height="{size[1]}">\n'
        + "".join(shape.format(x, y, x + w, y + h) for x, y, w, h in boxes)
        + "</image>\n"
        for name, boxes in boxes_by_name.items()
    )
    return f"<annotations><version>1.1</version>\n{images}</annotations>\n"


def dlib_text(boxes_by_name, size):
    shape = "<box left='{}' top='{}' width='{}' height='{}'><label>badge</label></box>\n"
    images = "".join(
        f"<image file='{name}'>\n{''.join(shape.format(*box) for box in boxes)}</image>\n"
        for name, boxes in boxes_by_name.items()
    )
    return f"<?xml version='1.0' encoding='ISO-8859-1'?><dataset><images>\n{images}</images></dataset>\n"


def labelme_text(name, boxes, size):
    shapes = [{"label": "badge", "points": [[x + w, y], [x, y + h]], "shape_type": "rectangle"} for x, y, w, h in boxes]
    return json.dumps({"shapes": shapes, "imagePath": name, "imageWidth": size[0], "imageHeight": size[1]}, indent=1)


def csv_text(boxes_by_name, size):
    return "filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(
        f"{name},{size[0]},{size[1]},badge,{x},{y},{x + w},{y + h}\n"
        for name, boxes in boxes_by_name.items()
        for x, y, w, h in boxes
    )


def wider_text(boxes_by_name, size):
    return "".join(
        f"{name}\n{len(boxes)}\n" + "".join("{} {} {} {} 0 0 0 0 0 0 \n".format(*box) for box in boxes or [(0,) * 4])
        for name, boxes in boxes_by_name.items()
    )


def ndjson_text(boxes_by_name, size):
    records = [{"type": "dataset", "task": "detect", "class_names": {"0": "badge"}}]
    for name, boxes in boxes_by_name.items():
        rows = [[0, *map(float, line.split()[1:])] for line in yolo_text(boxes, size).splitlines()]
        records.append({"type": "image", "file": name, "annotations": {"boxes": rows}})
    return "".join(json.dumps(record) + "\n" for record in records)


def edge_impulse_text(boxes_by_name, size):
    keys = "label", "x", "y", "width", "height"
    files = [
        {"path": name, "boundingBoxes": [dict(zip(keys, ("badge", *box), strict=True)) for box in boxes]}
        for name, boxes in boxes_by_name.items()
    ]
    return json.dumps({"version": 1, "files": files})


def label_studio_text(boxes_by_name, size, **more):
    def result(box):
        value = dict(zip(("x", "y", "width", "height"), 100 * np.divide(box, size * 2), strict=True))
        value |= {"rectanglelabels": ["badge"], **more}
        return {"type": "rectanglelabels", "original_width": size[0], "original_height": size[1], "value": value}

    tasks = [
        {"data": {"image": f"/data/local-files/?d={name}"}, "annotations": [{"result": list(map(result, boxes))}]}
        for name, boxes in boxes_by_name.items()
    ]
    return json.dumps(tasks, indent=1)


WHOLE_SETS = {
    "coco": ("annotations.json", coco_text),
    "info": ("info.dat", lambda boxes_by_name, size: info_text(boxes_by_name)),
    "cvat": ("annotations.xml", cvat_text),
    "dlib": ("dlib.xml", dlib_text),
    "csv": ("labels.csv", csv_text),
    "wider": ("faces.txt", wider_text),
    "ndjson": ("set.ndjson", ndjson_text),
    "edge-impulse": ("info.labels", edge_impulse_text),
    "label-studio": ("project.json", label_studio_text),
}
SINGLE_IMAGES = {
    "voc": ("Annotations/{}.xml", voc_text),
    "yolo": ("labels/{}.txt", lambda name, boxes, size: yolo_text(boxes, size)),
    "labelme": ("jsons/{}.json", labelme_text),
}
LISTS = {form: name.format(1) for form, (name, _) in (WHOLE_SETS | SINGLE_IMAGES).items()}  # a file with 1.png's labels


def write_labels(folder, boxes, form, size=(WIDTH, HEIGHT)):
    file, text = (WHOLE_SETS | SINGLE_IMAGES)[form]
    if form in WHOLE_SETS:
        write(folder / file, text({f"images/{name}": rows for name, rows in boxes.items()}, size))
    else:
        for name, rows in boxes.items():
            write(folder / file.format(name.rpartition(".")[0]), text(name, rows, size))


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
