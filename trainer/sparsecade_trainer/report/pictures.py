"""The report's small pictures: crops, misses and false detections, each with a caption."""

import base64
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.model.schema import Model
from sparsecade_trainer.datasets.locator import short_name
from sparsecade_trainer.evaluation.validation import Validation, scan_backgrounds
from sparsecade_trainer.material import Material
from sparsecade_trainer.material.window import cut_crop

SHEET, ROW = 60, 20  # pictures in the sheet of crops, and in the other galleries
_COMPARED = 5000  # crops, for the mean object and the unusual ones
_SEARCHED_PIXELS = 150_000_000  # of training backgrounds, for the strongest negatives


class Tile(NamedTuple):
    """A crop of three windows across, with the box in its middle."""

    source: str
    name: str
    detail: str = ""


def data_url(image: np.ndarray) -> str:
    """The image in a form that a page can hold."""
    return "data:image/png;base64," + base64.b64encode(cv2.imencode(".png", image)[1].tobytes()).decode()


def mean_object(material: Material) -> np.ndarray:
    """The mean of the objects at twice the window's size, stretched to full contrast."""
    mean = _middles(material, _spread(material, _COMPARED)).mean(axis=0)
    return ((mean - mean.min()) * 255 / max(np.ptp(mean), 1)).astype(np.uint8)


def sheet(material: Material) -> list[Tile]:
    """Crops from all over the set."""
    return [_tile(material, index) for index in _spread(material, SHEET)]


def unusual(material: Material) -> list[Tile]:
    """The crops that correlate least with the mean object, either way round."""
    indices = _spread(material, _COMPARED)
    mean = mean_object(material).astype(np.float32)
    both_ways = np.stack([mean, mean[:, ::-1]]) - mean.mean()
    likeness = [(both_ways * crop).sum(axis=(1, 2)).max() / (crop.std() + 4) for crop in _middles(material, indices)]
    return [_tile(material, indices[at]) for at in np.argsort(likeness)[: min(ROW, len(indices) // 4)]]


def misses(material: Material, held_out: Validation, threshold: float) -> list[Tile]:
    """The held-out objects that score lowest, of those under the threshold."""
    worst = np.argsort(held_out.object_scores, kind="stable")[:ROW]
    scored = zip(held_out.objects[worst], held_out.object_scores[worst], strict=True)
    return [_tile(material, at, f"{score:.2f}" if score else "not found") for at, score in scored if score < threshold]


def strongest_negatives(model: Model, material: Material, jobs: int | None) -> list[Tile]:
    """The surest detections on nothing labelled. Training pictures count too: that is where a lost label harms."""
    backgrounds = material.backgrounds
    shuffled = np.random.default_rng(0).permutation(len(backgrounds))
    searched = backgrounds.held_out.copy()
    searched[shuffled[np.cumsum(backgrounds.pixels[shuffled]) <= _SEARCHED_PIXELS]] = True
    found = [
        (score, index, tuple(box))
        for index, scanned in scan_backgrounds(model, material, np.flatnonzero(searched), jobs).items()
        for score, box in zip(scanned.false_scores[:3], scanned.false_boxes, strict=False)
    ]
    tiles = []
    for score, index, box in sorted(found, reverse=True)[:ROW]:
        grey, _, _, name = backgrounds[index]
        tiles.append(Tile(data_url(cut_crop(grey, box, material.window)), name, f"{score:.2f}"))
    return tiles


def _spread(material: Material, most: int) -> np.ndarray:
    return np.linspace(0, len(material.crops) - 1, min(most, len(material.crops))).astype(int)


def _middles(material: Material, indices: np.ndarray) -> np.ndarray:
    width, height = material.window
    return material.crops[indices, height // 2 : height // 2 + 2 * height, width // 2 : width // 2 + 2 * width]


def _tile(material: Material, index: int, detail: str = "") -> Tile:
    return Tile(data_url(material.crops[index]), short_name(material.origins[index].path), detail)
