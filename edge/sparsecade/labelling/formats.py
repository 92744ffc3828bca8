"""The label files of saved frames: COCO for CVAT and `train`, and Label Studio's tasks and labelling setup."""

import hashlib
from collections.abc import Sequence
from html import escape

import msgspec

from sparsecade.detect.detections import Box

MODEL_LABELLED = "model-labelled by sparsecade"
_CHECKSUM_KEY = b',"checksum":"'


class SavedBox(msgspec.Struct, frozen=True):
    """One of the model's detections."""

    box: Box
    score: float
    label: str


class SavedFrame(msgspec.Struct, frozen=True):
    """An image in the folder, with its boxes. `size` is that of its file in bytes."""

    file_name: str
    width: int
    height: int
    size: int
    uncertainty: float
    boxes: tuple[SavedBox, ...] = ()


def encode_coco(frames: Sequence[SavedFrame], classes: Sequence[str]) -> bytes:
    """The COCO file. It ends with a checksum of the rest, which shows later whether anyone has edited it."""
    ids = {name: number for number, name in enumerate(classes, 1)}
    images = []
    annotations: list[dict[str, object]] = []
    for image_id, frame in enumerate(frames, 1):
        images.append({"id": image_id} | {k: v for k, v in msgspec.structs.asdict(frame).items() if k != "boxes"})
        for each in frame.boxes:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": ids[each.label],
                    "bbox": each.box,
                    "area": each.box[2] * each.box[3],
                    "iscrowd": 0,
                    "segmentation": [],  # CVAT refuses a box without it
                    "score": each.score,
                }
            )
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    coco = {"info": {"description": MODEL_LABELLED}, "categories": categories, "images": images}
    body = msgspec.json.encode(coco | {"annotations": annotations}).removesuffix(b"}")
    return _with_checksum(body)


def is_unedited(coco: bytes) -> bool:
    """Whether a COCO file is exactly as `encode_coco` wrote it, so that all its boxes are the model's."""
    return _CHECKSUM_KEY in coco[-100:] and coco == _with_checksum(coco.rpartition(_CHECKSUM_KEY)[0])


def decode_coco(data: bytes) -> tuple[list[SavedFrame], list[str]]:
    """The frames and classes of an unedited file."""
    coco = msgspec.json.decode(data)
    classes = [category["name"] for category in coco["categories"]]
    images = {image["id"]: image | {"boxes": []} for image in coco["images"]}
    for each in coco["annotations"]:
        box = {"box": each["bbox"], "score": each["score"], "label": classes[each["category_id"] - 1]}
        images[each["image_id"]]["boxes"].append(box)
    return msgspec.convert(list(images.values()), list[SavedFrame]), classes


def encode_tasks(frames: Sequence[SavedFrame], image_folder: str) -> bytes:
    """Label Studio's tasks, with the boxes as predictions and the images served as its local files."""
    return msgspec.json.encode(
        [
            {
                "data": {"image": f"/data/local-files/?d={image_folder}/{frame.file_name}"},
                "predictions": [
                    {
                        "model_version": MODEL_LABELLED,
                        "result": [_region(frame, row) for row in range(len(frame.boxes))],
                    }
                ],
            }
            for frame in frames
        ]
    )


def encode_setup(classes: Sequence[str]) -> bytes:
    """The labelling interface that the tasks need."""
    labels = "".join(f'    <Label value="{escape(name)}"/>\n' for name in classes)
    return (
        '<View>\n  <Image name="image" value="$image"/>\n'
        f'  <RectangleLabels name="label" toName="image">\n{labels}  </RectangleLabels>\n</View>\n'
    ).encode()


def _region(frame: SavedFrame, row: int) -> dict[str, object]:
    found = frame.boxes[row]
    sides = (frame.width, frame.height) * 2
    percent = (round(100 * value / side, 4) for value, side in zip(found.box, sides, strict=True))
    value = dict(zip(("x", "y", "width", "height"), percent, strict=True))
    return {
        "id": f"box{row}",
        "type": "rectanglelabels",
        "from_name": "label",
        "to_name": "image",
        "original_width": frame.width,
        "original_height": frame.height,
        "score": found.score,
        "value": value | {"rotation": 0, "rectanglelabels": [found.label]},
    }


def _with_checksum(body: bytes) -> bytes:
    return body + _CHECKSUM_KEY + hashlib.sha256(body).hexdigest()[:16].encode() + b'"}\n'
