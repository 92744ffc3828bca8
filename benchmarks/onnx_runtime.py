"""The exported ONNX file in onnxruntime: size, agreement with `Detector`, time beside it, and memory.

python benchmarks/onnx_runtime.py DATA_FOLDER
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from common import add_models, label, measure, median_milliseconds, parser_for, print_table, vga_frames
from sparsecade import Detector
from sparsecade.io.arrays import as_grey
from sparsecade.io.images import find_images, read_image
from sparsecade_export import export
from sparsecade_export.check import agreement, open_session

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


def agreeing(model: str, path: Path, photos: Sequence[Path]) -> list[str]:
    """At threshold 0. A box that only one side finds counts against the share."""
    export(model, path, threshold=0)
    session, detector = open_session(path.read_bytes()), Detector.load(model, threshold=0)
    images = (read_image(photo, colour=detector.needs_colour) for photo in photos)
    matched, total = np.sum([agreement(session, detector, image) for image in images], axis=0)
    return [f"{len(photos)}", f"{matched:,} of {total:,} ({matched / max(total, 1):.2%})"]


def race(detector: Detector, path: Path, clip: Sequence[np.ndarray]) -> list[str]:
    """Median milliseconds for a BGR frame."""
    session = open_session(path.read_bytes())

    def run(frame: np.ndarray) -> list[np.ndarray]:
        return session.run(None, {"image": frame if detector.needs_colour else as_grey(frame)})

    times = median_milliseconds({"onnx": (run, clip), "numba": (detector.detect, clip)}, len(clip))
    return [*(f"{each:.1f}" for each in times.values()), f"{times['onnx'] / times['numba']:.1f}x"]


def alone(path: Path, frame: np.ndarray, size: tuple[int, int]) -> str:
    """The time and the whole process's peak memory, for an enlarged frame."""
    np.save(saved := path.with_suffix(".npy"), cv2.resize(frame, size))
    usage = measure(sys.executable, "-c", _ALONE, path, saved)
    return f"{float(usage.output):.0f} ms, {usage.megabytes:.0f} MB"


def main() -> None:
    parser = parser_for(__doc__)
    add_models(parser)
    parser.add_argument("--photos", type=Path, help="a folder to use instead of the face sets and the corridor clip")
    parser.add_argument("--every", type=int, default=2, help="compare on every n-th photo; default: 2")
    arguments = parser.parse_args()
    folders = [arguments.photos] if arguments.photos else [arguments.data / "faces" / n / "images" for n in TEST_SETS]
    photos = [photo for folder in folders for photo in find_images(folder)[:: arguments.every]]
    clip = vga_frames(arguments.photos or arguments.data / "video/corridor.mp4", 30)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for model in arguments.models:
            size, detector, frame = export(model, path).size, Detector.load(model), clip[len(clip) // 2]
            large = [alone(path, frame if detector.needs_colour else as_grey(frame), each) for each in LARGE.values()]
            speeds = race(detector, path, clip)
            rows.append([label(model), f"{size / 1000:.0f}", *speeds, *large, *agreeing(model, path, photos)])
    print(f"onnxruntime {onnxruntime.__version__}, one thread. Boxes agree to a pixel, and scores to 0.001.\n")
    print_table(["model", "kB", "VGA, ms", "numba, ms", "ratio", *LARGE, "photos", "boxes that agree"], rows)


if __name__ == "__main__":
    main()
