"""The published recipe on given windows: the three selection stages, then layers of what they leave."""

import math
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from sparsecade.errors import InputError
from sparsecade.model.schema import MAX_FEATURES, MAX_LAYERS, LayerRates, LinearLayer
from sparsecade_trainer.recipes.paper.partition import FALSE_RATE, FeatureValues, FittedLayer, LayerBuilder
from sparsecade_trainer.sampling.windows import Windows
from sparsecade_trainer.selection.dictionary import dictionary
from sparsecade_trainer.selection.gram import GramSystem
from sparsecade_trainer.selection.stage1 import first_stage
from sparsecade_trainer.selection.stage2 import second_stage
from sparsecade_trainer.selection.stage3 import EPSILON, third_stage
from sparsecade_trainer.selection.system import class_targets

MAX_DICTIONARY = 64_000  # the whole dictionary of the paper's 19x19 window; a sample of a larger one
ERROR_TOLERANCE = 0.025  # of Method 2; the paper's own bound lies 0.08 above its best error
DELTA_IN_SIDES = 0.8  # stage 3's delta: each of the four corners may move by a fifth of the window's side
BOOTSTRAP_EPSILON = 0.7  # stage 3 keeps more features against false positives, whose layers need more
MIN_VALIDATION_OBJECTS = 1000  # the paper's; fewer cannot show a hit rate of 99.5%, so the training samples join them

Stages = tuple[np.ndarray, np.ndarray, np.ndarray]


class TrainedLayers(NamedTuple):
    """A cascade, with the features that each selection stage left, and why no more layers follow."""

    layers: list[LinearLayer]
    rates: list[LayerRates]
    stages: Stages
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

    @property
    def window(self) -> tuple[int, int]:
        return self.patches.shape[2], self.patches.shape[1]

    def measure(self, features: np.ndarray) -> FeatureValues:
        return FeatureValues(np.hstack([side.values(self.window, features) for side in self.windows]), self.positive)


def train_layers(
    positives: Windows,
    negatives: Windows,
    held_positives: Windows,
    held_negatives: Windows,
    *,
    seed: int = 0,
    jobs: int | None = 1,
) -> TrainedLayers:
    """Run the three selection stages and build the cascade."""
    train, held = _sets(positives, negatives, held_positives, held_negatives)
    features = dictionary(train.window, MAX_DICTIONARY, np.random.default_rng(seed))
    first = first_stage(train.patches, class_targets(train.positive), features, seed=seed, jobs=jobs)
    return _cascade(features[first], train, held, MAX_LAYERS, EPSILON)


def bootstrap(
    earlier: TrainedLayers,
    positives: Windows,
    false_positives: Windows,
    held_positives: Windows,
    held_false_positives: Windows,
    max_layers: int = MAX_LAYERS,
) -> TrainedLayers:
    """Repeat stages 2 and 3 against the windows that `earlier` wrongly accepts, and append the new layers."""
    train, held = _sets(positives, false_positives, held_positives, held_false_positives)
    added = _cascade(earlier.stages[0], train, held, max_layers - len(earlier.layers), BOOTSTRAP_EPSILON)
    return TrainedLayers(earlier.layers + added.layers, earlier.rates + added.rates, earlier.stages, added.ending)


def with_scoring_layer(
    earlier: TrainedLayers,
    positives: Windows,
    false_positives: Windows,
    held_positives: Windows,
    held_false_positives: Windows,
) -> TrainedLayers:
    """A last round of the bootstrap, whose features all go into one SVM.

    The last layer's margin ranks the detections, and that of a few features ranks them poorly.
    """
    train, held = _sets(positives, false_positives, held_positives, held_false_positives)
    with threadpool_limits(1, "blas"):
        stages, builder = _select(earlier.stages[0], train, held, BOOTSTRAP_EPSILON)
        last = builder.single_layer()
    return earlier._replace(layers=[*earlier.layers, last.layer], rates=earlier.rates + _rates([last], held, stages))


def stage_3_delta(window: tuple[int, int]) -> float:
    """The summed corner distance up to which two features are near."""
    return DELTA_IN_SIDES * math.sqrt(window[0] * window[1])


def _sets(
    positives: Windows, negatives: Windows, held_positives: Windows, held_negatives: Windows
) -> tuple[_Samples, _Samples]:
    """The training and held-out sets. A class with nothing held out has its training patches in both."""
    if not positives.size or not negatives.size:
        raise InputError("training needs patches of both the object and the background")
    held = (held_positives if held_positives.size else positives, held_negatives if held_negatives.size else negatives)
    return _Samples.of(positives, negatives), _Samples.of(*held)


def _validation(features: np.ndarray, train: _Samples, held: _Samples) -> FeatureValues:
    """The values on which tau and the thresholds are chosen. The held-out samples come first."""
    sets = [held] if held.positive.sum() >= MIN_VALIDATION_OBJECTS else [held, train]
    return FeatureValues(*map(np.hstack, zip(*(each.measure(features) for each in sets), strict=True)))


def _cascade(first: np.ndarray, train: _Samples, held: _Samples, max_layers: int, epsilon: float) -> TrainedLayers:
    """Stages 2 and 3 on the features `first`, and the layers from what is left."""
    with threadpool_limits(1, "blas"):
        stages, builder = _select(first, train, held, epsilon)
        fitted = builder.partition(max_layers)
    ending = _ending(fitted, len(stages[2]), full=len(fitted) == max_layers)
    return TrainedLayers([each.layer for each in fitted], _rates(fitted, held, stages), stages, ending)


def _select(first: np.ndarray, train: _Samples, held: _Samples, epsilon: float) -> tuple[Stages, LayerBuilder]:
    """The features after each stage, and a builder of layers from the last."""
    delta = stage_3_delta(train.window)
    system = GramSystem(train.patches, class_targets(train.positive), first)
    second = first[second_stage(system, *_validation(first, train, held), tolerance=ERROR_TOLERANCE)]
    third = second[third_stage(second, train.measure(second).values, delta=delta, epsilon=epsilon)][:MAX_FEATURES]
    return (first, second, third), LayerBuilder(third, train.measure(third), _validation(third, train, held), delta)


def _rates(fitted: list[FittedLayer], held: _Samples, stages: Stages) -> list[LayerRates]:
    """Each layer's rates on the held-out samples that reach it."""
    first, second, third = map(len, stages)
    rates, alive = [], np.ones(len(held.positive), bool)
    for each in fitted:
        passed = each.passed[: len(alive)]
        hits, false = (
            float(passed[rows].sum() / max(rows.sum(), 1)) for rows in (alive & held.positive, alive & ~held.positive)
        )
        rates.append(LayerRates(hit_rate=hits, false_rate=false, selected=(first, second, third)))
        alive &= passed
    return rates


def _ending(fitted: list[FittedLayer], selected: int, full: bool) -> str:
    used = sum(len(each.members) for each in fitted)
    ending = "every selected feature is in a layer"
    if used < selected:
        ending = f"a model holds {MAX_LAYERS} layers" if full else "no background window passes the layers"
    if short := sum(each.false_rate > FALSE_RATE for each in fitted):
        ending += f"; {short} of the last {len(fitted)} layers let over half of their backgrounds pass"
        if short > len(fitted) / 2:
            ending += ", so this task is too hard for small linear layers and the default recipe will do better"
    return ending
