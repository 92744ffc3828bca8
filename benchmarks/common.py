"""What the benchmarks share: arguments, tables, clips, timing and stored results."""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from sparsecade.io.files import write_atomically
from sparsecade.io.images import find_images, read_image
from sparsecade.model.loading import shipped_names

PROJECT = Path(__file__).resolve().parents[1]
RESULTS = Path(os.environ.get("SPARSECADE_RESULTS", PROJECT / "out/benchmarks"))
SPARSECADE = [sys.executable, "-m", "sparsecade"]
SMALLEST_FACE = 24  # pixels, in the corridor clip
VGA = (640, 480)


def parser_for(description: str | None) -> argparse.ArgumentParser:
    """A parser that takes the data folder as `data`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of data sets that docs/contributing.md describes")
    return parser


def add_models(parser: argparse.ArgumentParser) -> None:
    """Add --model, which fills `models`."""
    shipped = [name for name in shipped_names() if name.startswith("face")]
    parser.add_argument(
        "--model", dest="models", nargs="+", default=shipped, help="names or files; default: the face models"
    )


def label(model: str) -> str:
    """A model's name or file, as a table shows it."""
    return f"`{Path(model).name}`"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table and an empty line."""
    print("|", " | ".join(header), "|")
    print("|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def frames(clip: Path, every: int = 1) -> Iterator[np.ndarray]:
    """Every n-th frame of a video file, in BGR."""
    video = cv2.VideoCapture(str(clip))
    if not video.isOpened():
        sys.exit(f"{clip}: not a video that can be read")
    index = 0
    while video.grab():
        if index % every == 0:
            yield video.retrieve()[1]
        index += 1


@functools.cache
def corridor_frames(data: Path) -> list[np.ndarray]:
    """A hundred frames from all parts of the corridor clip."""
    return list(frames(data / "video/corridor.mp4", 8))


def vga_frames(source: Path, most: int) -> list[np.ndarray]:
    """640x480 frames from a folder's photos or a video: each picture is resized to cover the frame, and cut to it."""

    def spread(items: Sequence) -> Sequence:
        return items[:: max(len(items) // most, 1)][:most]

    def covering(image: np.ndarray) -> np.ndarray:
        size = np.array(image.shape[1::-1])
        width, height = np.rint((size / VGA).min() * np.array(VGA)).astype(int)
        left, top = (size - (width, height)) // 2
        return cv2.resize(image[top : top + height, left : left + width], VGA, interpolation=cv2.INTER_AREA)

    if not source.is_dir():
        return list(spread([covering(frame) for frame in frames(source, 8)]))
    return [covering(read_image(path, colour=True)) for path in spread(find_images(source))]


def mosaic(images: Sequence[np.ndarray], across: int) -> np.ndarray:
    """Images of one size, laid out in rows."""
    return np.vstack([np.hstack(images[start : start + across]) for start in range(0, len(images), across)])


def milliseconds(function: Callable[..., object], *arguments: object, clock: Callable = time.thread_time) -> float:
    """The time of one call. The default clock counts this thread alone, so that other programs disturb it little."""
    start = clock()
    function(*arguments)
    return 1000 * (clock() - start)


def median_milliseconds(
    runners: Mapping[str, tuple[Callable, Sequence]], rounds: int, clock: Callable = time.thread_time
) -> dict[str, float]:
    """The median time of each function over its inputs. After a warm-up they take turns, `rounds` times."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for function, inputs in runners.values():
        function(inputs[0])
    for turn in range(rounds):
        for name, (function, inputs) in runners.items():
            times[name].append(milliseconds(function, inputs[turn % len(inputs)], clock=clock))
    return {name: statistics.median(each) for name, each in times.items()}


class Usage(NamedTuple):
    """What a child process took, and what it printed."""

    seconds: float
    cpu_seconds: float
    megabytes: float  # resident, at the peak
    output: str


# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[2:])
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
with open(sys.argv[1], "w") as file:
    json.dump([seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6], file)
sys.exit(status)
"""


def measure(*command: object, **environment: str) -> Usage:
    """Run a command to its end, with extra environment variables. Memory is right on Linux."""
    with tempfile.NamedTemporaryFile("r") as record:
        arguments = [sys.executable, "-S", "-c", _MEASURE, record.name, *map(str, command)]
        child = subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True)
        if child.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{child.stderr}")
        return Usage(*json.load(record), child.stdout)


def stored(name: str) -> dict[str, Any]:
    """What an earlier run kept under this name."""
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def store(name: str, results: Mapping[str, Any]) -> None:
    """Keep results for later runs and other scripts."""
    write_atomically(RESULTS / f"{name}.json", json.dumps(results, indent=1).encode())
