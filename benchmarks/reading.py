"""Reading pictures: the image and video readers beside OpenCV's, and the pass that comes before training.

python benchmarks/reading.py DATA_FOLDER

The 1080p stream needs `ffmpeg` and `mediamtx` on PATH.
"""

import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from common import frames, median_milliseconds, parser_for, print_table
from sparsecade import Detector, Watcher, read_image
from sparsecade.video.sources import open_source
from sparsecade.video.sources.timing import RateLimit
from sparsecade_trainer.material import prepare

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from rtsp_server import RtspServer

STREAM_FPS, STREAM_SECONDS = 25, 12


def by_opencv(path: Path, flags: int) -> object:
    return cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), flags)


def decoding(frame: np.ndarray, folder: Path) -> None:
    readers = {
        "`read_image`, grey": partial(read_image, colour=False),
        "`cv2.imdecode`, grey": partial(by_opencv, flags=cv2.IMREAD_GRAYSCALE),
        "`read_image`, BGR": read_image,
        "`cv2.imdecode`, BGR": partial(by_opencv, flags=cv2.IMREAD_COLOR),
    }
    rows = []
    for suffix, width, height in ("jpg", 80, 80), ("jpg", 640, 480), ("jpg", 4000, 3000), ("png", 640, 480):
        cv2.imwrite(str(path := folder / f"image.{suffix}"), cv2.resize(frame, (width, height)))
        times = median_milliseconds({name: (read, [path] * 3) for name, read in readers.items()}, 7)
        rows.append((f"{width}x{height} .{suffix}", *(f"{times[name]:.2f}" for name in readers)))
    print_table(("file, ms", *readers), rows)


def opencv_frames(url: str, max_fps: float | None) -> Iterator[tuple[np.ndarray, int]]:
    capture, limit = cv2.VideoCapture(url, cv2.CAP_FFMPEG), RateLimit(max_fps)
    for index in itertools.count():
        image = capture.read()[1]
        if limit.take(index / STREAM_FPS):
            yield image, index


def our_frames(url: str, max_fps: float | None) -> Iterator[tuple[np.ndarray, int]]:
    with open_source(url, max_fps=max_fps) as source:
        yield from ((frame.grey, frame.index) for frame in source)


def core_share(reader: Callable, url: str, max_fps: float | None, settling: int) -> float:
    """CPU time in all threads from packet to tracks, over the stream's own time, after `settling` frames."""
    watcher, first, start = Watcher(Detector.load("face", min_size=80)), None, 0.0
    with contextlib.closing(reader(url, max_fps)) as stream:
        for image, index in stream:
            watcher.update(image, index / STREAM_FPS)
            if first is None and index >= settling:
                first, start = index, time.process_time()
            if first is not None and index >= first + STREAM_SECONDS * STREAM_FPS:
                break
        return (time.process_time() - start) * STREAM_FPS / (index - first)


def streaming(clip: Path, folder: Path) -> None:
    """The clip as a 1080p camera would send it: H.264 at 4 Mbit/s, with noise and without B-frames."""
    rows = []
    for key_seconds, rates in (1, [2]), (2, [2, 5, None]), (4, [2]):
        group, encoded = key_seconds * STREAM_FPS, folder / f"{key_seconds}.mp4"
        scaling = f"fps={STREAM_FPS},scale=1920:1080,noise=alls=4:allf=t"
        coding = f"-c:v libx264 -preset veryfast -b:v 4M -bf 0 -g {group} -sc_threshold 0".split()
        command = ["ffmpeg", "-v", "error", "-ss", "8", "-t", "4", "-i", clip, "-vf", scaling, *coding, encoded]
        subprocess.run(command, check=True)
        with contextlib.closing(RtspServer(folder)) as server, ProcessPoolExecutor(2, get_context("spawn")) as pool:
            url = server.play(encoded, "camera")
            for rate in rates:
                measure = partial(core_share, url=url, max_fps=rate, settling=3 * group)
                theirs, ours = pool.map(measure, (opencv_frames, our_frames))  # at once, under the same load
                rows.append(
                    (f"{key_seconds}", f"{rate or 'all'}", f"{theirs:.1%}", f"{ours:.1%}", f"{theirs / ours:.2f}")
                )
    print_table(("s between key frames", "frames scanned a second", "OpenCV, of a core", "ours", "ratio"), rows)


def preparing(data: Path) -> None:
    start = time.perf_counter()
    material = prepare([data / "faces/fairface-train", data / "faces/caltech-train"], [data / "backgrounds"], jobs=2)
    row = f"{len(material.backgrounds):,}", f"{len(material.crops):,}", f"{time.perf_counter() - start:.1f}"
    print_table(("pictures", "objects", "s to check, crop and split them, 2 threads"), [row])


if __name__ == "__main__":
    data = parser_for(__doc__).parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        decoding(next(frames(data / "video/corridor.mp4")), Path(scratch))
        streaming(data / "video/corridor.mp4", Path(scratch))
    preparing(data)
