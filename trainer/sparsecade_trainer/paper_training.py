"""Feeding the published recipe with patches: the objects as they are, and background windows."""

from collections.abc import Sequence

import cv2
import numpy as np

from sparsecade.model import Layer, View
from sparsecade.scan.scanner import Scanner
from sparsecade_trainer.cascade import Cascade
from sparsecade_trainer.paper_recipe import train_layers
from sparsecade_trainer.progress import say
from sparsecade_trainer.samples.mining import Miner
from sparsecade_trainer.samples.positives import Positives

SAMPLES = 2000  # of each class, for training and again for validation
_BUDGET = 3e8


def paper_cascade(earlier: Sequence[Layer], positives: Positives, miner: Miner, seed: int) -> Cascade:
    """Select once and build the layers, against the background windows that pass `earlier`."""
    material, rng = positives.material, np.random.default_rng(seed)
    scanner = Scanner(material.window, [View(layers=list(earlier))])
    width, height = material.window

    def shrunk(patches: Sequence[np.ndarray]) -> np.ndarray:
        resized = [cv2.resize(patch, material.window, interpolation=cv2.INTER_AREA) for patch in patches]
        return np.array(resized, np.uint8).reshape(-1, height, width)

    def objects(held_out: bool) -> np.ndarray:
        chosen = rng.permutation(np.flatnonzero(material.held_out == held_out))[:SAMPLES]
        middle = ((3 * width - 1) / 2, (3 * height - 1) / 2)
        patches = shrunk(
            [cv2.getRectSubPix(material.crops[index], (2 * width, 2 * height), middle) for index in chosen]
        )
        return np.concatenate([patches, patches[:, :, ::-1]])[:SAMPLES] if positives.pose.mirror else patches

    def backgrounds(held_out: bool) -> np.ndarray:
        windows = miner.mine(scanner, SAMPLES, _BUDGET, rng, held_out=held_out, coarse=False).windows
        return shrunk([patch for patches in windows.patches for patch in patches])

    patches = objects(False), backgrounds(False), objects(True), backgrounds(True)
    if earlier and not len(patches[1]):
        return Cascade(ending="the backgrounds hold no false alarm")
    say(f"Selecting features on {len(patches[0]):,} objects and {len(patches[1]):,} background windows")
    result = train_layers(*patches, seed=seed, jobs=miner.jobs)
    return Cascade(list(result.layers), result.rates, [stage.tolist() for stage in result.stages], result.ending)
