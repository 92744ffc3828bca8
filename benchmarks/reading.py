"""Reading pictures: the image reader beside OpenCV's decoder, and the pass that comes before training.

python benchmarks/reading.py DATA_FOLDER
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from common import frames, median_milliseconds, parser_for, print_table
from sparsecade.io.images import read_image
from sparsecade_trainer.material import prepare


def by_opencv(path: Path) -> object:
    return cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_COLOR)


def decoding(frame: np.ndarray, folder: Path) -> None:
    rows = []
    for suffix, width, height in ("jpg", 80, 80), ("jpg", 640, 480), ("jpg", 4000, 3000), ("png", 640, 480):
        cv2.imwrite(str(path := folder / f"image.{suffix}"), cv2.resize(frame, (width, height)))
        readers = {"ours": partial(read_image, colour=True), "opencv": by_opencv}
        times = median_milliseconds({name: (read, [path] * 3) for name, read in readers.items()}, 7)
        rows.append((f"{width}x{height} .{suffix}", f"{times['ours']:.2f}", f"{times['opencv']:.2f}"))
    print_table(("file to BGR, ms", "`read_image`", "`cv2.imdecode`"), rows)


def preparing(data: Path) -> None:
    start = time.perf_counter()
    material = prepare([data / "faces/fairface-train", data / "faces/caltech-train"], [data / "backgrounds"], jobs=2)
    row = f"{len(material.backgrounds):,}", f"{len(material.crops):,}", f"{time.perf_counter() - start:.1f}"
    print_table(("pictures", "objects", "s to check, crop and split them, 2 threads"), [row])


if __name__ == "__main__":
    data = parser_for(__doc__).parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        decoding(next(frames(data / "video/corridor.mp4")), Path(scratch))
    preparing(data)
