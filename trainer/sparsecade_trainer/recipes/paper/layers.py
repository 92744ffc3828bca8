"""The published recipe: select once, then deal the features into layers of small linear SVMs (section V-A)."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from sparsecade.errors import InputError
from sparsecade.model.schema import MAX_LAYERS, LayerRates, LinearLayer, feature_list
from sparsecade_trainer.sampling.windows import Windows
from sparsecade_trainer.selection.dictionary import dictionary
from sparsecade_trainer.selection.gram import GramSystem
from sparsecade_trainer.selection.stage1 import first_stage
from sparsecade_trainer.selection.stage2 import second_stage
from sparsecade_trainer.selection.stage3 import DELTA, distance, third_stage
from sparsecade_trainer.selection.svm import linear_svm
from sparsecade_trainer.selection.system import Scaling, class_targets

HIT_RATE = 0.995
FALSE_RATE = 0.5
FIRST_FEATURES = 3
FEWEST_HELD = 50  # objects; fewer cannot show a hit rate, so the training objects must reach it too
MAX_DICTIONARY = 64_000  # the whole dictionary of the paper's 19x19 window; a sample of a larger one
PATIENCE = 3  # a layer that misses its target stops growing when this many more features...
MIN_GAIN = 0.01  # ...have not lowered its false rate by this much


class Result(NamedTuple):
    """A cascade, with the features that each selection stage left, and why no more layers follow."""

    layers: list[LinearLayer]
    rates: list[LayerRates]
    stages: tuple[np.ndarray, np.ndarray, np.ndarray]
    ending: str


class _Samples(NamedTuple):
    """Selection works on `patches`, of the window's size. The SVMs get the values that the scan will compute."""

    windows: tuple[Windows, Windows]
    patches: np.ndarray
    positive: np.ndarray

    @classmethod
    def of(cls, positives: Windows, negatives: Windows) -> "_Samples":
        patches = np.concatenate([positives.shrunk(), negatives.shrunk()])
        return cls((positives, negatives), patches, np.arange(len(patches)) < positives.size)

    def values(self, features: np.ndarray) -> np.ndarray:
        _, height, width = self.patches.shape
        return np.hstack([side.values((width, height), features) for side in self.windows])


class _Fit(NamedTuple):
    members: list[int]  # rows of the stage 3 set
    layer: LinearLayer
    passed: np.ndarray  # a mask of the validation samples
    false_rate: float


def train_layers(
    positives: Windows,
    negatives: Windows,
    held_positives: Windows,
    held_negatives: Windows,
    *,
    seed: int = 0,
    jobs: int | None = 1,
) -> Result:
    """Run the three selection stages and build the cascade."""
    train, held = _sets(positives, negatives, held_positives, held_negatives)
    features = dictionary((train.patches.shape[2], train.patches.shape[1]), MAX_DICTIONARY, np.random.default_rng(seed))
    first = first_stage(train.patches, class_targets(train.positive), features, seed=seed, jobs=jobs)
    return _cascade(features[first], train, held, MAX_LAYERS)


def bootstrap(
    earlier: Result,
    positives: Windows,
    false_positives: Windows,
    held_positives: Windows,
    held_false_positives: Windows,
) -> Result:
    """Repeat stages 2 and 3 against the windows that `earlier` wrongly accepts, and append the new layers."""
    if not false_positives.size:
        return earlier
    train, held = _sets(positives, false_positives, held_positives, held_false_positives)
    added = _cascade(earlier.stages[0], train, held, MAX_LAYERS - len(earlier.layers))
    return Result(earlier.layers + added.layers, earlier.rates + added.rates, earlier.stages, added.ending)


def _sets(
    positives: Windows, negatives: Windows, held_positives: Windows, held_negatives: Windows
) -> tuple[_Samples, _Samples]:
    """The training and validation sets. A class with nothing held out is validated on its training patches."""
    if not positives.size or not negatives.size:
        raise InputError("training needs patches of both the object and the background")
    held = (held_positives if held_positives.size else positives, held_negatives if held_negatives.size else negatives)
    return _Samples.of(positives, negatives), _Samples.of(*held)


