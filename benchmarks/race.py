"""The speed race: the median time for a 640x480 frame of the corridor clip, from BGR array to grouped boxes.

python benchmarks/race.py DATA_FOLDER [--model NAME|FILE ...] [--quick]

Every runner has one thread, and they take turns on each frame in one process. On x86 the race is run again with numba
held to 128-bit vectors, the width of ARM's; the peers keep their wider ones.
"""

import json
import platform
import statistics
import sys
from pathlib import Path

from common import SMALLEST_FACE, add_models, frames, label, measure, milliseconds, parser_for, print_table, store
from peers import HAAR, HALF_YUNET, LBP, NAMES, YUNET, peer
from sparsecade import Detector

EVERY = {HAAR: 16, LBP: 8, YUNET: 4}  # the slow runners are timed on every n-th frame
NARROW = {"NUMBA_CPU_NAME": "x86-64-v2", "NUMBA_CPU_FEATURES": "+sse4.2,+ssse3,+popcnt"}


def race(data: Path, models: list[str], peers: list[str]) -> dict[str, float]:
    """Each runner's median, in milliseconds."""
    runners = {label(model): Detector.load(model, min_size=SMALLEST_FACE).detect for model in models}
    runners |= {name: peer(name, data) for name in peers}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for index, frame in enumerate(frames(data / "video/corridor.mp4")):
        for name, detect in runners.items():
            if index == 0:
                detect(frame)
            if index % EVERY.get(name, 1) == 0:
                times[name].append(milliseconds(detect, frame))
    return {name: statistics.median(each) for name, each in times.items()}


def report(times: dict[str, float]) -> None:
    peers = [name for name in times if name in NAMES]
    print_table(
        ["runner", "ms a frame", *(f"against {name}" for name in peers)],
        ([name, f"{ms:.2f}", *(f"{times[other] / ms:.1f}x" for other in peers)] for name, ms in times.items()),
    )


def main() -> None:
    parser = parser_for(__doc__)
    add_models(parser)
    parser.add_argument("--quick", action="store_true", help="race half-size YuNet alone, once")
    parser.add_argument("--json", action="store_true", help="race the two YuNets alone, once, and print JSON")
    options = parser.parse_args()
    if options.json:
        print(json.dumps(race(options.data, options.models, [HALF_YUNET, YUNET])))
        return
    times = race(options.data, options.models, [HALF_YUNET] if options.quick else [HALF_YUNET, YUNET, LBP, HAAR])
    report(times)
    if options.quick:
        return
    store("race", times)
    if platform.machine() == "x86_64":
        print("With numba held to 128-bit vectors (SSE4.2), and the peers as before:\n")
        child = measure(sys.executable, __file__, options.data, "--json", "--model", *options.models, **NARROW)
        report(json.loads(child.output))


if __name__ == "__main__":
    main()
