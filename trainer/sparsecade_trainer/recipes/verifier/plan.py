"""The sizes of the default recipe's layers and networks, and how long each learns."""

from typing import NamedTuple

from sparsecade.model.verifier import Look
from sparsecade_trainer.recipes.cascade.plan import Goal
from sparsecade_trainer.recipes.verifier.examples import Duty
from sparsecade_trainer.recipes.verifier.network import Shape

# Features, and the share of the held-out objects' windows to keep. An object has several windows, and needs only one.
_LAYERS = ((4, 0.97), (6, 0.975), (10, 0.98), (14, 0.985), (20, 0.985), (26, 0.985), (32, 0.985))
_LAYERS += ((40, 0.985), (48, 0.985), (56, 0.985), (64, 0.985), (64, 0.985), (64, 0.985))


def layer_goals(effort: float) -> list[Goal]:
    """The 13 layers of a cascade that proposes."""
    more = max(effort, 1) ** 0.75
    search = {"dictionary": round(8000 * more), "random_candidates": round(1500 * more), "polishes": int(effort > 1)}
    samples = round(4000 * more)
    return [
        Goal(
            True, features, hit_rate, samples, budget=1e4 * samples, object_cost=3.0, ridge=10.0, smooth=100.0, **search
        )
        for features, hit_rate in _LAYERS
    ]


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
    Shape(24, 1.6, ((4, 2, 16), (3, 2, 32), (3, 2, 48), (2, 1, 64))),
    Duty(jitters=(0.1, 0.17, 0.25), ramp=(0.2, 0.6)),
    steps=3500,
    batch=128,
)
DECIDING = Course(
    "second network",
    Shape(48, 1.4, ((4, 4, 32), (3, 1, 32), (2, 2, 64), (3, 1, 96), (3, 1, 128))),
    Duty(jitters=(0.04, 0.1, 0.2), ramp=(0.3, 0.75)),
    steps=12000,
    batch=64,  # twice as many would have the C library map and clear XLA's working memory at each step
)
LOOKS = (
    Look(network=0, floor=0.0, overlap=0.5, budget=120, per_object=6, carry=0.0),
    Look(network=1, floor=-2.5, overlap=0.5, budget=16, per_object=2, carry=0.0),
    Look(network=1, floor=-2.0, overlap=0.7, budget=6, per_object=1, carry=0.3),
)
FINAL_OVERLAP = 0.4
