"""The service's main thread: start, reload and stop the cameras and outputs."""

import gc
import os
import queue
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from numba.core.event import install_timer

from sparsecade.errors import InputError, SparsecadeError
from sparsecade.service.camera import Camera
from sparsecade.service.config import UNNAMED, Config
from sparsecade.service.hub import Hub, Outputs
from sparsecade.service.logs import describe, log
from sparsecade.service.outputs.printer import Printer
from sparsecade.service.people import PeopleFile
from sparsecade.service.preview.view import View
from sparsecade.service.systemd import Watchdog, notify
from sparsecade.service.tables import dotted

TICK_SECONDS = 0.5
STOP_SECONDS = 3.0


class _Parts(NamedTuple):
    config: Config
    cameras: dict[str, Camera]
    outputs: Outputs
    people: PeopleFile | None


class Service:
    """Making one checks the config, loads the models and compiles the kernels; `run` does the rest.

    `load` gives the config, at the start and again at each reload. Events are printed to `descriptor`.
    """

    def __init__(self, load: Callable[[], Config], descriptor: int = 1) -> None:
        self._load = load
        self._requests: queue.SimpleQueue[str] = queue.SimpleQueue()  # safe to fill from a signal handler
        self._watchdog = Watchdog()
        self._printer = Printer(descriptor)
        self._hub = Hub(self._printer, self.health, self.view)
        self._cameras: dict[str, Camera] = {}
        self._people: PeopleFile | None = None
        self._reload_error: str | None = None
        self._started = time.monotonic()
        self._first: _Parts | None = self._prepare()
        self.config = self._first.config
        self._device = self.config.device.full_id

    def stop(self) -> None:
        self._requests.put("stop")

    def reload(self) -> None:
        self._requests.put("reload")

    def handle_signals(self) -> None:
        """Stop on SIGTERM and SIGINT. Reload on SIGHUP, unless it means that the terminal has closed."""
        had_terminal = os.isatty(2)
        signal.signal(signal.SIGTERM, lambda *_: self.stop())
        signal.signal(signal.SIGINT, lambda *_: self.stop())
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: self.stop() if had_terminal and not os.isatty(2) else self.reload())

    def run(self) -> None:
        """Work until stopped, or until every source has ended. InputError afterwards if a file could not be read."""
        assert self._first is not None, "a service runs once"
        try:
            self._switch(self._first)
            self._first = None
            notify(READY=1)
            self._supervise()
        finally:
            notify(STOPPING=1)
            self._stop_cameras(list(self._cameras.values()), "shutdown")
            self._hub.close()
        if errors := [camera.error for camera in self._cameras.values() if camera.state == "failed"]:
            raise InputError("; ".join(errors))
        if self._printer.failed and not any(camera.live for camera in self._cameras.values()):
            raise SparsecadeError(f"{self._printer.failed} events could not be printed")

    def health(self) -> dict:
        """The health report. `problems` is empty when all is well."""
        cameras = {name: camera.health() for name, camera in self._cameras.items()}
        outputs, people = self._hub.health(), self._people
        errors = {f"camera {name}": report["error"] for name, report in cameras.items()}
        errors |= {name: report["error"] for name, report in outputs.items()}
        errors |= {"recognition": people and people.error, "reload": self._reload_error}
        return {
            "problems": [f"{part}: {error}" for part, error in errors.items() if error],
            "device": self._device,
            "uptime": round(time.monotonic() - self._started),
            "dropped_events": sum(report.get("dropped", 0) for report in outputs.values()),
            "cameras": cameras,
            "outputs": outputs,
            "people": people and len(people.names),
        }

    def view(self, camera: str) -> View | None:
        """A camera's latest frame, while it is up."""
        found = self._cameras.get(camera)
        return found.view if found else None

    def _supervise(self) -> None:
        told = ""
        while not self._is_done():
            if (status := self._status()) != told:
                notify(STATUS=(told := status))
            try:
                request = self._requests.get(timeout=TICK_SECONDS)
            except queue.Empty:
                request = None
            if request == "stop":
                return
            if request == "reload":
                self._reload()
            if self._people and self._people.refresh():
                self._share_people()

    def _is_done(self) -> bool:
        if self._printer.reader_left:
            return True
        ended = all(camera.state in ("ended", "failed") for camera in self._cameras.values())
        return ended and self._hub.catch_up(TICK_SECONDS)

    def _status(self) -> str:
        health = self.health()
        up = sum(camera["state"] == "up" for camera in health["cameras"].values())
        dropped = [f"{health['dropped_events']} events dropped"] if health["dropped_events"] else []
        return "; ".join([f"{up} of {len(self._cameras)} cameras up", *health["problems"], *dropped])

    def _reload(self) -> None:
        notify(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)
        try:
            parts = self._prepare()
        except (SparsecadeError, OSError) as error:
            self._reload_error = f"the old config stays in use: {describe(error)}"
            log.error("reload: %s", self._reload_error)
        else:
            self._switch(parts)
            self._reload_error = None
            log.info("reload: the new config is in use")
        gc.collect()  # a replaced camera holds its buffers in a cycle, and a quiet service seldom collects
        notify(READY=1)

    def _prepare(self) -> _Parts:
        """Everything that can fail, done before anything that runs is touched."""
        config = self._load()
        outputs = self._hub.prepare(config)
        with install_timer("numba:compile", _report_compilation):
            people = self._prepare_people(config)
            cameras = {name: self._prepare_camera(name, config) for name in config.cameras}
        return _Parts(config, cameras, outputs, people)

    def _prepare_people(self, config: Config) -> PeopleFile | None:
        if config.recognition is None:
            return None
        if self._people and self._people.settings == config.recognition:
            return self._people
        try:
            return PeopleFile(config.recognition)
        except InputError as error:
            raise InputError(f"recognition.people: {error}") from error

    def _prepare_camera(self, name: str, config: Config) -> Camera:
        """A camera whose settings and model are unchanged goes on running, and so keeps its tracks."""
        try:
            new = Camera(name, config.cameras[name], config.device.full_id, self._hub, self._watchdog, self._wake)
        except InputError as error:
            if list(config.cameras) == [UNNAMED]:
                raise
            raise InputError(f"{dotted(('cameras', name))}: {error}") from error
        old = self._cameras.get(name)
        if old and (old.settings, old.model, old.device) == (new.settings, new.model, new.device):
            return old
        if old and old.state == "lost":
            new.state = "lost"  # so that its `camera_lost` gets a `camera_back`
        return new

    def _switch(self, parts: _Parts) -> None:
        old = list(self._cameras.values())
        self._stop_cameras([camera for camera in old if camera not in parts.cameras.values()], "reload")
        self.config, self._cameras, self._people = parts.config, parts.cameras, parts.people
        self._device = self.config.device.full_id
        self._printer.names = bool(self._people and self._people.settings.print_names)
        self._share_people()
        self._hub.keep_cameras(self._cameras)
        self._hub.switch(parts.outputs, naming=self._people is not None)
        for camera in self._cameras.values():
            if camera not in old:
                camera.start()

    def _share_people(self) -> None:
        for camera in self._cameras.values():
            camera.use_people(self._people)
        self._hub.keep_names(self._people.names if self._people else ())

    def _stop_cameras(self, cameras: list[Camera], reason: str) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        for camera in cameras:
            camera.stop(reason)
        for camera in cameras:
            camera.join(max(0.0, deadline - time.monotonic()))

    def _wake(self) -> None:
        self._requests.put("look")


def _report_compilation(seconds: float) -> None:
    log.info("Compiled the kernels in %.0f s. This happens once, unless their cache cannot be written.", seconds)
