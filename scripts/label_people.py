"""Box the people in folders of photos with a large pretrained detector, so that every set follows one rule.

    python scripts/label_people.py OUT.json FOLDER...

The result is a model-labelled COCO file. It needs torch and transformers, which sparsecade itself does not.
The teacher's answers are kept in OUT.jsonl, so a run that was stopped goes on, and the rules below can change.
"""

import json
import os
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

TEACHER = "facebook/detr-resnet-50"
PIXELS, MAX_ZOOM = 300_000, 1.3  # what the teacher sees of a photo
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
SURE, POSSIBLE = 0.93, 0.25  # a box between the two is neither an example nor a background
MIN_HEIGHT = 44
MIN_ASPECT, MAX_ASPECT = 0.22, 1.05  # width over height; a narrower person is mostly hidden, and a wider one lies
MAX_HIDDEN = 0.55  # the share of a box that may lie in one other box


def load_teacher() -> Any:
    """With its batch norms folded in and its products' weights in 16 bits, which saves a third of the time."""
    import torch
    from transformers import DetrForObjectDetection

    teacher = DetrForObjectDetection.from_pretrained(TEACHER).eval().to(memory_format=torch.channels_last)
    for (_, layer), (name, norm) in pairwise(list(teacher.named_modules())):
        if isinstance(layer, torch.nn.Conv2d) and hasattr(norm, "running_var"):
            layer.weight, layer.bias = torch.nn.utils.fuse_conv_bn_weights(
                layer.weight, layer.bias, norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
            )
            teacher.set_submodule(name, torch.nn.Identity())
    for layer in teacher.model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            layer.to(torch.bfloat16)
    return teacher


def answers(paths: list[Path]) -> Iterator[dict]:
    """Each photo's size, and the teacher's people as rows of x, y, width, height and score."""
    import torch

    teacher = load_teacher()
    person = teacher.config.label2id["person"]
    for path in paths:
        photo = Image.open(path).convert("RGB")
        zoom = min((PIXELS / photo.width / photo.height) ** 0.5, MAX_ZOOM)
        seen = photo.resize([max(round(side * zoom / 32), 1) * 32 for side in photo.size], Image.Resampling.BILINEAR)
        pixels = torch.from_numpy((np.asarray(seen, np.float32) / 255 - MEAN) / DEVIATION)[None].permute(0, 3, 1, 2)
        with torch.inference_mode():
            with torch.autocast("cpu", torch.bfloat16):
                states = teacher.model(pixel_values=pixels).last_hidden_state[0]
            scores = teacher.class_labels_classifier(states.float()).softmax(-1)[:, person].numpy()
            boxes = teacher.bbox_predictor(states.float()).sigmoid().numpy() * np.tile(photo.size, 2)
        boxes[:, :2] -= boxes[:, 2:] / 2
        people = np.column_stack([boxes, scores])[scores > POSSIBLE].round(2).tolist()
        yield {"path": str(path), "size": photo.size, "people": people}


def are_examples(people: np.ndarray) -> np.ndarray:
    """Which boxes show an upright person clearly enough to learn from."""
    a, b = people[:, None], people[None]
    sides = np.minimum(a[..., :2] + a[..., 2:4], b[..., :2] + b[..., 2:4]) - np.maximum(a[..., :2], b[..., :2])
    width, height, score = people[:, 2:].T
    hidden = sides.clip(0).prod(axis=2) / (width * height)[:, None]
    in_front = (width * height > (width * height)[:, None]) & (score >= SURE)
    clear = ~(in_front & (hidden > MAX_HIDDEN)).any(axis=1)
    return (
        clear
        & (score >= SURE)
        & (height >= MIN_HEIGHT)
        & (width / height >= MIN_ASPECT)
        & (width / height <= MAX_ASPECT)
    )


def main(out: Path, folders: list[Path]) -> None:
    log = out.with_suffix(".jsonl")
    log.touch()
    done = {json.loads(line)["path"] for line in log.read_text().splitlines()}
    paths = [path.absolute() for folder in folders for path in sorted(folder.iterdir())]
    if waiting := [path for path in paths if str(path) not in done]:
        with log.open("a", buffering=1) as lines:
            lines.writelines(json.dumps(answer) + "\n" for answer in answers(waiting))

    images, marks = [], []
    for number, answer in enumerate(map(json.loads, log.read_text().splitlines())):
        width, height = answer["size"]
        name = os.path.relpath(answer["path"], out.parent)
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        people = np.array(answer["people"]).reshape(-1, 5)
        for box, example in zip(people[:, :4].tolist(), are_examples(people), strict=True):
            ids = {"id": len(marks), "image_id": number, "category_id": 1}
            marks.append(ids | {"bbox": box, "iscrowd": int(not example)})
    about = {"description": f"model-labelled by {TEACHER}"}
    categories = [{"id": 1, "name": "person"}]
    out.write_text(json.dumps({"info": about, "images": images, "annotations": marks, "categories": categories}))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), [Path(folder) for folder in sys.argv[2:]])
