"""The time for a frame, the share of each step in it, and the rate that follows."""

import contextlib
import cProfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

import msgspec
import numpy as np

from sparsecade.bench.footage import Footage, Sample
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.detect.detector import Detector
from sparsecade.detect.verifier.looks import Judge
from sparsecade.video.motion import Motion
from sparsecade.video.tracks import Tracker
from sparsecade.video.watcher import Watcher

SECONDS, FRAMES = 4.0, (10, 450)  # for each size: the time allowed, and the least and most frames
LOAD = 0.5  # of one core, that a camera may take
SMOOTH_FPS, MAX_FPS = 15, 30


class Timing(msgspec.Struct):
    """`Watcher.update` on frames of one size, in milliseconds of wall time."""

    width: int
    height: int
    threads: int
    motion: bool
    frames: int
    mean_ms: float
    median_ms: float
    p99_ms: float
    read_ms: float


class Advice(msgspec.Struct):
    """The largest size that runs smoothly, and its rate."""

    width: int
    height: int
    fps: float


def time_frames(footage: Footage, size: tuple[int, int], detectors: Mapping[int, Sequence[Detector]]) -> list[Timing]:
    """For each count of threads, without and with motion. All take turns on the same frames."""
    watchers = {
        (threads, motion): Watcher(each, motion=motion)
        for threads, each in detectors.items()
        for motion in (False, True)
    }
    times: dict[tuple[int, bool], list[float]] = {key: [] for key in watchers}
    reads = []
    for sample in _samples(footage, size):
        reads.append(sample.read_ms)
        for key, watcher in watchers.items():
            start = time.perf_counter()
            watcher.update(sample.image, sample.seconds)
            times[key].append(1000 * (time.perf_counter() - start))
    return [
        Timing(*size, *key, len(ms), *np.round([np.mean(ms), *np.percentile(ms, [50, 99]), np.mean(reads)], 3).tolist())
        for key, ms in times.items()
    ]


def time_steps(footage: Footage, size: tuple[int, int], detectors: Sequence[Detector]) -> dict[str, float]:
    """The mean milliseconds of each step of watching with motion."""
    watcher, profile, reads = Watcher(detectors), cProfile.Profile(builtins=False), []
    for sample in _samples(footage, size):
        reads.append(sample.read_ms)
        profile.runcall(watcher.update, sample.image, sample.seconds)
    totals = {entry.code: entry.totaltime for entry in profile.getstats()}

    def spent(*functions: Callable) -> float:
        return 1000 * sum(totals.get(function.__code__, 0.0) for function in functions) / len(reads)

    steps = {
        "motion": spent(Motion.update, Motion.take_regions),
        "scan": spent(Scanner.hits),
        "verify": spent(Judge.decide, Judge.refine),
        "group": spent(Detector.find, Detector.refine) - spent(Scanner.hits, Judge.decide, Judge.refine),
        "track": spent(Tracker.update),
    }
    steps = {"read": float(np.mean(reads)), **steps, "plan": spent(Watcher.update) - sum(steps.values())}
    return {step: round(ms, 3) for step, ms in steps.items()}


def advise(timings: Sequence[Timing]) -> Advice:
    """What `LOAD` of one core holds even when the whole picture moves."""
    rates = [
        Advice(each.width, each.height, min(round(1000 * LOAD / (each.median_ms + each.read_ms), 1), MAX_FPS))
        for each in timings
        if each.threads == 1 and not each.motion
    ]
    return max(rates, key=lambda rate: (min(rate.fps, SMOOTH_FPS), rate.width))


def _samples(footage: Footage, size: tuple[int, int]) -> Iterator[Sample]:
    deadline = time.monotonic() + SECONDS
    with contextlib.closing(footage.samples(size)) as samples:
        for count, sample in enumerate(islice(samples, FRAMES[1]), 1):
            yield sample
            if count >= FRAMES[0] and time.monotonic() > deadline:
                break
