"""Watching against a full scan: speed, recall, tracks, memory, and the command line's own cost.

python benchmarks/video.py DATA_FOLDER [--model NAME|FILE]
"""

import itertools
import statistics
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from accuracy import scene
from common import SMALLEST_FACE, SPARSECADE, frames, measure, parser_for, print_table
from sparsecade import Detection, Detector, Watcher, read_image
from sparsecade.bench.footage import walk
from sparsecade.io.folders import find_images
from sparsecade.model.schema import DEFAULT_THRESHOLD
from sparsecade.video.sources import open_source
from sparsecade.video.watcher import warm_up
from sparsecade_trainer.datasets import read_dataset
from sparsecade_trainer.evaluation.figures import score_scenes

FPS, NOISE = 30, 3.0  # of the made-up clips; a deviation in grey levels
OCCUPIED = 160  # a frame of the corridor with two faces in view
FALSE = 40

Clip = Iterable[tuple[np.ndarray, float]]


def recording(path: Path) -> Clip:
    with open_source(path) as source:
        yield from ((frame.image, frame.seconds) for frame in source)


def still(image: np.ndarray, gains: Iterable[float]) -> Clip:
    """The image under each gain in turn, with sensor noise."""
    rng = np.random.default_rng(0)
    noise = rng.normal(0, NOISE, 2 * image.size).round().astype(np.int16)
    for index, gain in enumerate(gains):
        grain = noise[rng.integers(image.size) :][: image.size].reshape(image.shape)
        yield cv2.addWeighted(image, gain, grain, 1, 0, dtype=cv2.CV_8U), index / FPS


def panned(paths: list[Path], colour: bool = False) -> Clip:
    """Two seconds of each photo at 15 frames a second, sliding by a pixel a frame."""
    clock = itertools.count()
    for image in (read_image(path, colour=colour) for path in paths):
        for shift in range(30):
            yield np.roll(image, shift, axis=1), next(clock) / 15


def race(detector: Detector, clip: Clip) -> list[str]:
    """The two take turns at going first."""
    watcher, times, tracks = Watcher(detector), [[], []], 0
    for index, (image, seconds) in enumerate(clip):
        for watching in (index // 7 % 2, 1 - index // 7 % 2):
            start = time.thread_time()
            watcher.update(image, seconds) if watching else detector.detect(image)
            times[watching].append(1000 * (time.thread_time() - start))
        tracks += len(watcher.entered)
    whole, watched = np.mean(times, axis=1)
    return [
        f"{whole:.2f}",
        f"{watched:.3f}",
        f"{whole / watched:.1f}x",
        f"{np.percentile(times[1], 99):.2f}",
        str(tracks),
    ]


def recall_rows(data: Path, model: str) -> Iterator[list[str]]:
    pictures = sorted(read_dataset([data / "video/corridor.json"]).pictures, key=lambda each: each.frame or 0)
    for threshold in (0, DEFAULT_THRESHOLD):
        detector = Detector.load(model, min_size=SMALLEST_FACE, threshold=threshold)
        watcher, whole, watched = Watcher(detector), [], []
        for picture, (image, seconds) in zip(pictures, recording(data / "video/corridor.mp4"), strict=True):
            whole.append(scene(picture, detector.detect, image))
            watched.append(scene(picture, lambda image, w=watcher, s=seconds: w.update(image, s), image))
        recalls = [
            score_scenes(each, threshold, [FALSE], fit_boxes=True).recall_at_false[FALSE] for each in (whole, watched)
        ]
        yield [f"{threshold:g}", *(f"{recall:.4f}" for recall in recalls)]


def through_lamp_switches(detector: Detector, image: np.ndarray) -> str:
    watcher, face = Watcher(detector), detector.detect(image)[0].box
    gains = np.repeat([1, 0.35, 1, 1.4, 0.6], 4 * FPS)

    def is_face(found: Detection) -> bool:
        return all(abs(a - b) < face[2] / 3 for a, b in zip(found.box, face, strict=True))

    seen = [[each for each in watcher.update(*frame) if is_face(each)] for frame in still(image, gains)]
    ids = {each.track for found in seen for each in found} - {None}
    return f"kept in {np.mean([bool(found) for found in seen]):.1%} of frames, with {len(ids)} id"


def false_tracks(detector: Detector, clip: Clip) -> str:
    watcher, count, seconds = Watcher(detector), 0, 0.0
    for image, seconds in clip:
        watcher.update(image, seconds)
        count += len(watcher.entered)
    return f"{count} in {seconds / 60:.1f} minutes: {3600 * count / seconds:.0f} an hour"


def memory_growth(detector: Detector) -> str:
    """Linux only. A figure walks through for 4 s in every 24."""
    watcher, sizes, tracks = Watcher(detector), [], 0
    crossing = list(itertools.islice(walk((320, 240)), 60))
    empty = np.hstack([crossing[-1][:, :160], crossing[0][:, 160:]])
    for index, image in zip(range(100_001), itertools.cycle(crossing + 300 * [empty])):
        watcher.update(image, index / 15)
        tracks += len(watcher.entered)
        if index in (1000, 100_000):
            sizes.append(int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) * 1024 / 1e6)
    return f"{sizes[1] - sizes[0]:+.1f} MB, over {tracks} tracks"


