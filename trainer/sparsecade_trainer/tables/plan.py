"""The sizes and targets of the default recipe's layers, for the amount of data at hand."""

from typing import NamedTuple


class Goal(NamedTuple):
    """What one layer is to be."""

    coarse: bool
    features: int
    hit_rate: float  # of the held-out windows that reach it
    samples: int  # of each class
    budget: float  # pixels that mining may scan
    object_cost: float  # of an error on the objects, against one on the backgrounds
    ridge: float
    smooth: float
    least_carry: float = 0.0


# Coarse layers come first. They see every cell, so they are small; an object lies in several cells, so they may miss more.
_COARSE = (4, 6, 10, 16, 24, 36, 56)
_FINE = (32, 56, 96, 160, 256, 400)
_AMPLE_OBJECTS = 20_000


def plan(objects: int) -> list[Goal]:
    """The 13 layers for this many training objects. Fewer objects get smaller late layers, and less work."""
    share = min(objects / _AMPLE_OBJECTS, 1)
    samples = round(4000 + 26_000 * share**0.5)
    budget = 1.5e8 + 1.5e9 * share**0.5
    most = round(24 + 376 * share**0.5)
    goals = [Goal(True, min(size, most), 0.99, samples * 2 // 3, budget, 4.0, 20.0, 200.0) for size in _COARSE]
    return goals + [Goal(False, min(size, most), 0.993, samples, budget, 1.0, 200.0, 2000.0) for size in _FINE]


def plan_continued(objects: int) -> list[Goal]:
    """Layers that follow a finished cascade. Each keeps the score so far, which knows of other backgrounds."""
    return [plan(objects)[-1]._replace(features=size, hit_rate=0.997, least_carry=1.0) for size in (16, 32, 48)]
