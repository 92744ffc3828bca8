"""The sizes and targets of the cascade recipe's layers, for the amount of data at hand."""

from typing import NamedTuple

from sparsecade_trainer.sampling.positives import Variation


class Goal(NamedTuple):
    """What one layer is to be."""

    coarse: bool
    features: int
    hit_rate: float  # of the held-out windows that reach it
    samples: int  # of each class
    budget: float  # pixels that mining may scan
    object_cost: float  # of an error on the objects, against one on the backgrounds
    ridge: float  # the penalty on the squared weights
    smooth: float  # the penalty on the squared steps between neighbouring bins
    min_carry: float = 0.0  # the lower bound on the factor for the score so far
    false_rate: float = 1.0  # of the backgrounds; to reach it, the hit rate may fall to `min_hit_rate`
    min_hit_rate: float = 1.0
    dictionary: int = 64_000  # features that stage 1 chooses from: the layer draws its own sample of a larger one
    random_candidates: int = 8000  # features that go to stage 2 beside stage 1's
    local_searches: int = 2  # how often a small layer is chosen again, from its features' neighbours


# Features and hit rate. The first layers see every cell, so they are small and strict. An object lies in several
# cells and scales, and is lost only if all of them are.
_COARSE = ((4, 0.955), (6, 0.962), (10, 0.975), (16, 0.983), (24, 0.985), (36, 0.987), (56, 0.987))
_FINE = ((64, 0.98), (128, 0.98), (200, 0.983), (300, 0.985), (400, 0.985), (480, 0.997))
_LARGE_SET_OBJECTS = 20_000
_SMALL_SET_HIT_RATE = 0.985


def _size_factor(objects: int) -> float:
    """From 0 for no objects to 1 for a large set."""
    return min(objects / _LARGE_SET_OBJECTS, 1) ** 0.5


def variation(objects: int) -> Variation:
    """A large set has occluded objects of its own. A small one needs synthetic occlusion."""
    return Variation(covered=0.25 * (1 - _size_factor(objects)))


def plan(objects: int) -> list[Goal]:
    """The 13 layers for this many training objects. Fewer get smaller layers, higher hit rates and less work."""
    factor = _size_factor(objects)
    samples, budget, max_features = round(4000 + 41_000 * factor), 1.5e8 + 1.35e9 * factor, round(24 + 456 * factor)

    def goal(coarse: bool, features: int, hit_rate: float) -> Goal:
        hit_rate += max(_SMALL_SET_HIT_RATE - hit_rate, 0) * (1 - factor)
        features = min(features, max_features)
        if coarse:
            return Goal(True, features, hit_rate, samples // 2, budget, object_cost=4.0, ridge=4.0, smooth=40.0)
        return Goal(False, features, hit_rate, samples, budget, object_cost=2.0, ridge=400.0, smooth=400.0)

    return [goal(True, *layer) for layer in _COARSE] + [goal(False, *layer) for layer in _FINE]


def plan_added(objects: int) -> list[Goal]:
    """The layers of a further view. It adds few objects for its time and its false detections, so it is stricter."""
    goals = plan(objects)
    rates = [rate - 0.02 for _, rate in _COARSE + _FINE[:-1]] + [0.993]
    return [goal._replace(hit_rate=rate) for goal, rate in zip(goals, rates, strict=True)]


def plan_continued(objects: int) -> list[Goal]:
    """Layers that follow a finished cascade. Each keeps the score so far, which knows of other backgrounds."""
    return [plan(objects)[-1]._replace(features=size, min_carry=1.0) for size in (16, 32, 48)]
