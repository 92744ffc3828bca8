"""The sizes of the default recipe's layers and networks, and how long each learns."""

from typing import NamedTuple

from msgspec.structs import replace

from sparsecade.model.verifier import Look
from sparsecade_trainer.recipes.cascade.plan import Goal
from sparsecade_trainer.recipes.verifier.examples import Duty
from sparsecade_trainer.recipes.verifier.network import Shape

# A layer's features, and the most and the least of the held-out objects' windows that it keeps. Between the two, it
# keeps as many as leave the next layers little enough background. An object has several windows, and needs only one.
_FEATURES = (4, 6, 10, 14, 20, 26, 32, 40, 48, 56, 64, 64, 64)
_HIT_RATE, _MIN_HIT_RATES = 0.997, (0.92, 0.93, 0.94, 0.95, 0.96, 0.96, 0.97, 0.97, 0.98, *[0.99] * 4)
_PROPOSALS = 200  # windows of background that a 640x480 frame should leave
_AMPLE_EFFORT = 3.0  # more makes the networks better, but not the cascade


def layer_goals(effort: float, anchors: float) -> list[Goal]:
    """The layers of a cascade that proposes, for a scan with this many anchors in a 640x480 frame.

    There are 13, but for a short run, which gets the first few.
    """
    more, layers = max(min(effort, _AMPLE_EFFORT) ** 0.75, 0.2), round(len(_FEATURES) * min(effort, 1) ** 0.35)
    samples, shrinkage = round(6000 * more), min(_PROPOSALS / anchors, 1)
    return [
        Goal(
            coarse=True,
            features=features,
            hit_rate=_HIT_RATE,
            min_hit_rate=min_hit_rate,
            false_rate=shrinkage ** (1 / (7 + index)),  # the first layers see the most windows, and are the strictest
            samples=samples,
            budget=1e4 * samples,
            object_cost=2.0,
            ridge=10.0,
            smooth=100.0,
            dictionary=round(8000 * more),
            random_candidates=round(1500 * more),
            local_searches=int(effort > 1 or features < 20),
        )
        for index, (features, min_hit_rate) in enumerate(zip(_FEATURES, _MIN_HIT_RATES, strict=True))
    ][:layers]


class Course(NamedTuple):
    """One network's training."""

    name: str
    shape: Shape
    duty: Duty
    steps: int
    batch: int


# The first network sees every proposal, and clears most away. The second sees the few that are left, and twice.
SCREENING = Course(
    "first network",
    Shape(24, 1.6, ((4, 2, 16), (3, 2, 32), (3, 1, 48), (3, 1, 48))),
    Duty(jitters=(0.1, 0.17, 0.25), ramp=(0.2, 0.6)),
    steps=5000,
    batch=128,
)
_LARGE = Course(
    "second network",
    Shape(40, 1.4, ((4, 2, 16), (3, 2, 32), (3, 1, 48), (3, 1, 64), (3, 2, 96), (2, 1, 128))),
    Duty(jitters=(0.04, 0.1, 0.2), ramp=(0.3, 0.75)),
    steps=12000,
    batch=64,
)
_SMALL = _LARGE._replace(
    shape=Shape(36, 1.25, ((4, 2, 16), (3, 2, 32), (3, 1, 48), (3, 1, 64), (2, 2, 128), (2, 1, 128))), steps=14000
)
DECIDING = {"small": _SMALL, "large": _LARGE}
EASY = _SMALL._replace(steps=2500)
# A crop's surroundings are made up. So the networks see little of them, and often see others.
CROP_CONTEXT, CROP_TRANSPLANTED = 1.05, 0.5
MAX_GREY = 0.3  # of the crops, that are made grey where many photos are
EASY_PRECISION = 0.985  # the first network's mean AP, from which the object counts as easy


def _looks(budget: int, floor: float) -> tuple[tuple[Look, ...], ...]:
    """Two ways to spend a budget. A second look by the first network pays where examples are few."""
    first = Look(network=0, floor=0.0, overlap=0.45, budget=budget, per_object=6, carry=0.0)
    again = Look(network=0, floor=floor - 0.5, overlap=0.6, budget=budget // 4, per_object=3, carry=0.3)
    second = Look(network=1, floor=floor, overlap=0.6, budget=budget // 9, per_object=2, carry=0.25)
    last = Look(network=1, floor=floor + 0.5, overlap=0.65, budget=budget // 14, per_object=2, carry=0.4)
    return (first, second, last), (first, again, replace(second, floor=floor + 0.5, budget=budget // 12), last)


# A model gets the smallest budget whose mean AP is within TOLERANCE of the best.
CHOICE_OF_LOOKS = (_looks(60, -2.5), _looks(130, -3.0), _looks(270, -3.5), _looks(520, -3.5))
TOLERANCE = 0.004
LOOKS = CHOICE_OF_LOOKS[2][0]  # while the networks learn
FINAL_OVERLAP = 0.45
LOOKS_OF_ONE = (LOOKS[0], replace(LOOKS[1], network=0))


def length_for(objects: int) -> float:
    """The share of a course's steps that this many examples repay."""
    return min((objects / 200) ** 0.3, 1)


def decay_for(objects: int) -> float:
    """The weight decay. Few examples are learnt by heart without it, and many are not even learnt with it."""
    return 0.15 * min((2000 / objects) ** 0.45, 1)
