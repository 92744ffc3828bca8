"""The published recipe: a first cascade, then the bootstrap on its hard negatives (sections V-A and V-D)."""

from collections.abc import Sequence

import numpy as np

from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.errors import InputError
from sparsecade.model.schema import MAX_LAYERS, Layer, View
from sparsecade_trainer.material import Material
from sparsecade_trainer.progress import say
from sparsecade_trainer.recipes.checkpoint import Cascade
from sparsecade_trainer.recipes.paper.layers import bootstrap, train_layers, with_scoring_layer
from sparsecade_trainer.recipes.paper.samples import (
    MAX_SAMPLES,
    TRAINING_TO_VALIDATION,
    background_crops,
    background_windows,
    object_windows,
    passing,
)
from sparsecade_trainer.sampling.hard_negatives import Miner
from sparsecade_trainer.sampling.windows import Windows

MAX_BOOTSTRAPS = 3
MIN_NEGATIVES = 200  # windows that are worth a selection of their own
MAX_MINED_PIXELS = 3e8


def paper_cascade(view: View, material: Material, seed: int, jobs: int) -> Cascade:
    """The layers that are to follow the view's, trained against the background windows that pass those.

    Background crops, if there are enough, are the first negatives. With whole pictures among the backgrounds, the
    objects are augmented, and the bootstrap and a scoring layer follow.
    """
    rng, miner = np.random.default_rng(seed), Miner(material.backgrounds, material.window, jobs)
    whole = not background_crops(material).all()

    def objects(layers: Sequence[Layer]) -> list[Windows]:
        sides = (object_windows(material, view.pose, rng, held_out=side, augmented=whole) for side in (False, True))
        return [passing(windows, material.window, layers) for windows in sides]

    def mined(layers: Sequence[Layer]) -> list[Windows]:
        scanner = Scanner(material.window, [View(layers=list(layers))])
        return [
            miner.mine(scanner, MAX_SAMPLES // part, MAX_MINED_PIXELS / part, rng, held_out=side, coarse=False).windows
            for side, part in ((False, 1), (True, TRAINING_TO_VALIDATION))
        ]

    crops = (background_windows(material, rng, held_out=side) for side in (False, True))
    negatives, held_negatives = (passing(windows, material.window, view.layers) for windows in crops)
    if negatives.size < MIN_NEGATIVES:
        negatives, held_negatives = mined(view.layers)
    if view.layers and not negatives.size:
        return Cascade(ending="the backgrounds hold no false detection")
    positives, held_positives = objects(view.layers)
    if view.layers and not positives.size:
        raise InputError("the model finds hardly any of these objects, so more layers cannot help")
    say(f"Selecting features on {positives.size:,} object and {negatives.size:,} background windows")
    result = train_layers(positives, negatives, held_positives, held_negatives, seed=seed, jobs=jobs)

    hardest, max_layers = None, MAX_LAYERS - len(view.layers) - 1  # one is left for the scoring layer
    for bootstraps in range(MAX_BOOTSTRAPS + 1 if whole else 0):
        layers = [*view.layers, *result.layers]
        (false, held_false), (positives, held_positives) = mined(layers), objects(layers)
        if false.size < MIN_NEGATIVES or not positives.size:
            break
        hardest = positives, false, held_positives, held_false
        if bootstraps == MAX_BOOTSTRAPS or len(result.layers) >= max_layers:
            break
        say(f"Selecting again, against {false.size:,} background windows that pass these {len(layers)} layers")
        result = bootstrap(result, *hardest, max_layers)
    if hardest:
        say("Selecting for the last layer, which scores the detections")
        result = with_scoring_layer(result, *hardest)
    return Cascade(list(result.layers), result.rates, [stage.tolist() for stage in result.stages], result.ending)
