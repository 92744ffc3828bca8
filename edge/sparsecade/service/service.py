"""The service's main thread: start, reload and stop the cameras and outputs."""

import contextlib
import gc
import os
import queue
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from sparsecade.errors import InputError, SparsecadeError
from sparsecade.service.background import in_background
from sparsecade.service.camera import CameraWorker
from sparsecade.service.config import Config
from sparsecade.service.events import Features
from sparsecade.service.health import health_report, status_line
from sparsecade.service.hub import Hub
from sparsecade.service.logs import describe, log
from sparsecade.service.outputs.base import EventOutput
from sparsecade.service.outputs.stdout import StandardOutput
from sparsecade.service.parts import Parts, prepare
from sparsecade.service.preview.latest import LatestFrame
from sparsecade.service.state.instance import Instance
from sparsecade.service.state.outbox import Outbox
from sparsecade.service.systemd import Watchdog, answer_reload, notify
from sparsecade.video.sources import is_live
from sparsecade.wording import counted

TICK_SECONDS = 0.25
STOP_SECONDS = 2.0
DRAIN_SECONDS = 10.0  # after a recording's end, for which an output may deliver nothing before it is given up


def check(config: Config) -> None:
    """Load the config's models and compile the kernels, with no other effect. SparsecadeError for a fault."""
    outbox = Outbox()
    prepare(config, Hub(StandardOutput(outbox), outbox, on_pause=lambda *_: None), None)


