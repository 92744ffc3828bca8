"""The scan across image sizes, settings, threads and hard pictures, and the command line's start and throughput.

python benchmarks/scaling.py DATA_FOLDER [--model NAME|FILE]

Images of other sizes are cut from a wall of corridor frames, so that they hold the same detail for each pixel.
"""

import functools
import itertools
import os
import statistics
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from common import (
    SMALLEST_FACE,
    SPARSECADE,
    VGA,
    frames,
    measure,
    median_milliseconds,
    milliseconds,
    mosaic,
    parser_for,
    print_table,
)
from sparsecade import Detector, read_image
from sparsecade.io.images import find_images
from sparsecade.model.loading import load_model
from sparsecade.model.schema import Model

FULL_HD = (1920, 1080)
SIZES = [(64, 64), (320, 240), VGA, (1280, 720), FULL_HD, (4000, 3000)]
WALL = 7  # frames across and down


def cuts(wall: np.ndarray, size: tuple[int, int], count: int = 30) -> list[np.ndarray]:
    """Pieces of one size from random places; fewer of the large ones, which vary less."""
    rng, (width, height) = np.random.default_rng(0), size
    corners = rng.integers(
        np.subtract(wall.shape[:2], (height, width)), size=(min(count, 5 * 10**7 // (width * height)), 2)
    )
    return [wall[y : y + height, x : x + width].copy() for y, x in corners]


def working_bytes(model: Model, image: np.ndarray) -> int:
    """The most that a new detector allocates, up to its first answer."""
    tracemalloc.start()
    Detector(model, min_size=SMALLEST_FACE).detect(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def image_sizes(model: Model, wall: np.ndarray) -> None:
    detect, images = Detector(model, min_size=SMALLEST_FACE).detect, {size: cuts(wall, size) for size in SIZES}
    times = {size: median_milliseconds({"": (detect, each)}, 5 * len(each))[""] for size, each in images.items()}
    per_pixel = {size: ms * 1e6 / (size[0] * size[1]) for size, ms in times.items()}
    print_table(
        ["image", "ms", "ns a pixel", "against 640x480", "working memory, MB"],
        (
            [
                f"{size[0]}x{size[1]}",
                f"{times[size]:.3f}",
                f"{per_pixel[size]:.2f}",
                f"{per_pixel[size] / per_pixel[VGA]:.2f}x",
                f"{working_bytes(model, images[size][0]) / 1e6:.1f}",
            ]
            for size in SIZES
        ),
    )


def smallest_sizes(model: Model, ordinary: list[np.ndarray]) -> None:
    sizes = [SMALLEST_FACE << octave for octave in range(4)]
    times = median_milliseconds({str(size): (Detector(model, min_size=size).detect, ordinary) for size in sizes}, 200)
    print_table(
        ["`min_size`", "ms at 640x480", "speed-up"],
        ([size, f"{ms:.3f}", f"{times[str(sizes[0])] / ms:.1f}x"] for size, ms in times.items()),
    )


def threads(model: Model, images: list[np.ndarray]) -> None:
    detectors = {str(count): Detector(model, min_size=SMALLEST_FACE, threshold=0, threads=count) for count in (1, 2)}
    times = median_milliseconds(
        {count: (each.detect, images) for count, each in detectors.items()}, 100, time.perf_counter
    )
    found = {count: list(map(each.detect, images)) for count, each in detectors.items()}
    print_table(
        ["threads", "ms at 1920x1080", "speed-up", "the same detections"],
        (
            [n, f"{ms:.2f}", f"{times['1'] / ms:.2f}x", "yes" if found[n] == found["1"] else "NO"]
            for n, ms in times.items()
        ),
    )


def hard_pictures(model: Model, data: Path, ordinary: list[np.ndarray]) -> None:
    detect, rng = Detector(model, min_size=SMALLEST_FACE).detect, np.random.default_rng(0)

    def frame(image: np.ndarray, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
        return cv2.cvtColor(cv2.resize(image, VGA, interpolation=interpolation), cv2.COLOR_GRAY2BGR)

    photos = [frame(read_image(path, colour=False)) for path in find_images(data / "backgrounds")[::20]]
    faces = [read_image(path, colour=False) for path in find_images(data / "faces/fairface-test")[:48]]
    pictures = {
        "the corridor": ordinary,
        "white noise": [frame(rng.integers(256, size=VGA[::-1], dtype=np.uint8))],
        "blotches of 5 px": [frame(rng.integers(256, size=(96, 128), dtype=np.uint8), cv2.INTER_CUBIC)],
        f"the slowest of {len(photos)} photos without faces": [
            max(photos, key=lambda each: milliseconds(detect, each))
        ],
        "a crowd: 48 faces, edge to edge": [frame(mosaic(faces, 8))],
    }
    times = median_milliseconds({name: (detect, images) for name, images in pictures.items()}, len(ordinary))
    print_table(
        ["640x480 picture", "ms", "against the corridor"],
        ([name, f"{ms:.2f}", f"{ms / times['the corridor']:.1f}x"] for name, ms in times.items()),
    )


def command_line(model: str, data: Path) -> None:
    folder = data / "faces/fddb-test/images"
    photos = find_images(folder)
    detect = [*SPARSECADE, "detect", "--model", model, "--json"]
    with tempfile.TemporaryDirectory() as cache:
        commands = {
            "`detect` on one photo, compiling the kernels": (1, [*detect, photos[0]]),
            "`detect` on one photo, kernels cached": (5, [*detect, photos[0]]),
            f"`detect` on {len(photos)} photos": (3, [*detect, folder]),
            f"`detect` on ten times {len(photos)} photos": (1, [*detect, *[folder] * 10]),
            "`--help`": (5, [*SPARSECADE, "--help"]),
        }
        runs = {
            name: statistics.median_low(measure(*command, NUMBA_CACHE_DIR=cache) for _ in range(count))
            for name, (count, command) in commands.items()
        }
    print_table(
        ["command, from process start", "seconds", "cores busy", "peak MB"],
        (
            [name, f"{run.seconds:.2f}", f"{run.cpu_seconds / run.seconds:.1f}", f"{run.megabytes:.0f}"]
            for name, run in runs.items()
        ),
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        read_grey = functools.partial(read_image, colour=False)
        decoding = milliseconds(lambda: [image.size for image in pool.map(read_grey, photos)], clock=time.perf_counter)
    print(f"Decoding the {len(photos)} photos to grey, and nothing else, takes {decoding / 1000:.2f} s on every core.")
    print(f"The model's file has {len(load_model(model).encode()) / 1000:.0f} kB.")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="face", help="a name or a file")
    parser.add_argument("--scan-only", action="store_true", help="leave out the command line")
    options = parser.parse_args()
    model = load_model(options.model)
    ordinary = list(itertools.islice(frames(options.data / "video/corridor.mp4", 16), WALL**2))
    wall = mosaic(ordinary, WALL)
    image_sizes(model, wall)
    smallest_sizes(model, ordinary)
    threads(model, cuts(wall, FULL_HD))
    hard_pictures(model, options.data, ordinary)
    if not options.scan_only:
        command_line(options.model, options.data)


if __name__ == "__main__":
    main()
