"""Fresh positives for each layer: the objects, varied as cameras and the scan's grid vary them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from joblib import Parallel, delayed

from sparsecade.detect.cascade.grid import ANCHOR, CELL, RATIOS, STEPS
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.model.schema import Pose
from sparsecade_trainer.material import Material
from sparsecade_trainer.sampling.augmentation import LOOK, render
from sparsecade_trainer.sampling.windows import Windows

_BATCH = 1024
_GRAIN = 2**16


@dataclass(frozen=True)
class Variation:
    """How far positives stray from their crops."""

    turn: float = 5.0  # degrees, the deviation
    size: float = 0.11  # at most, as a logarithm; neighbouring scales are 0.17 apart
    stretch: float = 0.04  # the deviation of width against height
    shift: float = 0.6  # at most, in window pixels, beyond the rounding to the lattice
    blurred: float = 0.38  # shares of the patches
    relit: float = 0.5
    noisy: float = 0.3
    covered: float = 0.0
    cut_off: float = 0.06
    dark_copies: int = 1  # how many more times than the others a dark object is drawn


@dataclass(frozen=True)
class Positives:
    """Draws windows that show one of the material's objects."""

    material: Material
    pose: Pose
    variation: Variation
    jobs: int

    def objects(self, *, held_out: bool) -> np.ndarray:
        """The crops that are examples of the pose, on one side of the split."""
        posed = (self.material.facing != 0) | (not self.pose.facing_left)
        chosen = np.flatnonzero(posed & (self.material.held_out == held_out))
        return chosen if len(chosen) else np.flatnonzero(posed)

    def draw(self, scanner: Scanner, count: int, rng: np.random.Generator, *, held_out: bool, coarse: bool) -> Windows:
        """About `count` windows that pass the scanner's layers: anchors of the objects' cells, or their own windows.

        Fewer come back if hardly any pass.
        """
        objects = self.objects(held_out=held_out)
        objects = np.concatenate([objects, *[objects[self._dark[objects]]] * self.variation.dark_copies])
        grain = rng.standard_normal(_GRAIN + int((scanner.sizes[-1] + CELL).prod()), np.float32)
        parts: list[Windows] = []
        tried = found = 0
        while found < 0.9 * count and tried < 5 * count:
            each = int(min((count - found) * (tried + 1) / (found + 1), 3 * count)) // STEPS + 1
            batches = np.array_split(np.resize(rng.permutation(objects), each * STEPS), -(-each // _BATCH))
            parts += Parallel(self.jobs, require="sharedmem")(
                delayed(self._batch)(scanner, batch, grain, coarse, seed)
                for batch, seed in zip(batches, rng.spawn(len(batches)), strict=True)
            )
            tried, found = tried + each * STEPS, sum(part.size for part in parts)
        return Windows.join(parts)

    @cached_property
    def _dark(self) -> np.ndarray:
        """Which objects are among the darkest fifth. They have the least contrast, and would be lost first."""
        width, height = self.material.window
        brightness = self.material.crops[:, height : 2 * height, width : 2 * width].mean(axis=(1, 2))
        return brightness < np.quantile(brightness, 0.2)

    def _batch(
        self, scanner: Scanner, objects: np.ndarray, grain: np.ndarray, coarse: bool, rng: np.random.Generator
    ) -> Windows:
        drawn = Windows([], [])
        for step, chosen in enumerate(np.array_split(rng.permutation(objects), STEPS)):
            width, height = scanner.sizes[step]
            place = rng.uniform(-0.5, CELL - 0.5, (len(chosen), 2))  # of the object's window, in its cell
            cells = np.empty((len(chosen), height + CELL - 1, width + CELL - 1), np.uint8)
            render(self.material.crops, self._looks(chosen, place, step, cells.shape, rng), grain, cells)
            nearest = place + rng.uniform(-1, 1, place.shape) * self.variation.shift * RATIOS[step]
            x, y = np.full_like(place, ANCHOR, int).T if coarse else np.clip(nearest.round(), 0, CELL - 1).astype(int).T
            rows = np.arange(len(chosen))
            scores = scanner.cell_scores(cells, step)
            scores = scores[rows, y, x] if scanner.refines else scores[:, ANCHOR, ANCHOR]
            patches = np.lib.stride_tricks.sliding_window_view(cells, (height, width), (1, 2))
            alive = scores > -np.inf
            drawn.patches.append(patches[rows[alive], y[alive], x[alive]])
            drawn.scores.append(scores[alive])
        return drawn

    def _looks(
        self, chosen: np.ndarray, place: np.ndarray, step: int, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        count, height, width = shape
        vary = self.variation

        def sometimes(share: float, values: np.ndarray) -> np.ndarray:
            return (values.T * (rng.random(count) < share)).T

        looks = np.zeros(count, LOOK)
        looks["crop"], looks["to_crop"] = chosen, self._to_crop(chosen, place, step, rng)
        looks["focus"] = sometimes(vary.blurred, rng.uniform(0, 0.33, count))
        looks["light"] = sometimes(vary.relit, rng.normal(0, 0.15, (count, 2)))
        looks["curve"] = sometimes(vary.relit, rng.uniform(-0.9, 0.9, count))
        looks["contrast"] = 1 + sometimes(vary.relit, rng.uniform(-0.7, 0.3, count))
        looks["haze"] = (1 - looks["contrast"]) * rng.uniform(0, 128, count)
        looks["noise"] = sometimes(vary.noisy, rng.uniform(0, 8, count)) * looks["contrast"]
        looks["grain_start"] = rng.integers(0, _GRAIN, count)
        cut = sometimes(vary.cut_off, np.eye(4)[rng.integers(0, 4, count)] * rng.uniform(0.1, 0.33, (count, 1)))
        looks["visible"] = (0, 0, width - 1, height - 1) + cut * (width, height, -width, -height)
        if vary.covered:  # by a bar of any shape, over a tenth of the patch
            across = np.exp(rng.uniform(np.log(0.1), 0, count))
            size = sometimes(vary.covered, np.column_stack([across, 0.1 / across])) * (width, height)
            corner = rng.random((count, 2)) * ((width, height) - size)
            looks["cover"], looks["cover_level"] = np.hstack([corner, corner + size]), rng.uniform(0, 255, count)
        return looks

    def _to_crop(self, chosen: np.ndarray, place: np.ndarray, step: int, rng: np.random.Generator) -> np.ndarray:
        count, vary = len(chosen), self.variation
        flipped = (rng.random(count) < 0.5) & self.pose.mirror
        if self.pose.facing_left:
            flipped = self.material.facing[chosen] > 0
        zoom = 2 * (1 + 2 * self.pose.margin) / RATIOS[step] * np.exp(rng.uniform(-vary.size, vary.size, count))
        stretch = np.exp(rng.normal(0, vary.stretch / 2, count))
        angle = np.radians(self.pose.tilt + rng.normal(0, vary.turn, count))
        across = np.stack([np.cos(angle), np.sin(angle)], 1) * (zoom * stretch * np.where(flipped, -1, 1))[:, None]
        down = np.stack([-np.sin(angle), np.cos(angle)], 1) * (zoom / stretch)[:, None]
        linear = np.stack([across, down], 1)
        centre = (np.array(self.material.crops.shape[:0:-1]) - 1) / 2
        start = centre - np.einsum("nij,nj->ni", linear, place - (CELL - 1) / 2)
        return np.concatenate([linear, start[:, :, None]], 2)
