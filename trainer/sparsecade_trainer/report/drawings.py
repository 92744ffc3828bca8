"""The geometry of the report's SVG drawings."""

import math
from typing import NamedTuple

import numpy as np

from sparsecade.detect.boxes import intersection
from sparsecade.detect.proposals import SURROUND
from sparsecade.io.arrays import as_grey
from sparsecade.model.features import CELLS
from sparsecade.model.schema import Model
from sparsecade_trainer.evaluation.scoring import Curve
from sparsecade_trainer.material.photos import Photos
from sparsecade_trainer.material.window import cut_crop
from sparsecade_trainer.report.pictures import Exhibit, Outline, data_url

MAX_OUTLINES = 10
MEAN_PHOTOS, MEAN_OBJECTS_OF_A_PHOTO = 300, 10
WIDTH, HEIGHT = 320, 200  # of the chart's plotting area
MAX_NAMED_BOXES = 8  # a photo with more shows no names
_FONT_SHARE, _LETTER_WIDTH = 1 / 27, 0.65  # the font's size against a photo's width; a letter's width against that


class Stage(NamedTuple):
    """The features left after a stage: a glow where they lie, and the first as outlines x, y, w, h in window pixels."""

    features: int
    glow: str
    outlines: list[list[int]]


def mean_object(model: Model, photos: Photos) -> np.ndarray:
    """The mean of the objects as the first window holds them, at twice its size and at full contrast."""
    (width, height), crops = model.window, []
    labelled = [photo for photo in photos.entries if len(photo.objects)]
    for photo in labelled[:: -(-len(labelled) // MEAN_PHOTOS)]:
        grey, boxes = as_grey(photos.image(photo)), photo.objects[:MEAN_OBJECTS_OF_A_PHOTO]
        room = boxes[:, 2:] * (SURROUND - 1 if model.verifier else 0)
        crops += [cut_crop(grey, box, model.window) for box in boxes + np.hstack([-room / 2, room])]
    mean = np.mean(crops, axis=0)[height // 2 :, width // 2 :][: 2 * height, : 2 * width]
    return ((mean - mean.min()) * 255 / max(np.ptp(mean), 1)).astype(np.uint8)


def stage(features: np.ndarray, window: tuple[int, int]) -> Stage:
    """Each feature spreads the same amount of glow over its rectangle."""
    outlines = np.hstack([features[:, 1:3], features[:, 3:5] * CELLS[features[:, 0]]]).tolist()
    cover = np.zeros(window[::-1])
    for x, y, width, height in outlines:
        cover[y : y + height, x : x + width] += 1 / (width * height)
    glow = np.full((*cover.shape, 4), (0, 90, 255, 0), np.uint8)
    glow[..., 3] = 220 * (cover / cover.max()) ** 2
    return Stage(len(features), data_url(glow), outlines[:MAX_OUTLINES])


def cells(feature: np.ndarray) -> list[tuple[int, int, int, int, bool]]:
    """x, y, w, h of each cell of a feature, and whether it is added or subtracted."""
    kind, x, y, width, height = feature.tolist()
    across, down = CELLS[kind].tolist()
    return [
        (x + i * width, y + j * height, width, height, (i + j) % 2 == 0) for i in range(across) for j in range(down)
    ]


class NameTag(NamedTuple):
    """Where a box's class is written: the start of the baseline, and the font's size."""

    outline: Outline
    x: float
    y: float
    size: float


def name_tags(photo: Exhibit) -> list[NameTag]:
    """Names above the detections and below the misses, mistakes first. One that would cover another is left out."""
    if len(photo.outlines) > MAX_NAMED_BOXES:
        return []
    width, height = photo.region[2:]
    size, tags, taken = round(_FONT_SHARE * width, 1), [], np.empty((0, 4))
    for outline in sorted(photo.outlines, key=lambda each: each.kind == "found"):
        (left, top, _, down), length = outline.box.tolist(), _LETTER_WIDTH * size * len(outline.label)
        x = max(min(left, width - length), 0)
        y = min(top + down + size, height - size / 4) if outline.kind == "missed" else max(top - size / 3, size)
        area = np.array([[x, y - size, length, size]])
        if not intersection(area, taken).any():
            tags.append(NameTag(outline, round(x, 1), round(y, 1), size))
            taken = np.vstack([taken, area])
    return tags


class Chart(NamedTuple):
    """Recall against false detections, in pixels from the top left of the plotting area."""

    points: str
    marker: tuple[float, float]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    width: int = WIDTH
    height: int = HEIGHT


def chart(curve: Curve, threshold: float) -> Chart:
    """The curve as steps, on an axis that is logarithmic in 1 + false, with the default threshold marked."""
    counts = [0, *(digit * 10**power for power in range(10) for digit in (1, 3))]
    counts = counts[: max(int(np.searchsorted(counts, curve.false[-1])), 3) + 1]
    ticks = counts if len(counts) <= 7 else [0, *counts[1::2]]
    marked = curve.at_threshold(threshold)
    floor = 0.5 if curve.recall[curve.at_false(0)] >= 0.5 and curve.recall[marked] >= 0.5 else 0

    def across(false: float) -> float:
        return round(WIDTH * math.log1p(false) / math.log1p(counts[-1]), 1)

    def down(recall: float) -> float:
        return round(HEIGHT * min((1 - recall) / (1 - floor), 1), 1)

    places = [(across(false), down(recall)) for false, recall in zip(curve.false, curve.recall, strict=True)]
    points = dict.fromkeys([*places, (WIDTH, places[-1][1])])
    return Chart(
        " ".join(f"{x},{y}" for x, y in points),
        places[marked],
        [(across(count), f"{count:,}") for count in ticks],
        [(down(recall), f"{recall:.0%}") for recall in np.linspace(floor, 1, 6)],
    )
