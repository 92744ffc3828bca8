"""A network's examples: true boxes, jittered, and the boxes that the steps before it hand on, hard negatives first."""

from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sparsecade_trainer.material.album import Album
from sparsecade_trainer.recipes.verifier.learning import Batch
from sparsecade_trainer.recipes.verifier.network import Shape
from sparsecade_trainer.sampling.cuts import Augmentation, disguised, jittered, plain_cuts, posed, render
from sparsecade_trainer.sampling.cutting import CLASS, IGNORED, OVERLAP, find_targets, normalised

TRUE_SHARE, STRAY_SHARE = 0.45, 0.1  # of a batch: near an object, and anywhere. The rest were handed on.
HANDED_JITTER = 0.04
MAX_ERROR, EASY_ODDS = 0.7, 0.005  # a box is drawn by its error, and now and then without one
NEAR_OBJECT_ODDS = 0.2  # against a hard negative with the same error: near an object, much of the error is the label's
SHEAR = 0.05  # its deviation; too little to change a box
MAX_IGNORED = 0.35  # the share of a negative that may lie in a box to ignore
# A few photos hold few kinds of background. So crops that show no object are also spun, and their colours swapped.
STRANGE_SHARE, EMPTY = 0.4, 0.05
AMPLE_PIXELS = 100_000_000  # with more background, that share falls
_ANY_POSE = Augmentation(mirrored=0.5, flipped=0.5, quarter_turned=0.5, spun=0.3)
_CHANNEL_ORDERS = np.eye(3)[[*permutations(range(3)), (0, 1, 2), (0, 1, 2)]]


class Duty(NamedTuple):
    """What a network is to do."""

    jitters: tuple[float, ...]  # deviations of a true box's shift; each is as likely
    ramp: tuple[float, float]  # the overlaps between which the target rises from 0 to 1


class Handed(NamedTuple):
    """Boxes that reach a network: their photos in the album, their centres and sizes, and its logits if it has any."""

    photos: np.ndarray
    boxes: np.ndarray
    logits: np.ndarray | None


@dataclass
class Examples:
    """Draws batches from one album."""

    album: Album
    handed: Handed
    shape: Shape
    duty: Duty
    augmentation: Augmentation
    pixels: int  # of all the training photos

    def __post_init__(self) -> None:
        album, handed = self.album, self.handed
        classes = album.boxes[album.objects, 4].astype(int)
        self._object_odds = np.cumsum(np.bincount(classes)[classes] ** -0.5)  # so that a rare class is not drowned
        wanted, weights = self._objectness(find_targets(album.boxes, album.starts, plain_cuts(*handed[:2])))
        odds = weights.astype(float)
        if handed.logits is not None:
            errors = np.abs(expit(handed.logits) - wanted)
            odds *= (np.minimum(errors, MAX_ERROR) + EASY_ODDS) * np.where(wanted > 0, NEAR_OBJECT_ODDS, 1)
        self._handed_odds = np.cumsum(odds)
        complete = np.array([photo.picture.complete for photo in album.photos])
        self._photo_odds = np.cumsum(np.sqrt(album.levels[:, 0, 1:].prod(axis=1)) * (complete + 1e-9))

    def batches(self, count: int, size: int, rng: np.random.Generator) -> Batch:
        """So many batches of this size, stacked."""
        album, total = self.album, count * size
        kinds = np.searchsorted([TRUE_SHARE, TRUE_SHARE + STRAY_SHARE], (np.arange(total) % size + 0.5) / size)
        rows = album.objects[_drawn(self._object_odds, total, rng)]
        photos, boxes, jitter = album.owners[rows], album.boxes[rows, :4], rng.choice(self.duty.jitters, total)

        stray = (kinds == 1) | ((kinds == 2) & (not self._handed_odds.any()))
        photos[stray] = _drawn(self._photo_odds, stray.sum(), rng)
        boxes[stray, :2] = rng.random((stray.sum(), 2)) * album.levels[photos[stray], 0, 1:]
        boxes[stray, 2:] *= np.exp(rng.uniform(-1.2, 0.5, (stray.sum(), 1)))
        if (handed := (kinds == 2) & ~stray).any():
            chosen = _drawn(self._handed_odds, handed.sum(), rng)
            photos[handed], boxes[handed], jitter[handed] = (
                self.handed.photos[chosen],
                self.handed.boxes[chosen],
                HANDED_JITTER,
            )

        cuts = plain_cuts(photos, boxes)
        empty = find_targets(album.boxes, album.starts, cuts)[:, [OVERLAP, IGNORED]].max(axis=1) < EMPTY
        strange = empty & (rng.random(total) < STRANGE_SHARE * min(AMPLE_PIXELS / self.pixels, 1))
        cuts[~strange] = posed(cuts[~strange], self.augmentation, rng)
        cuts[strange] = posed(cuts[strange], _ANY_POSE, rng)
        cuts = disguised(cuts, album, self.augmentation, rng)
        cuts["colours"][strange] = cuts["colours"][strange] @ _CHANNEL_ORDERS[rng.integers(8, size=strange.sum())]
        growths = rng.normal(0, 1.1, (total, 1)) + rng.normal(0, 1, (total, 2))
        cuts = jittered(cuts, rng.normal(0, 1, (total, 2)) * jitter[:, None], growths * jitter[:, None])
        targets = find_targets(album.boxes, album.starts, cuts)
        slant = np.abs(2 * cuts["axes"][:, 0, 0] * cuts["axes"][:, 0, 1])  # a slanted object's box is a guess
        cuts["axes"] = cuts["axes"] @ (np.eye(2) + rng.normal(0, SHEAR, (total, 2, 2)) * (1 - np.eye(2)))
        crops = normalised(render(album, cuts, (self.shape.side, self.shape.side), self.shape.context))

        objectness, counts = self._objectness(targets)
        overlap = targets[:, OVERLAP]
        weights = np.stack([counts, (overlap > self.duty.ramp[0]) * (1 - 0.7 * slant), overlap > 0.45], axis=1)
        fields = crops, objectness, targets[:, 1:CLASS], targets[:, CLASS].astype(np.int32), weights.astype(np.float32)
        return Batch(*(field.reshape(count, size, *field.shape[1:]) for field in fields))

    def _objectness(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The target grows with the overlap, or half an object would outscore the whole. And whether it counts."""
        (low, high), overlap = self.duty.ramp, targets[:, OVERLAP]
        return ((overlap - low) / (high - low)).clip(0, 1), (targets[:, IGNORED] < MAX_IGNORED) | (overlap > 0.5)


def _drawn(cumulated: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.searchsorted(cumulated, rng.random(count) * cumulated[-1], "right")
