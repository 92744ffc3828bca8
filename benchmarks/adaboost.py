"""Discrete AdaBoost with decision stumps, which the paper compares itself with."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsecade.jit import kernel
from sparsecade.model.schema import BINS, TableLayer, feature_list
from sparsecade_trainer.recipes.paper.partition import FALSE_RATE, HIT_RATE
from sparsecade_trainer.sampling.windows import Windows
from sparsecade_trainer.selection.system import Scaling

CUTS = 64  # thresholds that a stump chooses from, over four IQRs
MAX_STUMPS = 100  # in a layer


class Stump(NamedTuple):
    """Votes `weight` for a value over `threshold`, and its negative otherwise."""

    feature: int
    threshold: float
    weight: float


def boost(blocks: Iterator[np.ndarray], positive: np.ndarray) -> Iterator[Stump]:
    """Stumps without end, for blocks of feature values (features, samples). The classes start with equal weight."""
    scalings, parts = [], []
    for values in blocks:
        scalings.append(Scaling.of(values[:, ::4]))
        parts.append(np.clip((scalings[-1].apply(values) + 2) * (CUTS / 4), 0, CUTS - 1).astype(np.uint8))
    (centre, gain), bins = np.hstack(scalings), np.vstack(parts)
    signed = np.where(positive, 0.5 / positive.sum(), -0.5 / (~positive).sum())
    while True:
        edges = _edges(bins, signed)
        feature, cut = np.unravel_index(np.abs(edges).argmax(), edges.shape)
        weight = float(np.arctanh(np.clip(edges[feature, cut], -0.999, 0.999)))
        yield Stump(int(feature), float(centre[feature] + ((cut + 1) * 4 / CUTS - 2) / gain[feature]), weight)
        signed *= np.exp(-weight * np.where(bins[feature] > cut, 1, -1) * np.sign(signed))
        signed /= np.abs(signed).sum()


def boosted_layer(objects: Windows, negatives: Windows, window: tuple[int, int], features: np.ndarray) -> TableLayer:
    """A layer of Viola and Jones: stumps are added until it meets the paper's targets on its training windows."""

    def values(some: np.ndarray) -> np.ndarray:
        return np.hstack([objects.values(window, some), negatives.values(window, some)])

    positive = np.arange(objects.size + negatives.size) < objects.size
    stumps, scores, scale = [], np.zeros(len(positive)), 0.01
    for stump in boost(map(values, np.array_split(features, len(features) // 500)), positive):
        stumps.append(stump._replace(weight=int(np.clip(round(stump.weight / scale), -127, 127))))
        scores += stumps[-1].weight * np.where(values(features[[stump.feature]])[0] > stump.threshold, 1, -1)
        threshold = np.sort(scores[positive])[int(objects.size * (1 - HIT_RATE))] - 0.5
        if (scores[~positive] > threshold).mean() <= FALSE_RATE or len(stumps) == MAX_STUMPS:
            break
    return TableLayer(
        features=feature_list(features[[each.feature for each in stumps]]),
        ranges=[(each.threshold - 1, each.threshold + 1) for each in stumps],
        weights=[[-each.weight] * (BINS // 2) + [each.weight] * (BINS // 2) for each in stumps],
        scale=scale,
        bias=0.0,
        threshold=float(threshold * scale),
    )


@kernel
def _edges(bins: np.ndarray, signed: np.ndarray) -> np.ndarray:
    """For each feature and cut, the weighted agreement of the labels with `bin > cut`, from -1 to 1."""
    edges = np.zeros((len(bins), CUTS))
    total = signed.sum()
    for feature in range(len(bins)):
        for sample in range(len(signed)):
            edges[feature, bins[feature, sample]] += signed[sample]
        edges[feature] = total - 2 * np.cumsum(edges[feature])
    return edges
