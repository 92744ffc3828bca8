"""The exported ONNX file in onnxruntime: size, agreement with `Detector`, time beside Haar, and memory.

python benchmarks/onnx_runtime.py DATA_FOLDER
"""

import itertools
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from common import add_models, frames, label, measure, median_milliseconds, parser_for, print_table
from peers import HAAR, peer
from sparsecade import Detector
from sparsecade.detect.boxes import iou
from sparsecade.io.arrays import as_grey
from sparsecade.io.images import find_images, read_image
from sparsecade_export import export

TEST_SETS = ("mit-cmu-test", "fddb-test")
LARGE = {"1080p": (1920, 1080), "12 MP": (4000, 3000)}

# A process with nothing of sparsecade in it.
_ALONE = """
import sys, time, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session, image = onnxruntime.InferenceSession(sys.argv[1], options), numpy.load(sys.argv[2])
for _ in range(2):
    start = time.process_time()
    session.run(None, {"image": image})
print(1000 * (time.process_time() - start))
"""


def runner(path: Path) -> Callable[[np.ndarray], list[np.ndarray]]:
    """From a grey or BGR image to boxes and scores, on one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda image: session.run(None, {"image": as_grey(image)})


def agreement(model: str, path: Path, photos: Sequence[Path]) -> list[str]:
    """At threshold 0. A box that only one side finds counts against the share."""
    export(model, path, threshold=0)
    run, detector = runner(path), Detector.load(model, threshold=0)
    total, matched, worst = 0, 0, 0.0
    for image in (read_image(path, colour=False) for path in photos):
        (boxes, scores), expected = run(image), detector.detect(image)
        total += max(len(boxes), len(expected))
        if len(boxes) and expected:
            for own, other in np.argwhere(iou(boxes, np.array([found.box for found in expected])) >= 0.9):
                matched, worst = matched + 1, max(worst, abs(float(scores[own]) - expected[other].score))
    return [f"{len(photos)}", f"{matched:,} of {total:,} ({matched / total:.2%})", f"{worst:.0e}"]


def race(model: str, path: Path, clip: Sequence[np.ndarray], data: Path) -> list[str]:
    """Median milliseconds for a BGR frame."""
    runners = {"onnx": runner(path), "numba": Detector.load(model).detect, "haar": peer(HAAR, data)}
    times = median_milliseconds({name: (run, clip) for name, run in runners.items()}, len(clip))
    return [*(f"{each:.1f}" for each in times.values()), f"{times['haar'] / times['onnx']:.1f}x"]


def alone(path: Path, frame: np.ndarray, size: tuple[int, int]) -> str:
    """The time and the whole process's peak memory, for an enlarged frame."""
    np.save(saved := path.with_suffix(".npy"), cv2.resize(as_grey(frame), size))
    usage = measure(sys.executable, "-c", _ALONE, path, saved)
    return f"{float(usage.output):.0f} ms, {usage.megabytes:.0f} MB"


def main() -> None:
    parser = parser_for(__doc__)
    add_models(parser)
    parser.add_argument("--every", type=int, default=2, help="compare on every n-th photo; default: 2")
    arguments = parser.parse_args()
    data = arguments.data
    clip = list(frames(data / "video/corridor.mp4", 25))
    sets = (find_images(data / "faces" / name / "images")[:: arguments.every] for name in TEST_SETS)
    photos = list(itertools.chain.from_iterable(sets))
    files, speeds = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for model in arguments.models:
            size = export(model, path).size
            large = [alone(path, clip[len(clip) // 2], shape) for shape in LARGE.values()]
            speeds.append([label(model), *race(model, path, clip, data), *large])
            files.append([label(model), f"{size / 1000:.0f}", *agreement(model, path, photos)])
    print(f"onnxruntime {onnxruntime.__version__}, one thread. Photos of {' and '.join(TEST_SETS)}; corridor frames.\n")
    print_table(["model", "ONNX file, kB", "photos", "boxes that agree at IoU 0.9", "largest score difference"], files)
    print_table(["model", "VGA in onnxruntime, ms", "numba, ms", "Haar, ms", "Haar / onnxruntime", *LARGE], speeds)


if __name__ == "__main__":
    main()
