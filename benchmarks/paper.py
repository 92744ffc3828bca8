"""`--recipe paper` on CBCL: its cascade on held-out patches, and after the bootstrap on MIT+CMU.

python benchmarks/paper.py DATA_FOLDER [--tenths N ...] [--plot FILE]

A tenth is every tenth file, from the N-th. For MIT+CMU the faces are mirrored too. The AdaBoost cascade has the same
augmented patches, layer targets and scan. Once it has used up its negatives it mines new ones, as many at a time as the
recipe does. Each of its layers chooses from a random eighth of the dictionary.
"""

import shutil
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from msgspec.structs import replace

from accuracy import MIT_CMU, SETS, scenes
from adaboost import boosted_layer
from common import parser_for, print_table
from face_patches import WINDOW
from peers import HAAR, Detect, peer
from sparsecade import Detector, read_image
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.io.images import find_images
from sparsecade.model.schema import MAX_LAYERS, Layer, Model, Pose, View
from sparsecade_trainer import train
from sparsecade_trainer.evaluation.measure import score_scenes
from sparsecade_trainer.material import Material, prepare
from sparsecade_trainer.recipes.paper.recipe import MAX_MINED_PIXELS, MIN_NEGATIVES
from sparsecade_trainer.recipes.paper.samples import MAX_SAMPLES, background_windows, object_windows, passing
from sparsecade_trainer.sampling.hard_negatives import Miner
from sparsecade_trainer.selection.dictionary import dictionary

KINDS = ("faces", "non-faces")
FALSE_COUNTS = (10, 50, 100, 300)
ADABOOST_BOOTSTRAPS = 2  # its best; a third leaves under 10 false detections, and fewer faces


def size(model: Model) -> list[int]:
    layers = model.views[0].layers
    return [len(layers), sum(len(layer.features) for layer in layers)]


def on_a_tenth(cbcl: Path, tenth: int, scratch: Path) -> list[object]:
    folder, held_out = scratch / str(tenth), []
    for kind in KINDS:
        paths = find_images(cbcl / kind)
        held_out.append([read_image(path) for path in paths[tenth::10]])
        (folder / kind).mkdir(parents=True)
        for path in set(paths) - set(paths[tenth::10]):
            shutil.copy(path, folder / kind)
    model = train(*(folder / kind for kind in KINDS), out=folder / "model.json", recipe="paper", window=WINDOW, jobs=1)
    stages = ", ".join(map(str, model.training[0].layers[0].selected))
    return [tenth, stages, *size(model), *(f"{Detector(model).classify(crops).mean():.1%}" for crops in held_out)]


def adaboost_cascades(material: Material) -> list[list[Layer]]:
    """The cascade after the given patches, and after each round of mined ones."""
    rng, miner = np.random.default_rng(0), Miner(material.backgrounds, WINDOW, 1)
    cascades, layers = [], []
    for bootstraps in range(1 + ADABOOST_BOOTSTRAPS):
        objects = object_windows(material, Pose(mirror=True), rng, held_out=False, augmented=True)
        if bootstraps:
            scanner = Scanner(WINDOW, [View(layers=layers)])
            negatives = miner.mine(scanner, MAX_SAMPLES, MAX_MINED_PIXELS, rng, held_out=False, coarse=False).windows
        else:
            negatives = background_windows(material, rng, held_out=False)
        while (negatives := passing(negatives, WINDOW, layers)).size >= MIN_NEGATIVES and len(layers) < MAX_LAYERS:
            features = dictionary(WINDOW, 8000, rng)
            layers = [*layers, boosted_layer(passing(objects, WINDOW, layers), negatives, WINDOW, features)]
        cascades.append(layers)
    return cascades


def plot(curves: dict[str, list[tuple[float, float, int]]], path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        _, recall, false = np.array(curve).T
        rises = [*np.flatnonzero(np.diff(recall, prepend=0)), -1]
        axes.step(np.maximum(false[rises], 1), recall[rises], where="post", label=name)
    axes.set(xscale="log", xlim=(1, 3000), ylim=(0, 1), xlabel="false detections on MIT+CMU", ylabel="recall")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "paper", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--tenths", type=int, nargs="*", default=[7, 8, 9], choices=range(10))
    parser.add_argument("--plot", type=Path, help="draw the curves into this file")
    options = parser.parse_args()
    data, cbcl = options.data, options.data / "faces/cbcl"
    backgrounds = [cbcl / "non-faces", data / "backgrounds"]
    with tempfile.TemporaryDirectory() as scratch:
        rows = (on_a_tenth(cbcl, tenth, Path(scratch)) for tenth in options.tenths)
        print_table(["held-out tenth", "after each stage", "layers", "features", "hits", "false"], rows)
        out = Path(scratch) / "model.json"
        ours = train(cbcl / "faces", backgrounds, out=out, recipe="paper", window=WINDOW, mirror=True, jobs=1)
    boosted = adaboost_cascades(prepare([cbcl / "faces"], backgrounds, window=WINDOW, jobs=1))
    models = {
        "paper recipe, bootstrapped": ours,
        "AdaBoost, bootstrapped": replace(ours, views=[View(layers=boosted[-1])]),
        "AdaBoost, CBCL alone": replace(ours, views=[View(layers=boosted[0])]),
    }
    detectors: dict[str, Detect] = {name: Detector(model, threshold=0).detect for name, model in models.items()}
    detectors[HAAR] = peer(HAAR, data, low_threshold=True, photos=True)
    figures = {
        name: score_scenes(scenes(data / SETS[MIT_CMU][0], detect), 0, FALSE_COUNTS, fit_boxes=True)
        for name, detect in detectors.items()
    }
    print_table(
        ["detector", "layers", "features", *(f"recall at {count} false" for count in FALSE_COUNTS)],
        (
            [name, *(size(models[name]) if name in models else ["", ""])]
            + [f"{recall:.3f}" for recall in each.recall_at_false.values()]
            for name, each in figures.items()
        ),
    )
    if options.plot:
        plot({name: each.curve for name, each in figures.items()}, options.plot)


if __name__ == "__main__":
    main()
