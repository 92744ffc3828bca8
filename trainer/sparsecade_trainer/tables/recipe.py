"""The default recipe's loop: draw positives, mine negatives, train a layer, and again."""

import time
from collections.abc import Callable, Sequence

import numpy as np
from tqdm import tqdm

from sparsecade.errors import InputError
from sparsecade.model import Layer, View
from sparsecade.scan.scanner import Scanner
from sparsecade_trainer.cascade import Cascade
from sparsecade_trainer.progress import bar, say
from sparsecade_trainer.samples.mining import Miner
from sparsecade_trainer.samples.positives import Positives
from sparsecade_trainer.tables.layer import Sides, train_layer
from sparsecade_trainer.tables.plan import Goal

LEAST_NEGATIVES = 150
LEAST_POSITIVES = 50
HELD_OUT_WINDOWS = 8000


def grow_cascade(
    cascade: Cascade,
    earlier: Sequence[Layer],
    goals: Sequence[Goal],
    positives: Positives,
    miner: Miner,
    seed: Sequence[int],
    on_layer: Callable[[], None],
) -> None:
    """Add a layer behind `earlier` for each goal that `cascade` has not met, until it has its ending.

    A layer depends only on the seed and the layers before it, so a cascade that was cut short grows to the same end.
    """
    work = [goal.features + 80 for goal in goals]  # roughly, the time that each layer takes
    started, resumed = time.monotonic(), len(cascade.layers)
    with bar("training", sum(work[resumed:])) as progress:
        while not cascade.ending:
            index = len(cascade.layers)
            rng = np.random.default_rng([*seed, index])
            cascade.ending = _add_layer(cascade, earlier, goals[index], positives, miner, rng)
            if len(cascade.layers) > index:
                progress.update(work[index])
                left = (time.monotonic() - started) * sum(work[index + 1 :]) / sum(work[resumed : index + 1])
                rates = cascade.rates[-1]
                say(
                    f"Layer {len(earlier) + index + 1:2}: {len(cascade.layers[-1].features):3} features keep "
                    f"{rates.hit_rate:6.1%} of objects and {rates.false_rate:5.1%} of false alarms; "
                    f"up to {tqdm.format_interval(left)} left"
                )
            if len(cascade.layers) == len(goals):
                cascade.ending = f"all {len(goals)} planned layers are trained"
            on_layer()


def _add_layer(
    cascade: Cascade, earlier: Sequence[Layer], goal: Goal, positives: Positives, miner: Miner, rng: np.random.Generator
) -> str:
    """Add one layer, or say why there can be none."""
    material, layers = positives.material, [*earlier, *cascade.layers]
    scanner = Scanner(material.window, [View(layers=layers)])
    goal = goal._replace(coarse=goal.coarse and not scanner.refines)
    negatives, pixels = miner.mine(scanner, goal.samples, goal.budget, rng, held_out=False, coarse=goal.coarse)
    if goal.coarse and layers and negatives.size < goal.samples / 4:  # the coarse layers have done their work
        return _add_layer(cascade, earlier, goal._replace(coarse=False), positives, miner, rng)
    if negatives.size < LEAST_NEGATIVES:
        if not layers:
            raise InputError(
                f"the backgrounds give only {negatives.size} windows to learn from: they must be larger than the "
                f"{material.window[0]}x{material.window[1]} window, and not flat"
            )
        return f"the backgrounds hold too few false alarms for another layer: {negatives.size} in {pixels / 1e6:.0f} megapixels"
    count = min(goal.samples, max(8 * negatives.size, 4000))
    train = Sides(positives.draw(scanner, count, rng, held_out=False, coarse=goal.coarse), negatives)
    held = Sides(
        positives.draw(scanner, min(HELD_OUT_WINDOWS, goal.samples), rng, held_out=True, coarse=goal.coarse),
        miner.mine(scanner, 2000, goal.budget / 10, rng, held_out=True, coarse=goal.coarse).windows,
    )
    if min(train.positives.size, held.positives.size) < LEAST_POSITIVES:
        if not cascade.layers:
            cause = "the model finds hardly any of these objects" if layers else "the objects are flat"
            raise InputError(f"nothing to learn from: {cause}")
        return "too few objects pass the layers so far"
    layer, rates, stages = train_layer(material.window, goal, train, held, material.held_out.sum(), rng, miner.jobs)
    cascade.stages = cascade.stages or [stage.tolist() for stage in stages]
    cascade.layers.append(layer)
    cascade.rates.append(rates)
    return ""
