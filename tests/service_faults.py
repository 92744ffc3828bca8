"""A real service under random faults, and the check that none lost an event: for the fault test and the soak."""

import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter

from service_peers import PATIENCE, Broker, Receiver, Relay, Subscriber, retained, until

OUTAGES = ("broker_down", "broker_deaf", "webhook_down", "webhook_fails", "webhook_hangs", "camera_ends")
RELOADS = ("wrong_port", "broken_config", "other_camera")
RESTARTS = ("kill", "kill", "terminate")


def unpaired(events):
    """The ends that had no start, the starts that came twice, and those that never ended."""
    inside, wrong = {}, []
    for event in events:
        if event["event"] in ("enter", "leave", "zone_enter", "zone_leave"):
            key = (event["camera"], event["track"], event["zone"] if "zone" in event["event"] else None)
            if (inside.pop(key, None) is None) == event["event"].endswith("leave"):
                wrong.append(event)
            if event["event"].endswith("enter"):
                inside[key] = event
    return wrong + list(inside.values())


def without_repeats(events):
    """In the order of first arrival, as a receiver that goes by `id` has them."""
    return list({event["id"]: event for event in events}.values())


class FaultRun:
    """`sparsecade run` on a camera, with a broker and a webhook behind networks that can fail.

    `more` is added to the top of the config.
    """

    def __init__(self, folder, camera, seed, more="", **environment):
        self.faults, self.random = Counter(), random.Random(seed)
        self.log, self._printed, self._config = folder / "log.txt", folder / "events.jsonl", folder / "config.toml"
        self._camera, self._environment = camera, os.environ | environment | {"XDG_STATE_HOME": str(folder / "state")}
        self._stack = stack = contextlib.ExitStack()
        self._broker = Broker(folder).start()
        stack.callback(self._broker.stop)
        self._heard, self._hook = Subscriber(self._broker.port), Receiver()
        self._to_broker, self._to_hook = Relay(self._broker.port), Relay(self._hook.server_port)
        self._nowhere = Relay(self._broker.port)
        self._nowhere.down = True
        for peer in (self._heard, self._hook, self._to_broker, self._to_hook, self._nowhere):
            stack.callback(peer.close)
        self._text = f"""
            {more}
            mqtt = {{host = "127.0.0.1", port = {self._to_broker.port}, max_delay = 2}}
            webhook = {{url = "http://127.0.0.1:{self._to_hook.port}", timeout = 1, max_delay = 2}}
            [cameras.door]
            source = "{camera.url}"
            lifetime = 0.8
            zones.left.polygon = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
            zones.right.polygon = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
            lines.middle.points = [[0.5, 0], [0.5, 1]]
            lines.flat.points = [[0, 0.5], [1, 0.5]]
        """
        self._config.write_text(self._text)
        stack.callback(lambda: (self.process.kill(), self.process.wait()))
        self._start()

    def close(self):
        self._stack.close()

    def printed(self):
        return [json.loads(line) for line in self._printed.read_text().split("\n")[:-1]]

    def suffer(self, outages, interruption, seconds):
        """Let some outages and reloads overlap, with a restart or nothing in the middle of them."""
        with contextlib.ExitStack() as repairs:
            for name in outages:
                repairs.enter_context(self._fault(name))
            time.sleep(self.random.uniform(0, seconds))
            if interruption:
                self._stop(interruption)
                self._config.write_text(self._text)
                self._start()
            time.sleep(self.random.uniform(0, seconds))
        self.faults.update([*outages, *filter(None, [interruption])])

    def finish(self):
        """Let everything arrive, stop the service, and return what is wrong."""
        self._await_delivery()
        self._stop("terminate")
        if not self._has_all():  # a stop waits for a few seconds only
            self._start()
            self._await_delivery()
            self._stop("terminate")
        with contextlib.suppress(AssertionError):
            until(self._has_all, 10)
        events = without_repeats(self.printed())
        order = [event["id"] for event in events]
        wrong = [f"unpaired: {event}" for event in unpaired(events)]
        outages = [event["event"] for event in events if event["event"].startswith("camera")]
        wrong += [f"two `{one}` in a row" for one, other in itertools.pairwise(outages) if one == other]
        for name, got in self.received().items():
            if (ids := [event["id"] for event in without_repeats(got)]) != order:
                wrong.append(f"{name}: {len(set(order) - set(ids))} of {len(order)} events missing, or another order")
        crossings = Counter(event["direction"] for event in events if event["event"] == "cross")
        states = retained(self._broker.port)
        for direction in ("left", "right", "up", "down"):
            [total] = [text for topic, text in states.items() if topic.endswith(f"/{direction}/total")]
            if int(total) != crossings[direction]:
                wrong.append(f"the total for `{direction}` is {total}, after {crossings[direction]} crossings")
        return wrong + ["a traceback in the log"] * ("Traceback" in self.log.read_text())

    def received(self):
        return {"mqtt": self._heard.all_events(), "webhook": list(self._hook.accepted)}

    def _has_all(self, events=None):
        wanted = {event["id"] for event in events or self.printed()}
        return all(wanted <= {event["id"] for event in got} for got in self.received().values())

    def _await_delivery(self):
        events = self.printed()
        with contextlib.suppress(AssertionError):
            until(lambda: time.sleep(0.2) or self._has_all(events))

    def _start(self):
        visits = self._camera.visits
        with self._printed.open("ab") as out, self.log.open("ab") as err:
            command = [sys.executable, "-m", "sparsecade", "run", "--config", self._config]
            self.process = subprocess.Popen(command, stdout=out, stderr=err, env=self._environment)
        until(lambda: self._camera.visits > visits or self.process.poll() is not None, 600)

    def _stop(self, how):
        getattr(self.process, how)()
        assert self.process.wait(PATIENCE) == (-signal.SIGKILL if how == "kill" else 0), self.log.read_text()
        time.sleep(0.1)  # for the camera to count a last visit

    def _reload(self, text):
        self._config.write_text(text)
        self.process.send_signal(signal.SIGHUP)

    @contextlib.contextmanager
    def _fault(self, name):
        configs = {
            "wrong_port": self._text.replace(f"port = {self._to_broker.port}", f"port = {self._nowhere.port}"),
            "broken_config": "broken =",
            "other_camera": self._text + "min_size = 30",
        }
        switches = {
            "broker_down": (self._to_broker, "down", True),
            "broker_deaf": (self._to_broker, "deaf", True),
            "webhook_down": (self._to_hook, "down", True),
            "webhook_fails": (self._hook, "status", 503),
            "webhook_hangs": (self._hook, "hangs", True),
            "camera_ends": (self._camera, "fault", "end"),
        }
        if name in configs:
            self._reload(configs[name])
            yield
            self._reload(self._text)
        else:
            peer, attribute, value = switches[name]
            sound = getattr(peer, attribute)
            setattr(peer, attribute, value)
            yield
            setattr(peer, attribute, sound)
