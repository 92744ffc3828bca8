"""The speed race: the median time for a 640x480 frame, from BGR array to boxes.

python benchmarks/race.py DATA_FOLDER [--model NAME|FILE ...] [--quick]
python benchmarks/race.py DATA_FOLDER --model NAME|FILE ... --photos FOLDER|VIDEO

Face models race the face peers on the corridor clip. With --photos, any models race FastestDet on frames cut from
those pictures. Every runner has one thread, and they take turns on each frame in one process. A peer counts with the
faster of its runtimes. On x86 the face race is run again with numba held to 128-bit vectors, the width of ARM's; the
peers keep their wider ones.
"""

import json
import platform
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from common import (
    SMALLEST_FACE,
    add_models,
    corridor_frames,
    label,
    measure,
    median_milliseconds,
    parser_for,
    print_table,
    store,
    vga_frames,
)
from peers import FACE_PEERS, FASTEST_DET, HALF_YUNET, YUNET, runtimes
from sparsecade import Detector

Times = dict[str, dict[str, float]]  # milliseconds, by runner and then by runtime
NUMBA = "numba"
ROUNDS = 100
NARROW = {"NUMBA_CPU_NAME": "x86-64-v2", "NUMBA_CPU_FEATURES": "+sse4.2,+ssse3,+popcnt"}


def race(data: Path, detectors: Mapping[str, Detector], peers: Sequence[str], frames: Sequence[np.ndarray]) -> Times:
    entries = {name: {NUMBA: detector.detect} for name, detector in detectors.items()}
    entries |= {name: runtimes(name, data) for name in peers}
    runners = {f"{name}/{runtime}": (run, frames) for name in entries for runtime, run in entries[name].items()}
    times = median_milliseconds(runners, max(ROUNDS, len(frames)))
    return {name: {runtime: times[f"{name}/{runtime}"] for runtime in entries[name]} for name in entries}


def face_race(data: Path, models: Sequence[str], peers: Sequence[str] = (HALF_YUNET, YUNET)) -> Times:
    detectors = {label(model): Detector.load(model, min_size=SMALLEST_FACE) for model in models}
    return race(data, detectors, peers, corridor_frames(data))


def fastest(times: Times) -> dict[str, float]:
    """Each runner's time in its faster runtime."""
    return {name: min(each.values()) for name, each in times.items()}


def report(times: Times) -> None:
    best, peers = fastest(times), [name for name in times if NUMBA not in times[name]]
    print_table(
        ["runner", "ms a frame", *(f"against {name}" for name in peers)],
        (
            [
                name,
                ", ".join(f"{each[runtime]:.2f} in {runtime}" for runtime in sorted(each, key=each.__getitem__)),
                *(f"{best[other] / best[name]:.2f}x" for other in peers),
            ]
            for name, each in times.items()
        ),
    )


def main() -> None:
    parser = parser_for(__doc__)
    add_models(parser)
    parser.add_argument("--photos", type=Path, help="race FastestDet on this folder's photos, or on this video")
    parser.add_argument("--quick", action="store_true", help="race the two YuNets alone, once")
    parser.add_argument("--json", action="store_true", help="as --quick, but print JSON")
    options = parser.parse_args()
    if options.photos:
        detectors = {label(model): Detector.load(model) for model in options.models}
        report(race(options.data, detectors, [FASTEST_DET], vga_frames(options.photos, ROUNDS)))
    elif options.json:
        print(json.dumps(face_race(options.data, options.models)))
    elif options.quick:
        report(face_race(options.data, options.models))
    else:
        times = face_race(options.data, options.models, FACE_PEERS)
        report(times)
        store("race", fastest(times))
        if platform.machine() == "x86_64":
            print("With numba held to 128-bit vectors (SSE4.2), and the peers as before:\n")
            child = measure(sys.executable, __file__, options.data, "--json", "--model", *options.models, **NARROW)
            report(json.loads(child.output))


if __name__ == "__main__":
    main()