def _cascade(first: np.ndarray, train: _Samples, held: _Samples, most_layers: int) -> Result:
    """Stages 2 and 3 on the features `first`, and the layers from what is left."""
    with threadpool_limits(1, "blas"):
        system = GramSystem(train.patches, class_targets(train.positive), first)
        second = first[second_stage(system, held.values(first), held.positive)]
        third = second[third_stage(second, train.values(second))]
        fits = _Dealer(third, train, held).deal(most_layers)
    rates, alive = [], np.ones(len(held.positive), bool)
    for fit in fits:
        hits, false = (
            float(fit.passed[rows].sum() / max(rows.sum(), 1))
            for rows in (alive & held.positive, alive & ~held.positive)
        )
        rates.append(LayerRates(hit_rate=hits, false_rate=false, selected=(len(first), len(second), len(third))))
        alive &= fit.passed
    return Result([fit.layer for fit in fits], rates, (first, second, third), _ending(fits, len(third)))


def _ending(fits: list[_Fit], selected: int) -> str:
    used = sum(len(fit.members) for fit in fits)
    ending = "every selected feature is in a layer" if used == selected else f"a model holds {MAX_LAYERS} layers"
    if short := sum(fit.false_rate > FALSE_RATE for fit in fits):
        ending += f"; {short} of {len(fits)} new layers let over half of the backgrounds pass"
        ending += ", so this object is too varied for small linear layers and the default recipe will do better"
    return ending


class _Dealer:
    """Deals ranked features into disjoint layers, all fitted on the same samples."""

    def __init__(self, features: np.ndarray, train: _Samples, held: _Samples) -> None:
        self.features = features
        self.values, self.positive = train.values(features), train.positive
        self.held_values, self.held_positive = held.values(features), held.positive

    def deal(self, most_layers: int) -> list[_Fit]:
        fits: list[_Fit] = []
        left = list(range(len(self.features)))
        while left and len(fits) < most_layers:
            fit = self._grow(left)
            left = [row for row in left if row not in fit.members]
            if 0 < len(left) < FIRST_FEATURES:  # too few to start a layer
                fit, left = self._fit(fit.members + left), []
            fits.append(fit)
        return fits

    def _grow(self, left: list[int]) -> _Fit:
        """A layer from the features `left`: the first that meets the target, or else the last that was a gain."""
        members: list[int] = []
        while len(members) < min(FIRST_FEATURES, len(left)):
            members = self._extended(members, left)
        best = self._fit(members)
        while best.false_rate > FALSE_RATE and len(members) < min(len(best.members) + PATIENCE, len(left)):
            members = self._extended(members, left)
            fit = self._fit(members)
            if fit.false_rate <= max(best.false_rate - MIN_GAIN, FALSE_RATE):
                best = fit
        return best

    def _extended(self, members: list[int], left: list[int]) -> list[int]:
        """`members` and the best feature that is distant from them all, or failing that the most distant."""
        others = [row for row in left if row not in members]
        gap = np.full(len(others), np.inf)
        for member in members:
            gap = np.minimum(gap, distance(self.features[member], self.features[others]))
        return [*members, others[np.where(gap > DELTA, np.inf, gap).argmax()]]

    def _fit(self, members: list[int]) -> _Fit:
        values, held_values = self.values[members], self.held_values[members]
        scaling = Scaling.of(values)
        svm = linear_svm(scaling.apply(values).T, self.positive, scaling.apply(held_values).T, self.held_positive)
        weights = np.round(svm.coef_[0] * scaling.gain, 5)
        bias = round(float(svm.intercept_[0] - weights @ scaling.centre), 5)
        scores = weights @ held_values + bias
        lowest = _lowest_hit(scores[self.held_positive])
        if self.held_positive.sum() < FEWEST_HELD:
            lowest = min(lowest, _lowest_hit((weights @ values + bias)[self.positive]))
        threshold = round(min(lowest - 1e-3, 0.0), 5)  # the gap is for rounding; 0 is the SVM's own boundary
        layer = LinearLayer(
            features=feature_list(self.features[members]), weights=weights.tolist(), bias=bias, threshold=threshold
        )
        passed = scores >= threshold
        return _Fit(members, layer, passed, float(passed[~self.held_positive].mean()))


def _lowest_hit(scores: np.ndarray) -> float:
    """The highest threshold that keeps the target share of these objects."""
    return float(np.sort(scores)[int(len(scores) * (1 - HIT_RATE))])
