"""All measurements in one record."""

from collections.abc import Callable, Sequence

import msgspec

from sparsecade.bench.device import Device, describe_device
from sparsecade.bench.footage import Footage
from sparsecade.bench.frames import Advice, Timing, advise, time_frames, time_steps
from sparsecade.bench.start import Start, time_starts
from sparsecade.detect.detector import Detector
from sparsecade.model.loading import load_model
from sparsecade.parallel import cores
from sparsecade.video.watcher import warm_up

MAX_THREADS = 4


class Report(msgspec.Struct):
    device: Device
    first_start: Start
    cached_start: Start
    timings: list[Timing]
    steps_size: tuple[int, int]
    steps_ms: dict[str, float]
    holds: Advice


def measure(source: str | None, models: Sequence[str], min_size: int | None, announce: Callable[[str], None]) -> Report:
    """Run the benchmark. `announce` is told of each phase as it begins."""
    loaded = [load_model(model) for model in models]
    counts = sorted({1, min(cores(), 2), min(cores(), MAX_THREADS)})
    detectors = {
        threads: [Detector(model, min_size=min_size, threads=threads) for model in loaded] for threads in counts
    }
    footage = Footage(source, colour=any(detector.needs_colour for detector in detectors[1]))
    announce("Timing a first start, which compiles the kernels")
    starts = time_starts(models)
    for detector in detectors[1]:
        warm_up(detector)
    timings = []
    for size in footage.sizes:
        announce(f"Timing frames of {size[0]}x{size[1]}")
        timings += time_frames(footage, size, detectors)
    usual = min(footage.sizes, key=lambda size: abs(size[0] - 640))
    steps = time_steps(footage, usual, detectors[1])
    return Report(describe_device(), *starts, timings, usual, steps, advise(timings))  # last, when it is warm