def command_rows(data: Path, model: str) -> Iterator[list[str]]:
    """Wall time. The rates leave out the start, which the first row gives."""
    clip, photos = data / "video/corridor.mp4", find_images(data / "faces/fddb-test")

    def seconds(*arguments: object) -> float:
        return measure(*SPARSECADE, "detect", "--model", model, "--json", *arguments).seconds

    start = statistics.median(seconds(photos[0]) for _ in range(3))
    yield ["one photo, from the start of the process", f"{start:.2f} s", ""]
    detector = Detector.load(model)
    for motion, flags in ((True, []), (False, ["--no-motion"])):
        watcher, began = Watcher(detector, motion=motion), time.perf_counter()
        count = sum(watcher.update(image, index / FPS) is not None for index, image in enumerate(frames(clip)))
        python = count / (time.perf_counter() - began)
        command = 2 * count / (seconds(clip, clip, *flags) - start)
        yield [
            f"corridor, decoded, {'with' if motion else 'without'} motion",
            f"{command:.0f} a second",
            f"{python:.0f}",
        ]
    began = time.perf_counter()
    for path in photos:
        detector.detect(read_image(path, colour=False))
    python = len(photos) / (time.perf_counter() - began)
    command = 3 * len(photos) / (seconds(*3 * [data / "faces/fddb-test"]) - start)
    yield ["a folder of photos (FDDB)", f"{command:.0f} a second", f"{python:.0f}"]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="face", help="a name or a file")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    video, detector = options.data / "video", Detector.load(options.model, min_size=SMALLEST_FACE)
    warm_up(detector)
    empty, occupied = itertools.islice(frames(video / "corridor.mp4", OCCUPIED), 2)
    clips = {
        "corridor (busy, 24 people)": recording(video / "corridor.mp4"),
        "room (mostly empty)": recording(video / "room.mp4"),
        "traffic (motion, no face)": recording(video / "traffic.avi"),
        "a still scene with sensor noise": still(empty, [1] * 600),
        "the same with two faces": still(occupied, [1] * 600),
    }
    print_table(
        ["clip", "full scan, mean ms", "watcher, mean ms", "gain", "watcher, 99% ms", "confirmed tracks"],
        ([name, *race(detector, clip)] for name, clip in clips.items()),
    )
    print(f"Recall on the corridor at {FALSE} false:\n")
    print_table(["threshold", "full scan", "watcher"], recall_rows(options.data, options.model))
    cars = find_images(options.data / "cars/test")
    print_table(
        ["what", "result"],
        [
            ["a face that never moves, through four lamp switches", through_lamp_switches(detector, occupied)],
            ["false tracks, traffic", false_tracks(detector, recording(video / "traffic.avi"))],
            ["false tracks, pans over street photos (cars/test)", false_tracks(detector, panned(cars))],
            ["resident memory from frame 1,000 to 100,000", memory_growth(detector)],
        ],
    )
    print_table(
        ["what", "`sparsecade detect --json`", "a plain Python loop"], command_rows(options.data, options.model)
    )


if __name__ == "__main__":
    main()
