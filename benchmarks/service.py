"""The service's figures: events, overhead, latency, recovery, memory and the unit's exposure.

    python benchmarks/service.py DATA_FOLDER
    python benchmarks/service.py DATA_FOLDER --soak 30     # minutes of repeated faults, in place of the above

Needs Linux, the `service` extra, mosquitto and systemd-analyze. Every server is started here, on loopback.
"""

import contextlib
import itertools
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import cv2
import numpy as np

from common import PROJECT, SPARSECADE, frames, parser_for, print_table
from sparsecade import Detector, Watcher
from sparsecade.service.config_file import assemble
from sparsecade.service.service import Service
from sparsecade.video.sources import open_source

sys.path.append(str(PROJECT / "tests"))

from service_peers import Broker, Receiver, Stream, Subscriber, free_port, until

RUN = [*SPARSECADE, "run"]
UNIT = PROJECT / "deploy/sparsecade.service"
Row = tuple[str, str, str]


class Replay(Stream):
    """A clip as a camera that plays it round and round."""

    def __init__(self, clip: Path, fps: float) -> None:
        self.pictures = [cv2.imencode(".jpg", image)[1].tobytes() for image in frames(clip)]
        self.small = False
        self._turn = itertools.cycle(self.pictures)
        super().__init__(np.zeros((240, 320, 3), np.uint8), fps=fps)

    def next_picture(self) -> bytes:
        return super().next_picture() if self.small else next(self._turn)


