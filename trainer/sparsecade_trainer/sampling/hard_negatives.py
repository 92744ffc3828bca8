"""Hard negative mining for each layer: background windows that the runtime's own scanner still accepts."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from joblib import Parallel, delayed

from sparsecade.detect.boxes import intersection, iou
from sparsecade.detect.cascade.grid import CELL, STEPS, scales
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade_trainer.material import Backgrounds
from sparsecade_trainer.progress import bar
from sparsecade_trainer.sampling.windows import Windows

NEAR_OBJECT = 0.3  # a window with this intersection over union with an object is no negative
PIXELS_FOR_A_NEGATIVE = 4000  # a picture gives no more than this allows, so that negatives come from many
RELIT = 0.5  # the share of backgrounds that are scanned under other light
MIN_COST = 30_000  # the pixels that any picture counts for in the budget
_SCAN_PIXELS = 500_000  # larger pictures are scanned in part
_TASK_PIXELS, _TASKS = 2_000_000, 16


class Mined(NamedTuple):
    """Negatives, and how many pixels were scanned for them."""

    windows: Windows
    pixels: int


@dataclass(frozen=True)
class Miner:
    """Scans random backgrounds, each resized, flipped and turned anew."""

    backgrounds: Backgrounds
    window: tuple[int, int]
    jobs: int

    def mine(
        self, scanner: Scanner, count: int, budget: float, rng: np.random.Generator, *, held_out: bool, coarse: bool
    ) -> Mined:
        """About `count` windows that pass the scanner's layers, or as many as `budget` pixels give.

        They are anchors if `coarse`, else any windows of their cells.
        """
        backgrounds = self.backgrounds
        side = np.flatnonzero(backgrounds.held_out == held_out)
        side = side if len(side) else np.arange(len(backgrounds))
        pixels = backgrounds.pixels[side]
        cost = np.clip(pixels, MIN_COST, _SCAN_PIXELS)
        # A small labelled picture is mostly its object. A small background was cut out to be learnt from.
        chance = np.where(
            backgrounds.annotated[side], pixels * np.minimum(pixels / MIN_COST, 1), np.maximum(pixels, MIN_COST)
        )
        chance /= chance.sum()
        each = max(round(_TASK_PIXELS / (chance * cost).sum()), 1)
        parts: list[Windows] = []
        spent = found = 0
        with Parallel(self.jobs, require="sharedmem") as parallel, bar("mining", 100) as progress:
            while (done := max(found / count, spent / budget)) < 1:
                progress.update(int(100 * done) - progress.n)
                tasks = min(int(len(parts) * (1 / done - 1)) + 1, 4 * _TASKS) if parts else 2
                chosen = rng.choice(len(side), (tasks + tasks % 2, each), p=chance)
                parts += parallel(
                    delayed(self._task)(scanner, side[rows], coarse, seed)
                    for rows, seed in zip(chosen, rng.spawn(len(chosen)), strict=True)
                )
                spent, found = spent + int(cost[chosen].sum()), sum(part.size for part in parts)
        return Mined(Windows.join(parts).at_most(count), spent)

    def _task(self, scanner: Scanner, pictures: np.ndarray, coarse: bool, rng: np.random.Generator) -> Windows:
        patches: list[list[np.ndarray]] = [[] for _ in range(STEPS)]
        scores: list[list[float]] = [[] for _ in range(STEPS)]
        sizes = scales(self.window)
        for index in pictures.tolist():
            grey, boxes, ignore, _ = self.backgrounds[index]
            grey, boxes = _vary(grey, boxes, rng)
            hits = scanner.hits(grey, sizes)
            most = max(grey.size // PIXELS_FOR_A_NEGATIVE, 8)
            hits = hits[rng.permutation(len(hits))[: 8 * most]] if len(hits) else hits
            if len(boxes) and len(hits):
                hits = hits[_clear_of(hits["box"], boxes, ignore)]
            hits = hits[:most]
            places, units = hits["box"], 1 << hits["scale"] // STEPS
            if not coarse and not scanner.refines:  # each hit is an anchor that stands for its cell
                places[:, :2] -= rng.integers(-1, CELL - 1, (len(hits), 2)) * units[:, None]
            for box, scale, score in zip(places.tolist(), hits["scale"].tolist(), hits["score"].tolist(), strict=True):
                patches[scale % STEPS].append(_cut(grey, box, 1 << scale // STEPS))
                scores[scale % STEPS].append(score)
        return Windows(
            [np.array(found, np.uint8).reshape(-1, h, w) for found, (w, h) in zip(patches, scanner.sizes, strict=True)],
            [np.array(found, np.float32) for found in scores],
        )


def _vary(grey: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A part of the picture at another size, maybe mirrored, and turned if it has no boxes; and where its boxes are."""
    height, width = grey.shape
    zoom = np.exp(rng.uniform(-0.3, 0.4)) if rng.random() < 0.75 else 1.0
    zooms = np.array([zoom * rng.choice([-1, 1]), zoom])
    angle = 0.0
    if not len(boxes) and rng.random() < 0.6:
        angle = rng.normal(0, 0.2) + rng.choice([0, 0, 1, 2, 3]) * np.pi / 2
    whole = np.array([width, height]) * zoom
    size = np.maximum(whole * min(np.sqrt(_SCAN_PIXELS / whole.prod()), 1), 1).astype(int)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * zooms
    slack = np.floor((whole - size) * rng.uniform(-0.5, 0.5, 2)) - rng.integers(0, CELL, 2)
    shift = (size - 1) / 2 + slack - (linear * (np.array([width, height]) - 1) / 2).sum(axis=1)
    matrix = np.column_stack([linear, shift.round()])
    border = cv2.BORDER_REFLECT if angle else cv2.BORDER_REPLICATE
    varied = cv2.warpAffine(grey, matrix, size.tolist(), flags=cv2.INTER_LINEAR, borderMode=border)
    if rng.random() < RELIT:  # as positives are, or faint windows would all look like objects
        levels = np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.6, 0.6))
        varied = cv2.LUT(varied, np.round(255 * levels * rng.uniform(0.2, 1)).astype(np.uint8))
    sides = boxes[:, 2:] * zoom
    return varied, np.column_stack([(boxes[:, :2] + boxes[:, 2:] / 2) * zooms + shift - sides / 2, sides])


def _clear_of(windows: np.ndarray, boxes: np.ndarray, ignore: np.ndarray) -> np.ndarray:
    """Which windows show neither an object nor much of a region that is to be ignored."""
    inside = intersection(windows, boxes[ignore]) > 0.25 * (windows[:, 2] * windows[:, 3])[:, None]
    return (iou(windows, boxes) < NEAR_OBJECT).all(axis=1) & ~inside.any(axis=1)


def _cut(grey: np.ndarray, box: list[int], unit: int) -> np.ndarray:
    """The means of a window's blocks."""
    x, y, width, height = box
    if x >= 0 and y >= 0 and x + width <= grey.shape[1] and y + height <= grey.shape[0]:
        part = grey[y : y + height, x : x + width]
    else:
        part = grey.take(range(y, y + height), 0, mode="clip").take(range(x, x + width), 1, mode="clip")
    return part.copy() if unit == 1 else cv2.resize(part, (width // unit, height // unit), interpolation=cv2.INTER_AREA)
