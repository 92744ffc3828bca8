"""The report's pictures: whole photos, examples and mistakes. All their pixels come from the named files."""

import base64
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Literal, NamedTuple

import cv2
import numpy as np

from sparsecade.detect.boxes import iou
from sparsecade.model.schema import DEFAULT_THRESHOLD
from sparsecade_trainer.evaluation.scoring import FALSE, OVERLAP, OVERLAP_TO_IGNORE, Scene, match
from sparsecade_trainer.evaluation.validation import Scanned
from sparsecade_trainer.material.photos import Photo, Photos

PHOTOS, MISTAKES, EXAMPLES = 6, 18, 36  # pictures in a gallery
MISTAKES_OF_A_PHOTO = 3
PHOTO_SIDE, DETAIL_SIDE = 720, 192  # in pixels, at most
_CONTEXT = 1.6


class Outline(NamedTuple):
    """A box as x, y, width and height."""

    box: np.ndarray
    kind: Literal["found", "missed", "false", "example"]
    label: str
    score: float = 0.0


class Exhibit(NamedTuple):
    """A part of a photo, given as x, y, width and height, and the boxes to draw over it."""

    source: str
    region: list[int]
    outlines: list[Outline]
    name: str
    caption: str


def data_url(image: np.ndarray, kind: Literal["png", "jpeg"] = "png") -> str:
    """The image in a form that a page can hold."""
    options = [cv2.IMWRITE_JPEG_QUALITY, 80] if kind == "jpeg" else []
    return f"data:image/{kind};base64," + base64.b64encode(cv2.imencode(f".{kind}", image, options)[1].data).decode()


def outlines_of(scene: Scene) -> list[Outline]:
    """What `detect` reports in a scene, surest first, and then the objects that it misses."""
    scene = scene.with_detections(scene.scores >= DEFAULT_THRESHOLD)
    outcome = match(scene)
    reported = [
        Outline(box, "false" if row == FALSE else "found", label, score)
        for box, label, score, row in zip(scene.found, scene.found_classes, scene.scores, outcome, strict=True)
        if row >= 0 or row == FALSE
    ]
    missed = np.setdiff1d(np.flatnonzero(~scene.ignore), outcome)
    return reported + [Outline(scene.truth[row], "missed", scene.truth_classes[row]) for row in missed]


def whole_photos(photos: Photos, scanned: Sequence[Scanned]) -> list[Exhibit]:
    """Photos with boxes, evenly spread from the one with the fewest mistakes to the one with the most."""
    drawn = [(photo, outlines) for photo, scene in scanned if (outlines := outlines_of(scene))]
    drawn.sort(key=lambda pair: sum(outline.kind != "found" for outline in pair[1]))
    exhibits = []
    for photo, outlines in _spread(drawn, PHOTOS):
        kinds = [outline.kind for outline in outlines]
        caption = ", ".join(f"{kinds.count(kind)} {kind}" for kind in ("found", "missed", "false") if kind in kinds)
        region = [0, 0, photo.shape[1], photo.shape[0]]
        exhibits.append(_exhibit(photos, photo, region, PHOTO_SIDE, outlines, caption))
    return exhibits


def misses(photos: Photos, scanned: Sequence[Scanned]) -> list[Exhibit]:
    """Objects that `detect` would not report, each with what the model made of it."""
    return [
        _detail(photos, photo, outline, _why_missed(scene, outline))
        for photo, scene, outline in _spread(list(_mistakes(scanned, "missed")), MISTAKES)
    ]


def false_detections(photos: Photos, scanned: Sequence[Scanned]) -> list[Exhibit]:
    """The surest detections that match no label."""
    false = _mistakes([each for each in scanned if not each.photo.picture.is_crop], "false")
    return [
        _detail(photos, photo, outline, _why_false(scene, outline))
        for photo, scene, outline in sorted(false, key=lambda mistake: -mistake[2].score)[:MISTAKES]
    ]


def examples(photos: Photos) -> list[Exhibit]:
    """Training objects from all over the set, each class in turn."""
    by_class: list[list[tuple[Photo, int]]] = [[] for _ in photos.classes]
    for photo in photos.side(held_out=False):
        for row in np.flatnonzero(photo.classes >= 0).tolist():
            by_class[photo.classes[row]].append((photo, row))
    each = -(-EXAMPLES // len(by_class))
    chosen = filter(None, chain.from_iterable(zip_longest(*(_spread(objects, each) for objects in by_class))))
    return [
        _detail(photos, photo, Outline(photo.boxes[row], "example", ""), photos.classes[photo.classes[row]])
        for photo, row in islice(chosen, EXAMPLES)
    ]


def _spread(items: list, most: int) -> list:
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _mistakes(scanned: Sequence[Scanned], kind: str) -> Iterator[tuple[Photo, Scene, Outline]]:
    for photo, scene in scanned:
        for outline in [outline for outline in outlines_of(scene) if outline.kind == kind][:MISTAKES_OF_A_PHOTO]:
            yield photo, scene, outline


def _why_missed(scene: Scene, missed: Outline) -> str:
    overlaps, reported = iou(missed.box[None], scene.found)[0], scene.scores >= DEFAULT_THRESHOLD
    on_it, own = overlaps >= OVERLAP, scene.found_classes == missed.label
    if (rows := np.flatnonzero(on_it & reported & ~own)).size:
        return f"{missed.label}, taken for {scene.found_classes[rows[0]]}"
    if (rows := np.flatnonzero(on_it & ~reported & own)).size:
        return f"{missed.label}, scores only {np.floor(100 * scene.scores[rows[0]]) / 100:.2f}"
    if (reported & own & (overlaps >= OVERLAP_TO_IGNORE)).any():
        return f"{missed.label}, box is off"
    return f"{missed.label}, not found"


def _why_false(scene: Scene, false: Outline) -> str:
    overlaps, text = iou(false.box[None], scene.truth)[0] * ~scene.ignore, f"{false.label} {false.score:.2f}"
    if overlaps.max(initial=0) < OVERLAP_TO_IGNORE:
        return text
    if (label := scene.truth_classes[overlaps.argmax()]) != false.label:
        return f"{text}, labelled {label}"
    return f"{text}, found twice" if overlaps.max() >= OVERLAP else f"{text}, box is off"


def _detail(photos: Photos, photo: Photo, outline: Outline, caption: str) -> Exhibit:
    """The square around a box, moved and cut so that it stays in the photo."""
    size = np.array(photo.shape[1::-1])
    sides = np.minimum(np.ceil(_CONTEXT * outline.box[2:].max()), size)
    start = np.clip(outline.box[:2] + (outline.box[2:] - sides) / 2, 0, size - sides)
    return _exhibit(photos, photo, np.append(start, sides).astype(int).tolist(), DETAIL_SIDE, [outline], caption)


def _exhibit(
    photos: Photos, photo: Photo, region: list[int], side: int, outlines: list[Outline], caption: str
) -> Exhibit:
    x, y, width, height = region
    image = photos.image(photo)[y : y + height, x : x + width]
    if (zoom := side / max(width, height)) < 1:
        size = max(round(width * zoom), 1), max(round(height * zoom), 1)
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return Exhibit(data_url(image, "jpeg"), region, outlines, photo.name, caption)
