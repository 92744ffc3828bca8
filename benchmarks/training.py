"""Training through the command line, on every core: time, memory and recall for side views of cars.

python benchmarks/training.py DATA_FOLDER [--face]

With --face it runs the training command of docs/contributing.md for `face-cascade` instead, which takes minutes.
"""

import shutil
import tempfile
from pathlib import Path

from common import SPARSECADE, Usage, frames, measure, median_milliseconds, parser_for, print_table
from sparsecade import Detector
from sparsecade.io.images import find_images
from sparsecade_trainer.evaluation.measure import SceneFigures, evaluate

FEW = 50
RECIPE = ("--recipe", "cascade")
FALSE_COUNTS = (2, 5)
COST = ["seconds", "CPU seconds", "peak MB"]


def cost(run: Usage) -> list[str]:
    return [f"{run.seconds:.0f}", f"{run.cpu_seconds:.0f}", f"{run.megabytes:.0f}"]


def sample(source: Path, every: int, target: Path) -> Path:
    """A new folder with every n-th image of another."""
    target.mkdir()
    for path in find_images(source)[::every]:
        shutil.copyfile(path, target / path.name)
    return target


def cars(data: Path, scratch: Path) -> None:
    positives, negatives, photos = data / "cars/train/positives", data / "cars/train/negatives", data / "backgrounds"
    few = sample(positives, len(find_images(positives)) // FEW, scratch / "few")
    tenth = sample(photos, 10, scratch / "tenth")
    clip, model = list(frames(data / "video/corridor.mp4", 16)), scratch / "car.json"

    def train(crops: Path, backgrounds: Path) -> Usage:
        return measure(
            *SPARSECADE,
            "train",
            crops,
            "--backgrounds",
            negatives,
            "--backgrounds",
            backgrounds,
            *RECIPE,
            "--out",
            model,
        )

    def row(crops: Path, backgrounds: Path) -> list[object]:
        run, detector = train(crops, backgrounds), Detector.load(model)
        figures, _ = evaluate(detector, [data / "cars/test"], false_counts=FALSE_COUNTS, fit_boxes=True)
        assert isinstance(figures, SceneFigures)
        recall = [f"{figures.recall_at_false[false]:.3f}" for false in FALSE_COUNTS]
        scan = median_milliseconds({"car": (detector.detect, clip)}, len(clip))["car"]
        return [len(find_images(crops)), f"{len(find_images(backgrounds)):,}", *cost(run), *recall, f"{scan:.2f}"]

    train(few, tenth)  # compiles the kernels
    print_table(
        ["cars", "background photos", *COST, *(f"recall at {n} false" for n in FALSE_COUNTS), "ms a 640x480 frame"],
        (row(*inputs) for inputs in ((positives, photos), (few, photos), (positives, tenth))),
    )
    print(f"Each run also has the set's {len(find_images(negatives))} negative crops, and `--recipe cascade`.")


def face(data: Path, scratch: Path) -> None:
    sets = [data / "faces" / name for name in ("fairface-train", "caltech-train")]
    model = scratch / "face.json"
    options = ["--backgrounds", data / "backgrounds", "--mirror", "--margin", 0.04, *RECIPE]
    run = measure(*SPARSECADE, "train", *sets, *options, "--out", model)
    print_table(["model", *COST, "kB on disk"], [["`face-cascade`", *cost(run), f"{model.stat().st_size / 1000:.0f}"]])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--face", action="store_true", help="train `face-cascade` instead of the cars")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (face if options.face else cars)(options.data, Path(scratch))


if __name__ == "__main__":
    main()