class Service:
    """Making one checks the config, loads the models and compiles the kernels; `run` does the rest.

    `load` gives the config, at the start and again at each reload, and `path` is its file. Events are printed to
    `descriptor`. A service that has only recordings keeps no state.
    """

    def __init__(self, load: Callable[[], Config], descriptor: int = 1, path: Path | None = None) -> None:
        self._load = load
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()  # safe to fill from a signal handler
        self._stop_asked = self._reload_asked = False
        self._reloading: Future[Parts] | None = None
        self._reload_error: str | None = None
        self._watchdog = Watchdog()
        self._cameras: dict[str, CameraWorker] = {}
        self._started = time.monotonic()
        self._progress = (0, self._started)  # the events that waited after the recordings' end, and since when
        config = load()
        self._instance = Instance(config, path, any(is_live(camera.source) for camera in config.cameras.values()))
        self._outbox = Outbox(self._instance.folder)
        self._stdout = StandardOutput(self._outbox, descriptor)
        self._hub = Hub(self._stdout, self._outbox, self.pause)
        try:
            self._parts = prepare(self._instance.identified(config), self._hub, None)
        except BaseException:
            self._instance.close()
            raise

    def stop(self) -> None:
        self._stop_asked = True
        self._look()

    def reload(self) -> None:
        """Requests that come while a reload is under way are served together, after it."""
        self._reload_asked = True
        self._look()

    def pause(self, camera: str, paused: bool) -> None:
        """Close a camera's source until further notice, or open it again."""
        if found := self._cameras.get(camera):
            found.paused = paused

    def handle_signals(self) -> None:
        """Stop on SIGTERM and SIGINT. Reload on SIGHUP, unless it means that the terminal has closed."""
        had_terminal = os.isatty(2)
        signal.signal(signal.SIGTERM, lambda *_: self.stop())
        signal.signal(signal.SIGINT, lambda *_: self.stop())
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: self.stop() if had_terminal and not os.isatty(2) else self.reload())

    def run(self) -> None:
        """Work until stopped, or until every source has ended. SparsecadeError afterwards if anything was lost."""
        try:
            self._switch(self._parts)
            notify(READY=1)
            self._supervise()
        finally:
            notify(STOPPING=1)
            self._stop_cameras(list(self._cameras.values()), "shutdown")
            self._hub.close()
            self._keep_state()
            lost = self._outbox.close()
            self._instance.close()
        self._report_losses(lost)

    def health(self) -> dict[str, Any]:
        outputs, people = self._hub.running, self._parts.people
        errors = {"outbox": self._instance.error or self._outbox.error, "recognition": people.error if people else None}
        dropped = sum(output.dropped for output in outputs if not output.uses_outbox) + self._outbox.dropped_in_all
        return health_report(
            self._cameras.values(),
            outputs,
            errors | {"reload": self._reload_error},
            device=self._parts.config.device.full_id,
            uptime=round(time.monotonic() - self._started),
            dropped_events=dropped,
            people=len(people.names) if people else None,
        )

    def view(self, camera: str) -> LatestFrame | None:
        """A camera's latest frame, while it is up."""
        return self._hub.board.frame(camera)

    def _look(self) -> None:
        self._wake.put(None)

    def _supervise(self) -> None:
        told = ""
        while not self._stop_asked and not self._is_done():
            self._follow_reload()
            if self._parts.people and self._parts.people.refresh():
                self._share_people()
            self._keep_state()
            self._hub.board.health = health = self.health()
            if (status := status_line(health)) != told:
                notify(STATUS=(told := status))
            with contextlib.suppress(queue.Empty):
                self._wake.get(timeout=TICK_SECONDS)

    def _is_done(self) -> bool:
        outputs = self._hub.running
        if self._stdout.reader_left and len(outputs) == 1:
            return True
        if not all(camera.state in ("ended", "failed") for camera in self._cameras.values()):
            return False
        if not self._hub.catch_up(TICK_SECONDS):
            return False
        if (waiting := sum(output.waiting() for output in outputs)) != self._progress[0]:
            self._progress = waiting, time.monotonic()
        return not waiting or time.monotonic() - self._progress[1] > DRAIN_SECONDS

    def _keep_state(self) -> None:
        """A service with other outputs goes on when standard output's reader has gone, and keeps nothing for it."""
        if self._stdout.reader_left and len(self._hub.running) > 1 and self._stdout.name in self._outbox.outputs:
            self._outbox.serve(self._outbox.outputs - {self._stdout.name})
        self._outbox.remember_paused(name for name, camera in self._cameras.items() if camera.paused)
        self._outbox.store()
        self._instance.save()

    def _report_losses(self, lost: int) -> None:
        if errors := [camera.error for camera in self._cameras.values() if camera.state == "failed"]:
            raise InputError("; ".join(errors))
        if self._stdout.reader_left and len(self._hub.running) == 1:
            raise SparsecadeError("standard output's reader has gone")
        recorded = not any(camera.live for camera in self._cameras.values())
        for output in self._hub.running:
            if isinstance(output, EventOutput) and (left := output.waiting()) and not lost:
                log.warning("%s: %s will be sent after the next start", output.name, counted(left, "event"))
            elif missing := (output.waiting() if lost else 0) + (output.failed + output.dropped if recorded else 0):
                cause = f" ({output.error})" if output.error else ""
                errors.append(f"{output.name}: {counted(missing, 'event')} not delivered{cause}")
        if errors:
            raise SparsecadeError("; ".join(errors))

    def _follow_reload(self) -> None:
        if self._reloading and self._reloading.done():
            done, self._reloading = self._reloading, None
            if error := done.exception():
                self._reload_error = f"the old config stays in use: {describe(error)}"
                log.error("reload: %s", self._reload_error)
            else:
                self._switch(done.result())
                self._reload_error = None
                log.info("reload: the new config is in use")
            del done, error
            gc.collect()  # a replaced camera holds its buffers in a cycle, and a quiet service seldom collects
            notify(READY=1)
            if not self._reload_asked:
                answer_reload(self._reload_error)
        if self._reload_asked and not self._reloading:
            self._reload_asked = False
            notify(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)
            self._reloading = in_background(
                lambda: prepare(self._instance.identified(self._load()), self._hub, self._parts), "reload"
            )
            self._reloading.add_done_callback(lambda _: self._look())

    def _switch(self, parts: Parts) -> None:
        """A camera whose settings and models are unchanged goes on running, and so keeps its tracks."""
        old = self._cameras
        kept = {name: camera for name, camera in old.items() if camera.setup is parts.cameras.get(name)}
        self._stop_cameras([camera for name, camera in old.items() if name not in kept], "reload")
        self._parts, config = parts, parts.config
        self._cameras = {name: kept.get(name) or self._new_camera(name, old.get(name)) for name in parts.cameras}
        self._instance.remember(config)
        self._stdout.names = bool(config.recognition and config.recognition.print_names)
        self._share_people()
        self._hub.board.health = self.health()
        features = Features(names=parts.people is not None, pictures=config.snapshots is not None)
        self._hub.switch(parts.outputs, self._cameras, features)
        if not old and (owed := self._outbox.after_crash()):
            self._hub.publish(owed)
        for name, camera in self._cameras.items():
            if name in kept:
                camera.retry_now()
            else:
                camera.start()

    def _new_camera(self, name: str, old: CameraWorker | None) -> CameraWorker:
        camera = CameraWorker(self._parts.cameras[name], self._hub, self._watchdog, self._look)
        paused = old.paused if old else name in self._outbox.paused
        camera.paused = paused and self._parts.config.mqtt is not None  # without the switch, nothing could resume it
        camera.owes_return = name in self._outbox.lost_cameras()
        if old and old.state == "lost":
            camera.state = "lost"  # the same outage goes on
        return camera

    def _share_people(self) -> None:
        people = self._parts.people
        for camera in self._cameras.values():
            camera.use_people(people)
        self._hub.keep_names(people.names if people else ())

    def _stop_cameras(self, cameras: list[CameraWorker], reason: str) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        for camera in cameras:
            camera.stop(reason)
        for camera in cameras:
            camera.join(max(0.0, deadline - time.monotonic()))
