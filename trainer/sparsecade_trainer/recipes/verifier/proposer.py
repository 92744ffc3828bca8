"""Training a cascade to propose: 13 coarse layers that lose hardly an object, and leave the verifier little to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sparsecade.detect.cascade.grid import CELL, STEPS
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.detect.proposals import SLACK, SURROUND, proposing_scanner, size_range
from sparsecade.errors import InputError
from sparsecade.io.arrays import as_grey
from sparsecade.model.schema import Sizes, View
from sparsecade_trainer.material.album import Album
from sparsecade_trainer.material.photos import IGNORE, Photos
from sparsecade_trainer.material.spool import Backgrounds, Entry
from sparsecade_trainer.progress import bar, say
from sparsecade_trainer.recipes.cascade.layer import LabelledWindows, train_layer
from sparsecade_trainer.recipes.cascade.plan import Goal
from sparsecade_trainer.recipes.checkpoint import Cascade
from sparsecade_trainer.recipes.verifier.geometry import log_aspects
from sparsecade_trainer.sampling.cuts import Augmentation, disguised, in_grey, jittered, plain_cuts, posed, render
from sparsecade_trainer.sampling.hard_negatives import Miner
from sparsecade_trainer.sampling.windows import Windows

MIN_NEGATIVES = 300
MIN_POSITIVES = 50
HELD_OUT_WINDOWS = 4000


@dataclass(frozen=True)
class ObjectWindows:
    """Draws the anchors that lie nearest to objects. Of several windows, each takes the boxes nearest in shape."""

    album: Album
    windows: Sequence[tuple[int, int]]
    index: int
    augmentation: Augmentation

    def draw(self, scanner: Scanner, count: int, rng: np.random.Generator) -> Windows:
        """About `count` windows that pass the scanner's layers; fewer if hardly any do."""
        parts: list[Windows] = []
        while sum(part.size for part in parts) < count and len(parts) < 12:
            drawn = [self._at_step(scanner, step, count // 5 * (step in scanner.steps), rng) for step in range(STEPS)]
            parts.append(Windows(*map(list, zip(*drawn, strict=True))))
        return Windows.join(parts).at_most(count)

    def _at_step(self, scanner: Scanner, step: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        album, window, size = self.album, np.array(self.windows[self.index]), scanner.sizes[step]
        classes = album.boxes[album.objects, 4].astype(int)
        odds = np.bincount(classes)[classes] ** -0.5
        rows = rng.choice(album.objects, count * len(self.windows), p=odds / odds.sum())
        cuts = posed(plain_cuts(album.owners[rows], album.boxes[rows]), self.augmentation, rng)
        cuts = cuts[
            np.abs(log_aspects(cuts["size"])[:, None] - log_aspects(np.array(self.windows))).argmin(1) == self.index
        ]
        cuts = disguised(
            cuts,
            album,
            replace(self.augmentation, transplanted=0.0, covered=0.03, cut_off=0.03, noisy=0.05, blurred=0.1),
            rng,
        )
        zoom = np.sqrt(cuts["size"].prod(axis=1) / window.prod()) * SURROUND * SLACK ** rng.uniform(-1, 1, len(cuts))
        sizes = np.maximum(zoom, 1)[:, None] * window  # a smaller object is met by the first scale
        shifts = rng.uniform(-CELL / 2, CELL / 2, (len(cuts), 2)) / size * sizes / cuts["size"]
        cuts = jittered(cuts, shifts, np.log(sizes / cuts["size"]))
        patches = in_grey(render(album, cuts, size, 1.0)).round().astype(np.uint8)
        scores = scanner.window_scores(patches, step)
        return patches[scores > -np.inf], scores[scores > -np.inf]


def anchors_in_a_frame(window: tuple[int, int], sizes: Sizes | None) -> float:
    """About how many anchors a 640x480 frame has: each scale has half as many as the one before."""
    smallest = size_range(sizes, (480, 640))[0] * SURROUND / SLACK if sizes else 0
    return 2 * 640 * 480 / CELL**2 / max(smallest**2 / (window[0] * window[1]), 1)


def shrunk_backgrounds(photos: Photos, window: tuple[int, int], sizes: Sizes | None) -> Backgrounds:
    """The photos in grey, shrunk until the smallest object to seek fits the window, with boxes as windows hold them."""
    entries, held_out = [], []
    for photo, held in zip(photos.entries, photos.held_out, strict=True):
        if not photo.picture.complete:
            continue
        grey, area = as_grey(photos.image(photo)), window[0] * window[1]
        zoom = min(np.sqrt(area) / (size_range(sizes, grey.shape)[0] * SURROUND / SLACK), 1) if sizes else 1
        size = np.ceil(np.array(grey.shape[::-1]) * zoom).astype(int).tolist()
        grey, boxes, ignore = (
            cv2.resize(grey, size, interpolation=cv2.INTER_AREA),
            photo.boxes * zoom,
            photo.classes == IGNORE,
        )
        sides = np.sqrt(boxes[:, 2:].prod(axis=1, keepdims=True) / area) * SURROUND * window
        boxes[~ignore] = np.hstack([boxes[:, :2] + (boxes[:, 2:] - sides) / 2, sides])[~ignore]
        entries.append(Entry(photos.spool.write(grey), grey.shape, boxes, ignore, photo.name))
        held_out.append(held)
    if not entries:
        raise InputError("every picture has a label that cannot be read, so none shows what is background")
    return Backgrounds(photos.spool, entries, np.array(held_out))


def grow_proposer(
    cascade: Cascade,
    goals: Sequence[Goal],
    training: ObjectWindows,
    validation: ObjectWindows,
    miner: Miner,
    seed: Sequence[int],
    on_layer: Callable[[], None],
) -> None:
    """Add a layer for each goal that `cascade` has not met. A layer depends only on the seed and the layers before."""
    with bar("cascade", len(goals) - len(cascade.layers)) as progress:
        while not cascade.ending:
            index = len(cascade.layers)
            cascade.ending = _add_layer(
                cascade, goals[index], training, validation, miner, np.random.default_rng([*seed, index])
            )
            if len(cascade.layers) > index:
                rates = cascade.rates[-1]
                say(
                    f"Layer {index + 1:2}: {len(cascade.layers[-1].features):3} features keep "
                    f"{rates.hit_rate:6.1%} of objects and {rates.false_rate:5.1%} of the background"
                )
            if len(cascade.layers) == len(goals):
                cascade.ending = f"all {len(goals)} planned layers are trained"
            progress.update()
            on_layer()


def _add_layer(
    cascade: Cascade,
    goal: Goal,
    training: ObjectWindows,
    validation: ObjectWindows,
    miner: Miner,
    rng: np.random.Generator,
) -> str:
    """Add a layer if there can be one. Return why there cannot, if so."""
    scanner = proposing_scanner(miner.window, [View(layers=cascade.layers)])
    positives = training.draw(scanner, goal.samples, rng)
    negatives, _ = miner.mine(scanner, goal.samples, goal.budget, rng, held_out=False, coarse=True)
    if not cascade.layers and positives.size < MIN_POSITIVES:
        raise InputError("nothing to learn from: the objects are flat")
    if not cascade.layers and negatives.size < MIN_POSITIVES:
        raise InputError("nothing to learn from: the pictures have too little background. Add some with --backgrounds")
    if cascade.layers and negatives.size < MIN_NEGATIVES:
        return f"the layers leave only {negatives.size} windows of background"
    held_objects = validation.draw(scanner, HELD_OUT_WINDOWS, rng)
    if held_objects.size < MIN_POSITIVES:  # the validation pictures lack this window's shape
        held_objects = training.draw(scanner, HELD_OUT_WINDOWS, rng)
    held_backgrounds, _ = miner.mine(scanner, 1000, goal.budget / 10, rng, held_out=True, coarse=True)
    train, held = LabelledWindows(positives, negatives), LabelledWindows(held_objects, held_backgrounds)
    layer, rates, stages = train_layer(miner.window, goal, train, held, len(validation.album.objects), rng, miner.jobs)
    cascade.stages = cascade.stages or [stage.tolist() for stage in stages]
    cascade.layers.append(layer)
    cascade.rates.append(rates)
    return ""
