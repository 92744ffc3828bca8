"""The service's figures: events, overhead, latency, recovery, memory and the unit's exposure.

    python benchmarks/service.py DATA_FOLDER

Needs Linux, the `service` extra, mosquitto and systemd-analyze. Every server is started here, on loopback.
"""

import contextlib
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from unittest import mock

import cv2
import numpy as np

from common import PROJECT, SPARSECADE, frames, parser_for, print_table
from sparsecade import Detector
from sparsecade.pipeline import Observation, Pipeline
from sparsecade.service.config import MAX_CAMERAS
from sparsecade.service.config_file import assemble
from sparsecade.service.service import Service
from sparsecade.video.sources import Frame, open_source

sys.path.append(str(PROJECT / "tests"))

from service_peers import Broker, Replay, Subscriber, process_status, until

RUN = [*SPARSECADE, "run"]
UNIT = PROJECT / "deploy/sparsecade.service"
Row = tuple[str, str, str]


def megabytes(process: subprocess.Popen, key: str) -> float:
    return process_status(process, key) * 1024 / 1e6


def family_megabytes(pid: int) -> float:
    """The memory of a process and its children. They map the same libraries, which count once."""
    own = libraries = 0
    with contextlib.suppress(OSError):
        for member in (pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            status = dict(re.findall(r"(Rss\w+):\s+(\d+)", Path(f"/proc/{member}/status").read_text()))
            own += int(status.get("RssAnon", 0))
            libraries = max(libraries, int(status.get("RssFile", 0)))
    return (own + libraries) * 1024 / 1e6


@contextlib.contextmanager
def spawned(config: Path, log: Path, **environment: str) -> Iterator[subprocess.Popen]:
    with log.open("wb") as err, log.with_suffix(".jsonl").open("wb") as out:
        process = subprocess.Popen([*RUN, "--config", config], stdout=out, stderr=err, env=os.environ | environment)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def count_events(data: Path) -> Iterator[Row]:
    for name, target in (("corridor.mp4", "22 to 27, as many"), ("traffic.avi", "0, 0")):
        lines = subprocess.run([*RUN, data / "video" / name], stdout=subprocess.PIPE, check=True).stdout.splitlines()
        kinds = Counter(json.loads(line)["event"] for line in lines)
        yield f"`enter` and `leave` on `{name}`", f"{kinds['enter']}, {kinds['leave']}", target


def overhead(clip: Path, folder: Path, broker: Broker) -> Iterator[Row]:
    def bare() -> Callable[[], None]:
        pipeline = Pipeline([Detector.load()])

        def watch() -> None:
            with open_source(clip) as source:
                for frame in source:
                    pipeline.frame(frame)

        return watch

    def service(text: str) -> Callable[[], None]:
        (folder / "overhead.toml").write_text(text)
        return Service(lambda: assemble(folder / "overhead.toml", str(clip), {}, send=True), nowhere.fileno()).run

    runners = {
        "bare": bare,
        "printing events": lambda: service(""),
        "with MQTT": lambda: service(f'mqtt = {{host = "127.0.0.1", port = {broker.port}}}'),
    }
    times: dict[str, list[float]] = {name: [] for name in runners}
    with Path(os.devnull).open("wb") as nowhere:
        for _, (name, prepare) in itertools.product(range(5), runners.items()):
            run, started = prepare(), time.process_time()
            run()
            times[name].append(time.process_time() - started)
    base = min(times.pop("bare"))
    for name, taken in times.items():
        figure = f"{min(taken) / base - 1:+.1%} ({min(taken):.2f} s against {base:.2f} s)"
        yield f"CPU time over the bare `Pipeline` and decoding, {name}", figure, "under 15%"


def latency(camera: Replay, config: Path, broker: Broker) -> Iterator[Row]:
    """From the moment that the source has the confirming frame, to its `enter` at a subscriber."""
    confirmed: dict[int, float] = {}
    process = Pipeline.frame

    def noting(pipeline: Pipeline, frame: Frame) -> Observation:
        seen = process(pipeline, frame)
        confirmed.update({track.id: frame.seconds for track in seen.entered})  # a live frame's time is monotonic
        return seen

    with Path(os.devnull).open("wb") as nowhere, contextlib.closing(Subscriber(broker.port)) as heard:
        service = Service(lambda: assemble(config, None, {}), nowhere.fileno())
        with mock.patch.object(Pipeline, "frame", noting):
            threading.Timer(len(camera.pictures) * camera.period * 0.7, service.stop).start()
            service.run()
    events = [(json.loads(message.text), message.arrived) for message in heard.messages if "/events" in message.topic]
    delays = [1000 * (arrived - confirmed[event["track"]]) for event, arrived in events if event["event"] == "enter"]
    figure = f"{statistics.median(delays):.1f} ms, {max(delays):.1f} ms ({len(delays)} tracks)"
    yield "frame in to MQTT message at a subscriber: median, worst", figure, "under 50 ms"


def many_cameras(clip: Path, folder: Path, broker: Broker, seconds: float = 20) -> Iterator[Row]:
    """From an event's `time` to its arrival, from the start on. Small pictures keep the scans within one core."""
    small = [cv2.resize(image, (320, 240), interpolation=cv2.INTER_AREA) for image in frames(clip, every=6)]
    quarters = [(x, y) for x in (0, 0.5) for y in (0, 0.5)]
    zones = "".join(
        f"zones.z{n}.polygon = {[[x, y], [x + 0.5, y], [x + 0.5, y + 0.5], [x, y + 0.5]]}\n"
        for n, (x, y) in enumerate(quarters)
    )
    with contextlib.ExitStack() as stack:
        cameras = [stack.enter_context(contextlib.closing(Replay(small[4 * n :], fps=5))) for n in range(MAX_CAMERAS)]
        text = "".join(f'[cameras.c{n}]\nsource = "{each.url}"\n{zones}' for n, each in enumerate(cameras))
        text += f'[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\n[device]\nid = "many"'
        (folder / "many.toml").write_text(text)
        heard = stack.enter_context(contextlib.closing(Subscriber(broker.port, topics="+/many/events")))
        with spawned(folder / "many.toml", folder / "many.txt"):
            until(heard.events, 600)
            time.sleep(seconds)
        time.sleep(1)
    printed, offset = (folder / "many.jsonl").read_text().count("\n"), time.time() - time.monotonic()
    delays = [
        1000 * (each.arrived + offset - datetime.fromisoformat(json.loads(each.text)["time"]).timestamp())
        for each in heard.messages
    ]
    figure = f"{np.median(delays):.0f} ms, {np.percentile(delays, 99):.0f} ms ({len(delays)} of {printed} events)"
    yield f"event to MQTT subscriber, {MAX_CAMERAS} busy cameras of 4 zones: median, 99%", figure, "99% within 100 ms"


def memory_and_recovery(camera: Replay, config: Path, broker: Broker, folder: Path) -> Iterator[Row]:
    def is_up(heard: Subscriber) -> bool:
        return heard.last("/door/status") == "online"

    for start in ("compiling", "from the cache"):
        with (
            contextlib.closing(Subscriber(broker.port)) as heard,
            spawned(config, folder / "log.txt", NUMBA_CACHE_DIR=str(folder / "cache")) as process,
        ):
            peak = 0.0
            while not is_up(heard) and process.poll() is None:
                peak = max(peak, family_megabytes(process.pid))
                time.sleep(0.05)
            time.sleep(2)
            own = megabytes(process, "VmHWM")
            figure = f"{own:.0f} MB, {max(own, peak):.0f} MB"
            yield f"peak memory, one VGA camera with MQTT, {start}: alone, with its children", figure, "300 MB"
            if start == "compiling":
                continue
            camera.fault = "end"
            time.sleep(8)  # until the pause between attempts is at its longest
            camera.fault, started = None, time.monotonic()
            until(lambda: is_up(heard))
            yield "sensors back after the stream returns", f"{time.monotonic() - started:.1f} s", "within 10 s"
            broker.stop()
            time.sleep(2.1)
            started = time.monotonic()
            with contextlib.closing(Subscriber(broker.start().port)) as again:
                until(lambda: is_up(again))
            yield "sensors back after the broker returns", f"{time.monotonic() - started:.1f} s", "within 10 s"


def exposure(folder: Path) -> Iterator[Row]:
    unit = folder / UNIT.name
    unit.write_text(re.sub(r"/opt/sparsecade/\S+", sys.executable, UNIT.read_text()))
    report = subprocess.run(["systemd-analyze", "security", "--offline=true", unit], capture_output=True, text=True)
    yield "`systemd-analyze security`, exposure", re.search(r"level for \S+ (\S+)", report.stdout)[1], "2.5 or less"
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    yield "`systemd-analyze verify`", (verified.stdout + verified.stderr).strip() or "clean", "clean"


def figures(data: Path, folder: Path, broker: Broker) -> None:
    clip, config = data / "video/corridor.mp4", folder / "config.toml"
    with contextlib.closing(Replay(frames(clip), fps=30)) as camera:
        config.write_text(f'cameras.door.source = "{camera.url}"\nmqtt = {{host = "127.0.0.1", port = {broker.port}}}')
        rows = itertools.chain(
            count_events(data),
            overhead(clip, folder, broker),
            latency(camera, config, broker),
            memory_and_recovery(camera, config, broker, folder),
            many_cameras(clip, folder, broker),
            exposure(folder),
        )
        print_table(("service", "measured", "target"), rows)


def main() -> None:
    parser = parser_for(__doc__)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, data = Path(name), arguments.data.resolve()
        os.environ["XDG_STATE_HOME"] = name
        broker = Broker(folder).start()
        try:
            figures(data, folder, broker)
        finally:
            broker.stop()


if __name__ == "__main__":
    main()
