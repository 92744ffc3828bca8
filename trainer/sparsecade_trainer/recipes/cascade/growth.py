"""The cascade recipe's loop: draw positives, mine negatives, train a layer, and again."""

import time
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace
from tqdm import tqdm

from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.errors import InputError
from sparsecade.model.schema import Layer, View
from sparsecade_trainer.progress import bar, say
from sparsecade_trainer.recipes.cascade.layer import LabelledWindows, train_layer
from sparsecade_trainer.recipes.cascade.plan import Goal
from sparsecade_trainer.recipes.checkpoint import Cascade
from sparsecade_trainer.sampling.hard_negatives import Miner
from sparsecade_trainer.sampling.positives import Positives
from sparsecade_trainer.sampling.windows import Windows

MIN_NEGATIVES = 150
MIN_POSITIVES = 50
FINAL_LAYER_FEATURES = 48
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
    resumed = len(cascade.layers)
    with bar("training", sum(work[resumed:])) as progress:
        while not cascade.ending:
            index, started = len(cascade.layers), time.monotonic()
            rng = np.random.default_rng([*seed, index])
            cascade.ending = _add_layer(cascade, earlier, goals[index], positives, miner, rng)
            if len(cascade.layers) > index:
                progress.update(work[index])
                left = (time.monotonic() - started) * sum(work[index + 1 :]) / work[index]
                rates = cascade.rates[-1]
                say(
                    f"Layer {len(earlier) + index + 1:2}: {len(cascade.layers[-1].features):3} features keep "
                    f"{rates.hit_rate:6.1%} of objects and {rates.false_rate:5.1%} of the background"
                    + (f"; up to {tqdm.format_interval(left)} left" if index > resumed else "")  # the first compiles
                )
            if len(cascade.layers) == len(goals) and not cascade.ending:
                cascade.ending = f"all {len(goals)} planned layers are trained"
            on_layer()


def _add_layer(
    cascade: Cascade, earlier: Sequence[Layer], goal: Goal, positives: Positives, miner: Miner, rng: np.random.Generator
) -> str:
    """Add a layer if there can be one. Return why none can follow, if so."""
    material, layers = positives.material, [*earlier, *cascade.layers]
    scanner = mining_scanner = Scanner(material.window, [View(layers=layers)])
    goal, ending = goal._replace(coarse=goal.coarse and not scanner.refines), ""
    held_objects = positives.draw(scanner, min(HELD_OUT_WINDOWS, goal.samples), rng, held_out=True, coarse=goal.coarse)
    if held_objects.size < MIN_POSITIVES:
        if cascade.layers:
            return "too few objects pass the layers so far"
        cause = "the model finds hardly any of these objects" if layers else "the objects are flat"
        raise InputError(f"nothing to learn from: {cause}")

    negatives, _ = miner.mine(scanner, goal.samples, goal.budget, rng, held_out=False, coarse=goal.coarse)
    if goal.coarse and layers and negatives.size < goal.samples / 4:  # the coarse layers have done their work
        return _add_layer(cascade, earlier, goal._replace(coarse=False), positives, miner, rng)
    if negatives.size < MIN_NEGATIVES:
        ending = f"too few background windows pass the layers so far: {negatives.size}"
        if scanner.refines:
            return ending
        goal = goal._replace(coarse=False, features=FINAL_LAYER_FEATURES)  # only a fine layer places a box well
        mining_scanner, negatives = _mine_with_lower_thresholds(layers, goal, miner, rng)

    count = min(goal.samples, max(8 * negatives.size, 4000))
    train = LabelledWindows(positives.draw(scanner, count, rng, held_out=False, coarse=goal.coarse), negatives)
    held_backgrounds, _ = miner.mine(mining_scanner, 2000, goal.budget / 10, rng, held_out=True, coarse=goal.coarse)
    held = LabelledWindows(held_objects, held_backgrounds)
    distinct_objects = len(positives.objects(held_out=True))
    layer, rates, stages = train_layer(material.window, goal, train, held, distinct_objects, rng, miner.jobs)
    cascade.stages = cascade.stages or [stage.tolist() for stage in stages]
    cascade.layers.append(layer)
    cascade.rates.append(rates)
    return ending


def _mine_with_lower_thresholds(
    layers: list[Layer], goal: Goal, miner: Miner, rng: np.random.Generator
) -> tuple[Scanner, Windows]:
    """Negatives that pass once the last layers reject nothing, and the scanner that gave them."""
    width, height = window = miner.window
    for strict in reversed(range(len(layers))):
        lenient = [*layers[:strict], *(replace(layer, threshold=-1e6) for layer in layers[strict:])]
        scanner = Scanner(window, [View(layers=lenient)])
        negatives, _ = miner.mine(scanner, goal.samples, goal.budget, rng, held_out=False, coarse=False)
        if negatives.size >= MIN_NEGATIVES:
            return scanner, negatives
    raise InputError(f"the backgrounds give too few windows: they must be larger than {width}x{height}, and not flat")
