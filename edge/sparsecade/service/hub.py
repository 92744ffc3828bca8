"""Hands each event, and each change of presence, to the outputs of the present config."""

import threading
import time
from collections.abc import Callable, Container, Mapping

import numpy as np

from sparsecade.errors import InputError, MissingExtraError
from sparsecade.service.config import OUTPUTS, Config
from sparsecade.service.events import Event, Parcel, Presence
from sparsecade.service.outputs.base import Output
from sparsecade.service.outputs.printer import Printer
from sparsecade.service.preview.view import View

CLOSE_SECONDS = 5.0

# For each output, the settings that it was made from.
Outputs = dict[str, tuple[object, Output]]


class Hub:
    """Cameras call `publish` and `show` from their own threads."""

    def __init__(self, printer: Printer, health: Callable[[], dict], view: Callable[[str], View | None]) -> None:
        self.printer = printer
        self._health, self._view = health, view
        self._outputs: Outputs = {}
        self._presence: Mapping[str, Presence] = {}
        self._naming = False
        self._lock = threading.Lock()

    def prepare(self, config: Config) -> Outputs:
        """The outputs of a config: the running ones where nothing has changed, else new ones, not yet started."""
        outputs: Outputs = {"stdout": (None, self.printer)}
        for name in OUTPUTS:
            if (settings := getattr(config, name)) is not None:
                key, running = (settings, config.device), self._outputs.get(name)
                outputs[name] = running if running and running[0] == key else (key, self._make(name, config))
        return outputs

    def switch(self, outputs: Outputs, naming: bool) -> None:
        """Go over to prepared outputs."""
        old, new = self._running(), [output for _, output in outputs.values()]
        with self._lock:
            self._outputs, self._naming = outputs, naming
            self._show()
        _close([output for output in old if output not in new])
        for output in new:
            if output not in old:
                output.start()

    def publish(self, event: Event, image: np.ndarray | None = None) -> None:
        with self._lock:
            for name, (_, output) in self._outputs.items():
                output.put(Parcel(event, image if name == "snapshots" else None))

    def show(self, camera: str, seen: Presence) -> None:
        with self._lock:
            self._presence = {**self._presence, camera: seen}
            self._show()

    def keep_cameras(self, cameras: Container[str]) -> None:
        with self._lock:
            self._presence = {name: seen for name, seen in self._presence.items() if name in cameras}

    def keep_names(self, names: Container[object]) -> None:
        for output in self._running():
            output.keep_names(names)

    def catch_up(self, timeout: float) -> bool:
        """Whether the local outputs have caught up within the time."""
        local = (output for output in self._running() if output.name in ("stdout", "snapshots"))
        return all(output.catch_up(timeout) for output in local)

    def health(self) -> dict[str, dict[str, object]]:
        return {output.name: output.health() for output in self._running()}

    def close(self) -> None:
        _close(self._running())

    def _running(self) -> list[Output]:
        return [output for _, output in self._outputs.values()]

    def _show(self) -> None:
        for output in self._running():
            output.show(self._presence, self._naming)

    def _make(self, name: str, config: Config) -> Output:
        """Each is imported only when it is asked for: a plain install lacks the libraries of two."""
        settings = getattr(config, name)
        try:
            if name == "mqtt":
                from sparsecade.service.outputs.mqtt import MqttOutput

                return MqttOutput(settings, config.device.full_id, config.device.name, self._health)
            if name == "preview":
                from sparsecade.service.preview.server import Preview

                return Preview(settings, self._health, self._view)
            if name == "webhook":
                from sparsecade.service.outputs.webhook import WebhookOutput

                return WebhookOutput(settings)
            from sparsecade.service.outputs.snapshots import SnapshotOutput

            return SnapshotOutput(settings)
        except ModuleNotFoundError as error:
            raise MissingExtraError("MQTT" if name == "mqtt" else f"The {name}", "service") from error
        except InputError as error:
            raise InputError(f"{name}.{error}") from error


def _close(outputs: list[Output]) -> None:
    deadline = time.monotonic() + CLOSE_SECONDS
    for output in outputs:
        output.close()
    for output in outputs:
        output.join(max(0.0, deadline - time.monotonic()))
        output.abandon()
