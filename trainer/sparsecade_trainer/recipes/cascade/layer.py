"""One table layer: three stages of selection, the SVM, and a threshold from held-out objects."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sparsecade.model.features import CELLS
from sparsecade.model.schema import LayerRates, TableLayer, feature_list
from sparsecade_trainer.recipes.cascade.bins import BinDesign, binned, feature_ranges
from sparsecade_trainer.recipes.cascade.plan import Goal
from sparsecade_trainer.recipes.cascade.svm import TableSvm
from sparsecade_trainer.sampling.windows import Windows
from sparsecade_trainer.selection.dictionary import dictionary, neighbours
from sparsecade_trainer.selection.group_lasso import GroupLasso
from sparsecade_trainer.selection.stage1 import first_stage
from sparsecade_trainer.selection.stage3 import third_stage

SUBPROBLEMS, LANDWEBER_STEPS = 20, 150
FIRST_STAGE_SAMPLES, SECOND_STAGE_SAMPLES = 4000, 20_000
MAX_FIRST_STAGE_FEATURES = 3000
MIN_GROUPS = 300
MAX_LOCAL_SEARCH_FEATURES = 64  # a larger layer is not chosen again from its features' neighbours
SMALL_SAMPLE_MARGIN = 2.0  # a threshold from n held-out objects is lowered by this / n^2 deviations of their scores


class LabelledWindows(NamedTuple):
    """Windows of objects, and of backgrounds."""

    positives: Windows
    negatives: Windows

    def merged(self) -> tuple[Windows, np.ndarray]:
        """All windows, and their labels of 1 and -1."""
        counts = [
            len(scores) for pair in zip(self.positives.scores, self.negatives.scores, strict=True) for scores in pair
        ]
        return Windows.join(self), np.repeat(np.resize([1.0, -1.0], len(counts)), counts)


class TrainedLayer(NamedTuple):
    """A layer, its held-out rates, and the features that each selection stage left."""

    layer: TableLayer
    rates: LayerRates
    stages: list[np.ndarray]


def train_layer(
    window: tuple[int, int],
    goal: Goal,
    train: LabelledWindows,
    held: LabelledWindows,
    held_objects: int,
    rng: np.random.Generator,
    jobs: int,
) -> TrainedLayer:
    """Select and fit on `train`, and set the threshold on `held`, whose positives come from `held_objects` objects."""
    windows, labels = train.merged()
    balance = (train.positives.size / train.negatives.size) ** 0.5
    costs = np.where(labels > 0, goal.object_cost / balance, balance)
    new_svm = partial(TableSvm, labels, costs, np.concatenate(windows.scores), goal.ridge, goal.smooth, goal.min_carry)
    stages = _select(window, windows, new_svm().derivatives().real, goal, rng, jobs)

    features = stages[2]
    for attempt in range(1 + goal.local_searches * (goal.features <= MAX_LOCAL_SEARCH_FEATURES)):
        features = neighbours(features, window) if attempt else features
        ranges = feature_ranges(windows.take(_subsample(np.arange(windows.size), 1000, rng)).values(window, features))
        feature_costs = (CELLS[features[:, 0]] + 1).prod(axis=1) if goal.coarse else np.ones(len(features))  # taps
        svm = new_svm()
        svm.grow(binned(windows, window, features, ranges, jobs), feature_costs, goal.features, jobs)
        features, ranges = features[list(svm.tables)], ranges[list(svm.tables)]
    tables = np.array(list(svm.tables.values()))
    midranges = (tables.max(axis=1) + tables.min(axis=1)) / 2
    scale = float(f"{max(np.abs(tables - midranges[:, None]).max() / 99, 1e-6):.3g}")
    weights = np.round((tables - midranges[:, None]) / scale).astype(int)
    carry, bias = round(float(svm.carry), 3), round(float(svm.bias + midranges.sum()), 3)

    def scores(windows: Windows) -> np.ndarray:
        total = np.take_along_axis(weights, binned(windows, window, features, ranges, jobs), axis=1).sum(axis=0)
        return carry * np.concatenate(windows.scores) + scale * total + bias

    objects, backgrounds = scores(held.positives), scores(held.negatives)
    threshold = _threshold(objects, backgrounds, goal, held_objects)
    layer = TableLayer(
        coarse=goal.coarse,
        carry=carry,
        bias=bias,
        threshold=threshold,
        scale=scale,
        features=feature_list(features),
        ranges=[(low, high) for low, high in ranges.tolist()],
        weights=weights.tolist(),
    )
    hit_rate, false_rate = (
        round(float((each >= threshold).sum() / max(len(each), 1)), 4) for each in (objects, backgrounds)
    )
    first, second, third = map(len, stages)
    rates = LayerRates(hit_rate=hit_rate, false_rate=false_rate, selected=(first, second, third))
    return TrainedLayer(layer, rates, stages)


def _threshold(objects: np.ndarray, backgrounds: np.ndarray, goal: Goal, held_objects: int) -> float:
    """From the scores of held-out windows."""
    threshold = float(np.quantile(objects, 1 - goal.hit_rate))
    if len(backgrounds) and goal.min_hit_rate < goal.hit_rate:
        for_false_rate = min(
            float(np.quantile(backgrounds, 1 - goal.false_rate)), float(np.quantile(objects, 1 - goal.min_hit_rate))
        )
        threshold = max(threshold, for_false_rate)
    return round(threshold - SMALL_SAMPLE_MARGIN * float(objects.std()) / held_objects**2 - 1e-3, 3)


def _subsample(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(rows)[:count])


def _select(
    window: tuple[int, int], windows: Windows, residual: np.ndarray, goal: Goal, rng: np.random.Generator, jobs: int
) -> list[np.ndarray]:
    """The features after each stage, chosen to explain what the layers so far get wrong."""
    # Only the support vectors have a residual.
    support = np.flatnonzero(residual) if np.count_nonzero(residual) >= 200 else np.arange(len(residual))

    features = dictionary(window, goal.dictionary, rng)
    of_window_size = support[support < len(windows.patches[0])]
    rows = _subsample(of_window_size, FIRST_STAGE_SAMPLES, rng)
    rows = rows if len(rows) > 10 else np.arange(len(windows.patches[0]))
    targets, seed = residual[rows] - residual[rows].mean(), int(rng.integers(2**31))
    options = {"subproblems": SUBPROBLEMS, "steps": LANDWEBER_STEPS, "seed": seed, "jobs": jobs, "measured": 256}
    linear = first_stage(windows.patches[0][rows], targets, features, **options)[:MAX_FIRST_STAGE_FEATURES]
    # Stage 1 is linear, so it cannot see a feature whose size matters but not its sign. A random draw brings those.
    pool = np.union1d(linear, rng.permutation(len(features))[: goal.random_candidates])
    first = features[pool]

    values = windows.take(_subsample(support, 1000, rng)).values(window, first)
    ranges = feature_ranges(values)
    rows = _subsample(support, SECOND_STAGE_SAMPLES, rng)
    groups = max(MIN_GROUPS, 4 * goal.features)
    design = BinDesign(binned(windows.take(rows), window, first, ranges, jobs))
    second = GroupLasso(design, residual[rows] - residual[rows].mean()).select(groups)
    second = second if len(second) else np.arange(min(groups, len(first)))

    third = second[third_stage(first[second], values[second])]
    ranked = features[np.concatenate([linear, np.setdiff1d(pool, linear)])]
    return [ranked, first[second], first[third]]
