"""Watching for people: speed beside FastestDet, false tracks, and the cost of a second model.

python benchmarks/people_video.py DATA_FOLDER [--model NAME|FILE] [--face NAME|FILE] [--photos FOLDER ...]

Frames are resized to 640x480 for the race, and FastestDet counts with the faster of its runtimes. The false tracks are
those on the traffic clip, and on pans over the photos, which must show no people.
"""

import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from common import VGA, frames, milliseconds, parser_for, print_table
from peers import FASTEST_DET, runtimes
from sparsecade import Detector, Watcher
from sparsecade.io.folders import find_images
from sparsecade.pipeline import Pipeline
from sparsecade.video.sources import open_source
from sparsecade.video.watcher import warm_up
from video import Clip, false_tracks, panned, recording, still

RACED = 10  # every n-th frame is also scanned whole, and given to the peer
ROUNDS = 3
PANNED = 27  # every n-th photo of `backgrounds`, which makes five minutes


def race_row(data: Path, detector: Detector, clip: Clip) -> list[str]:
    watcher, rivals = Watcher(detector), {"whole": detector.detect} | runtimes(FASTEST_DET, data)
    times: dict[str, list[float]] = {name: [] for name in ("watched", *rivals)}
    for index, (image, seconds) in enumerate(clip):
        image = cv2.resize(image, VGA, interpolation=cv2.INTER_AREA)
        times["watched"].append(milliseconds(watcher.update, image, seconds))
        for name, run in rivals.items() if index % RACED == 1 else ():
            times[name].append(milliseconds(run, image))
    watched, whole = np.mean(times.pop("watched")), times.pop("whole")
    peer = min(map(np.median, times.values()))
    gains = peer / np.median(whole), peer / watched, np.mean(whole) / watched
    return [f"{peer:.2f}", f"{np.median(whole):.2f}", f"{watched:.2f}", *(f"{gain:.1f}x" for gain in gains)]


def cpu_seconds(detectors: Sequence[Detector], path: Path) -> np.ndarray:
    """For a whole clip: the process's, which has the decoding, and the pipeline's alone."""
    pipeline, start, inside = Pipeline(detectors), time.process_time(), 0.0
    with open_source(path) as source:
        for frame in source:
            inside += milliseconds(pipeline.frame, frame) / 1000
    return np.array([time.process_time() - start, inside])


def sharing_rows(data: Path, person: Detector, face: Detector) -> Iterator[list[str]]:
    for clip in ("corridor.mp4", "room.mp4"):
        sets = [person], [face], [person, face]
        alone, other, both = np.min(
            [[cpu_seconds(each, data / "video" / clip) for each in sets] for _ in range(ROUNDS)], 0
        )
        yield [
            clip,
            *(f"{each[0]:.2f}" for each in (alone, other, both)),
            *(f"{s:.0%}" for s in both / (alone + other)),
        ]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="person", help="a name or a file")
    parser.add_argument("--face", default="face", help="the second model")
    parser.add_argument("--photos", type=Path, nargs="+", help=f"default: one in {PANNED} of `backgrounds`")
    parser.add_argument("--only", choices=("speed", "false", "sharing"))
    options = parser.parse_args()
    cv2.setNumThreads(1)
    data, video, person = options.data, options.data / "video", Detector.load(options.model)
    warm_up(person)
    if options.only in (None, "speed"):
        clips = {
            "walkway (busy)": recording(video / "walkway.avi"),
            "room (mostly empty)": recording(video / "room.mp4"),
            "a still scene with sensor noise": still(next(frames(video / "room.mp4")), itertools.repeat(1, 600)),
        }
        times = [f"{FASTEST_DET}, median ms", "full scan, median ms", "watcher, mean ms"]
        gains = [f"full scan against {FASTEST_DET}", f"watcher against {FASTEST_DET}", "watcher against full scan"]
        print_table(["clip", *times, *gains], ([name, *race_row(data, person, clip)] for name, clip in clips.items()))
    if options.only in (None, "false"):
        photos = [path for folder in options.photos or () for path in find_images(folder)]
        photos = photos or find_images(data / "backgrounds")[::PANNED]
        clips = {"traffic": recording(video / "traffic.avi"), "pans": panned(photos, person.needs_colour)}
        print_table(["clip", "false tracks"], ([name, false_tracks(person, clip)] for name, clip in clips.items()))
    if options.only in (None, "sharing"):
        warm_up(face := Detector.load(options.face))
        print_table(
            ["clip", "person, CPU s", "face", "both", "both, as a share of the sum", "the same without decoding"],
            sharing_rows(data, person, face),
        )


if __name__ == "__main__":
    main()
