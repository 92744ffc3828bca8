"""The service under random faults, for a long time: does every event arrive, and does its memory stay flat?

    python benchmarks/soak.py DATA_FOLDER --minutes 30

The corridor clip plays as a VGA camera at 10 frames a second, with every output on. Outages and reloads come all the
time. Kills and stops come in the first third only, so that one process lives long enough to show a leak. The exit
status is 1 if an event was lost or the memory passed its limit. Needs Linux, the `service` extra and mosquitto.
"""

import contextlib
import itertools
import re
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from common import PROJECT, frames, parser_for, print_table

sys.path.append(str(PROJECT / "tests"))

from service_faults import OUTAGES, RELOADS, RESTARTS, FaultRun, without_repeats
from service_peers import Replay, free_port, process_status

MAX_MEGABYTES = 300
ROWS = 15


def rounds(run: FaultRun, minutes: float, port: int, peaks: list[float]) -> Iterator[tuple[object, ...]]:
    """Inflict faults until the time is up, and now and then give a row of the table."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    started, row_due, restarts = time.monotonic(), 0.0, itertools.cycle(RESTARTS)
    while (share := (time.monotonic() - started) / 60 / minutes) < 1:
        restart = next(restarts) if share < 1 / 3 else None
        run.suffer(run.random.sample(OUTAGES + RELOADS, run.random.randint(1, 3)), restart, seconds=8)
        time.sleep(6)  # for the outputs to catch up
        with contextlib.suppress(OSError), opener.open(f"http://127.0.0.1:{port}/picture?camera=door", timeout=30):
            pass
        if run.process.poll() is not None:
            sys.exit(
                f"The service ended by itself, with status {run.process.returncode}:\n{run.log.read_text()[-4000:]}"
            )
        peaks.append(process_status(run.process, "VmHWM") * 1024 / 1e6)
        if share >= row_due:
            row_due, process = row_due + 1 / ROWS, run.process
            memory, descriptors = process_status(process, "VmRSS") * 1024 / 1e6, Path(f"/proc/{process.pid}/fd")
            yield (
                f"{(time.monotonic() - started) / 60:.1f}",
                run.faults.total(),
                len(run.printed()),
                f"{memory:.1f}",
                process_status(process, "Threads"),
                len(list(descriptors.iterdir())),
            )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    unit = (PROJECT / "deploy/sparsecade.service").read_text()
    environment = dict(re.findall(r"\b(OPENBLAS_\w+|MALLOC_\w+)=(\w+)", unit))
    port, peaks = free_port(), []
    more = f"""
        snapshots = {{folder = "snapshots", megabytes = 2}}
        uncertain_frames = {{folder = "uncertain", megabytes = 2}}
        preview.port = {port}
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Replay(frames(arguments.data / "video/corridor.mp4", every=3), fps=10)) as camera,
        contextlib.closing(FaultRun(Path(folder), camera, arguments.seed, more, **environment)) as run,
    ):
        header = "minute", "faults so far", "events so far", "memory, MB", "threads", "descriptors"
        print_table(header, rounds(run, arguments.minutes, port, peaks))
        wrong = run.finish() + [f"the memory passed {MAX_MEGABYTES} MB"] * (max(peaks) > MAX_MEGABYTES)
        kinds = Counter(event["event"] for event in without_repeats(run.printed()))
        print("Faults:", ", ".join(f"{count} {name}" for name, count in sorted(run.faults.items())))
        print("Events:", ", ".join(f"{count} `{kind}`" for kind, count in kinds.items()))
        for name, got in run.received().items():
            unique = without_repeats(got)
            late = sum("late" in event for event in unique)
            print(f"{name}: {len(unique)} events arrived, {late} of them late, and {len(got) - len(unique)} repeats")
        print(f"Peak memory: {max(peaks):.0f} MB. The log has {len(run.log.read_text().splitlines())} lines.")
    print("\n".join(wrong) or "Every event arrived in order, each `enter` has one `leave`, and the totals are right.")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
