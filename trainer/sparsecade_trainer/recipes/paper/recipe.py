"""Feeding the published recipe with windows of objects and of backgrounds."""

from collections.abc import Sequence

import numpy as np

from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.model.schema import Layer, View
from sparsecade_trainer.material import Material
from sparsecade_trainer.progress import say
from sparsecade_trainer.recipes.checkpoint import Cascade
from sparsecade_trainer.recipes.paper.layers import bootstrap, train_layers
from sparsecade_trainer.sampling.hard_negatives import Miner
from sparsecade_trainer.sampling.positives import Positives, Variation
from sparsecade_trainer.sampling.windows import Windows

SAMPLES = 2000  # of each class, for training and again for validation
_BUDGET = 3e8
# Objects stray by half a scale and by a pixel, since four windows must pass for a detection.
_ON_THE_GRID = Variation(turn=0, size=0.087, stretch=0, shift=1, blurred=0, relit=0, noisy=0, cut_off=0, dark_copies=0)


def paper_cascade(view: View, material: Material, seed: int, jobs: int) -> Cascade:
    """The layers that are to follow the view's, trained against the background windows that pass those."""
    rng = np.random.default_rng(seed)
    positives, miner = (
        Positives(material, view.pose, _ON_THE_GRID, jobs),
        Miner(material.backgrounds, material.window, jobs),
    )

    def backgrounds(layers: Sequence[Layer], held_out: bool) -> Windows:
        scanner = Scanner(material.window, [View(layers=list(layers))])
        return miner.mine(scanner, SAMPLES, _BUDGET, rng, held_out=held_out, coarse=False).windows

    everything = Scanner(material.window, [View(layers=[])])
    objects, held_objects = (
        positives.draw(everything, SAMPLES, rng, held_out=held_out, coarse=False) for held_out in (False, True)
    )
    negatives = backgrounds(view.layers, False)
    if view.layers and not negatives.size:
        return Cascade(ending="the backgrounds hold no false alarm")
    say(f"Selecting features on {objects.size:,} object and {negatives.size:,} background windows")
    result = train_layers(objects, negatives, held_objects, backgrounds(view.layers, True), seed=seed, jobs=jobs)
    if not view.layers:
        say("Selecting again, against the false alarms of these layers")
        false, held_false = (backgrounds(result.layers, held_out) for held_out in (False, True))
        result = bootstrap(result, objects, false, held_objects, held_false)
    return Cascade(list(result.layers), result.rates, [stage.tolist() for stage in result.stages], result.ending)
