"""Training on 2,000 faces, beside the recorded figures of `opencv_traincascade`, which this script does not run.

python benchmarks/traincascade.py DATA_FOLDER
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from common import parser_for
from face_patches import sample_faces
from sparsecade import Detector
from sparsecade_trainer import train
from sparsecade_trainer.evaluation.measure import SceneFigures, evaluate

FACES = 2000
TESTS = {"fddb-test": 57, "mit-cmu-test": 10}  # and the false detections at which recall is read

# Haar features, 13 stages, 2,000 positives and 2,000 negatives: an earlier run, on another machine of this kind.
RECORDED_SECONDS = 28.5 * 60
RECORDED_RECALL = (0.556, 0.462)


def recall(detector: Detector, folder: Path, false: int) -> float:
    figures, _ = evaluate(detector, [folder], false_counts=[false], fit_boxes=True)
    assert isinstance(figures, SceneFigures)
    return figures.recall_at_false[false]


def main() -> None:
    data = parser_for(__doc__).parse_args().data
    faces = sample_faces(data, FACES, np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        model = train(faces, [data / "backgrounds"], out=Path(folder) / "face.json", recipe="cascade", jobs=1)
        seconds = time.process_time() - start
    ours = [recall(Detector(model), data / "faces" / name, false) for name, false in TESTS.items()]

    print("| trainer | layers | CPU seconds | speed-up | FDDB 1-2 at 57 false | MIT+CMU at 10 false |")
    print("|---|---|---|---|---|---|")
    for name, layers, spent, (fddb, mit) in (
        ("`opencv_traincascade`, recorded", 13, RECORDED_SECONDS, RECORDED_RECALL),
        ("sparsecade", len(model.views[0].layers), seconds, ours),
    ):
        print(f"| {name} | {layers} | {spent:,.0f} | {RECORDED_SECONDS / spent:.0f}x | {fddb:.3f} | {mit:.3f} |")
    print(
        "\nThe `opencv_traincascade` row (Haar features, 2,000 + 2,000 samples) is from an earlier run on another"
        f" machine of this kind. sparsecade has {FACES:,} faces and mines its own negatives, at default settings;"
        " its time includes reading the pictures and writing the report."
    )


if __name__ == "__main__":
    main()
