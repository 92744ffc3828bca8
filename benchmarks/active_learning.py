"""One round of the loop from camera to better model: the photos that the model is least sure of, against random ones.

python benchmarks/active_learning.py DATA_FOLDER [--set hard-hats] [--photos 30] [--seeds 3] [--effort 1]

A model learns from a few photos of the set's training part. From the others, `--save-labels` chooses as many again,
and the set's own labels stand for a person's corrections. Training then continues on both lots, and is compared with
a round on random photos. Each seed draws other photos, and takes three trainings.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from common import parser_for, print_table
from sparsecade import Detector, read_image
from sparsecade.labelling import FrameCollector
from sparsecade_trainer import train
from sparsecade_trainer.datasets import Picture, read_dataset
from sparsecade_trainer.evaluation import evaluate
from sparsecade_trainer.evaluation.figures import SceneFigures

COLUMNS = ["objects labelled", "AP at .5", "recall", "precision", "false"]


def least_sure(model: Path, pool: list[Picture], count: int, folder: Path) -> list[Picture]:
    """The photos that `detect --save-labels --max-saved COUNT` keeps."""
    with FrameCollector(folder, [Detector.load(model)], max_frames=count) as collector:
        for index, picture in enumerate(pool):
            collector.offer(read_image(picture.path), str(index))
    return [pool[int(frame.path.name.partition("-")[0])] for frame in read_dataset([folder]).pictures]


def one_round(folder: Path, count: int, seed: int, effort: float, work: Path) -> dict[str, list[float]]:
    """The figures of the first model, and of the two that continue it."""
    dataset = read_dataset([folder / "train"])
    shuffled = [dataset.pictures[index] for index in np.random.default_rng(seed).permutation(len(dataset.pictures))]
    first, pool, start = shuffled[:count], shuffled[count:], work / "first.json"

    def figures_after(pictures: list[Picture], out: Path, continued: Path | None = None) -> list[float]:
        train(replace(dataset, pictures=pictures), out=out, continued=continued, seed=seed, effort=effort)
        figures, _ = evaluate(Detector.load(out), folder / "test")
        assert isinstance(figures, SceneFigures)
        objects = sum(len(picture.labels) for picture in pictures)
        return [objects, figures.ap50, figures.recall, figures.precision or 0, figures.false]

    rows = {f"the first {count}": figures_after(first, start)}
    for name, more in (("random", pool[:count]), ("chosen", least_sure(start, pool, count, work / "frames"))):
        rows[f"and {count} {name}"] = figures_after(first + more, work / f"{name}.json", start)
    return rows


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--set", default="hard-hats", help="a folder in DATA_FOLDER/objects")
    parser.add_argument("--photos", type=int, default=30, help="in each lot")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--effort", type=float, default=1.0)
    options = parser.parse_args()
    rounds = []
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as work:
            rounds.append(
                one_round(options.data / "objects" / options.set, options.photos, seed, options.effort, Path(work))
            )

    def row(name: str) -> list[str]:
        means = np.mean([each[name] for each in rounds], axis=0)
        cells = [f"{mean:.{digits}f}" for mean, digits in zip(means, (0, 3, 3, 3, 0), strict=True)]
        return [name, *cells, ", ".join(f"{each[name][1]:.3f}" for each in rounds)]

    print_table([f"{options.set} photos", *COLUMNS, "AP of each seed"], map(row, rounds[0]))


if __name__ == "__main__":
    main()