def status(process: subprocess.Popen, key: str) -> int:
    return int(re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def megabytes(process: subprocess.Popen, key: str) -> float:
    return status(process, key) * 1024 / 1e6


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
    for name, target in (("corridor.mp4", "23 to 30, as many"), ("traffic.avi", "0, 0")):
        lines = subprocess.run([*RUN, data / "video" / name], stdout=subprocess.PIPE, check=True).stdout.splitlines()
        kinds = Counter(json.loads(line)["event"] for line in lines)
        yield f"`enter` and `leave` on `{name}`", f"{kinds['enter']}, {kinds['leave']}", target


def overhead(clip: Path, folder: Path, broker: Broker) -> Iterator[Row]:
    def bare() -> Callable[[], None]:
        watcher = Watcher(Detector.load())

        def watch() -> None:
            with open_source(clip) as source:
                for frame in source:
                    watcher.update(frame.image, frame.seconds)

        return watch

    def service(text: str) -> Callable[[], None]:
        (folder / "overhead.toml").write_text(text)
        return Service(lambda: assemble(folder / "overhead.toml", str(clip), {}), nowhere.fileno()).run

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
        yield f"CPU time over the bare `Watcher` and decoding, {name}", figure, "under 15%"


def latency(camera: Replay, config: Path, broker: Broker) -> Iterator[Row]:
    """From the moment that the source has the confirming frame, to its `enter` at a subscriber."""
    confirmed: dict[int, float] = {}
    update = Watcher.update

    def noting(watcher: Watcher, image: np.ndarray, seconds: float) -> list:
        found = update(watcher, image, seconds)
        confirmed.update({track.id: seconds for track in watcher.entered})  # a live frame's time is monotonic
        return found

    with Path(os.devnull).open("wb") as nowhere, contextlib.closing(Subscriber(broker.port)) as heard:
        service = Service(lambda: assemble(config, None, {}), nowhere.fileno())
        with mock.patch.object(Watcher, "update", noting):
            threading.Timer(len(camera.pictures) * camera.period * 0.7, service.stop).start()
            service.run()
    events = [(json.loads(message.text), message.arrived) for message in heard.messages if "/events" in message.topic]
    delays = [1000 * (arrived - confirmed[event["track"]]) for event, arrived in events if event["event"] == "enter"]
    figure = f"{statistics.median(delays):.1f} ms, {max(delays):.1f} ms ({len(delays)} tracks)"
    yield "frame in to MQTT message at a subscriber: median, worst", figure, "under 50 ms"


def memory_and_recovery(camera: Replay, config: Path, broker: Broker, folder: Path) -> Iterator[Row]:
    def is_up(heard: Subscriber) -> bool:
        return heard.last("/door/status") == "online"

    for start in ("compiling", "from the cache"):
        with (
            contextlib.closing(Subscriber(broker.port)) as heard,
            spawned(config, folder / "log.txt", NUMBA_CACHE_DIR=str(folder / "cache")) as process,
        ):
            until(lambda: is_up(heard), 600)
            time.sleep(2)
            yield f"peak memory, one VGA camera with MQTT, {start}", f"{megabytes(process, 'VmHWM'):.0f} MB", "300 MB"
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
    unit.write_text(UNIT.read_text().replace("/opt/sparsecade/current/bin/sparsecade", sys.executable))
    report = subprocess.run(["systemd-analyze", "security", "--offline=true", unit], capture_output=True, text=True)
    yield "`systemd-analyze security`, exposure", re.search(r"level for \S+ (\S+)", report.stdout)[1], "2.5 or less"
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    yield "`systemd-analyze verify`", (verified.stdout + verified.stderr).strip() or "clean", "clean"


def figures(data: Path, folder: Path, broker: Broker) -> None:
    clip, config = data / "video/corridor.mp4", folder / "config.toml"
    with contextlib.closing(Replay(clip, fps=30)) as camera:
        config.write_text(f'cameras.door.source = "{camera.url}"\nmqtt = {{host = "127.0.0.1", port = {broker.port}}}')
        rows = itertools.chain(
            count_events(data),
            overhead(clip, folder, broker),
            latency(camera, config, broker),
            memory_and_recovery(camera, config, broker, folder),
            exposure(folder),
        )
        print_table(("service", "measured", "target"), rows)


def soak(data: Path, folder: Path, broker: Broker, minutes: float) -> None:
    """Every output on, a VGA stream as fast as it is read, and one fault after another."""
    camera, hook, port = Replay(data / "video/corridor.mp4", fps=2000), Receiver(), free_port()
    config, log, shots = folder / "config.toml", folder / "log.txt", folder / "snapshots"
    text = f"""
        mqtt = {{host = "127.0.0.1", port = {broker.port}}}
        webhook = {{url = "{hook.url}", timeout = 1}}
        snapshots = {{folder = "{shots}", megabytes = 2}}
        preview.port = {port}
        [cameras.door]
        source = "{camera.url}"
        timeout = 3
        zones.all.polygon = [[0, 0], [1, 0], [1, 1], [0, 1]]
    """
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path: str) -> bytes:
        with contextlib.suppress(OSError), opener.open(f"http://127.0.0.1:{port}/{path}", timeout=30) as answer:
            return answer.read()
        return b""

    def reload(new: str) -> None:
        config.write_text(new)
        process.send_signal(signal.SIGHUP)

    def switch(thing: object, name: str, value: object) -> tuple[Callable, Callable]:
        return lambda: setattr(thing, name, value), lambda: setattr(thing, name, None)

    faults = [
        *(switch(camera, "fault", fault) for fault in ("stall", "end", "garbage")),
        switch(camera, "small", True),
        switch(hook, "hangs", True),
        (broker.stop, broker.start),
        (lambda: reload("broken ="), lambda: reload(text)),
        (lambda: reload(text.replace("port =", "max_delay = 9, port =", 1) + "min_size = 30"), lambda: reload(text)),
    ]
    config.write_text(text)
    unit_environment = dict(pair.split("=") for pair in re.search(r"Environment=\S+ (.*)", UNIT.read_text())[1].split())
    print("| minute | faults so far | memory, MB | threads | descriptors | events so far |\n|---|---|---|---|---|---|")
    with spawned(config, log, **unit_environment) as process:
        until(lambda: get("picture?camera=door"), 600)
        started, count = time.monotonic(), 0
        while (minute := (time.monotonic() - started) / 60) < minutes:
            for step in itertools.chain.from_iterable(faults):
                step()
                for _ in range(5):
                    get("picture?camera=door")
                    time.sleep(1)
            count += len(faults)
            until(lambda: get("health"), 120)
            calm = []
            for _ in range(10):  # the least of ten looks, since a snapshot or a POST holds a descriptor for a moment
                calm.append((status(process, "Threads"), len(list(Path(f"/proc/{process.pid}/fd").iterdir()))))
                time.sleep(0.2)
            threads, descriptors = np.min(calm, axis=0)
            events = log.with_suffix(".jsonl").read_bytes().count(b"\n")
            minute = (time.monotonic() - started) / 60
            row = f"{minute:.1f} | {count} | {megabytes(process, 'VmRSS'):.1f} | {threads} | {descriptors} | {events}"
            print(f"| {row} |", flush=True)
    kinds = Counter(json.loads(line)["event"] for line in log.with_suffix(".jsonl").read_text().splitlines())
    print(f"\nExit status {process.returncode}. Events: {', '.join(f'{n} `{kind}`' for kind, n in kinds.items())}.")
    lines = log.read_text().splitlines()
    used = sum(path.stat().st_size for path in shots.iterdir()) / 1e6
    print(
        f"The log has {len(lines)} lines, {sum(line.startswith('reload') for line in lines)} of them answers to SIGHUP."
    )
    print(f"Tracebacks: {sum('Traceback' in line for line in lines)}. Snapshots: {used:.1f} MB of 2.")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--soak", type=float, metavar="MINUTES")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, data = Path(name), arguments.data.resolve()
        broker = Broker(folder).start()
        try:
            soak(data, folder, broker, arguments.soak) if arguments.soak else figures(data, folder, broker)
        finally:
            broker.stop()


if __name__ == "__main__":
    main()
