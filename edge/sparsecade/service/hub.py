"""Hands each event, and each change of presence, to the outputs of the present config."""

import threading
import time
from collections.abc import Callable, Container, Mapping, Sequence

from sparsecade.detect.detector import Detector
from sparsecade.pipeline import Observation
from sparsecade.service.board import StatusBoard
from sparsecade.service.config import Config
from sparsecade.service.events import Event, Features, Presence
from sparsecade.service.outputs.base import Output
from sparsecade.service.outputs.factory import Wiring, make_output
from sparsecade.service.state.outbox import Outbox
from sparsecade.video.sources import Frame

CLOSE_SECONDS = 5.0
SWITCH_SECONDS = 2.0  # for an output that a reload replaces. Its successor delivers what it leaves.
_PACE_SECONDS = 0.002

# Each output under the settings that it was made from.
Outputs = dict[object, Output]


class Hub:
    """Cameras call `publish`, `observe` and `show` from their own threads."""

    def __init__(self, stdout: Output, outbox: Outbox, on_pause: Callable[[str, bool], None]) -> None:
        self.outbox, self.board = outbox, StatusBoard()
        self._stdout = stdout
        self._wiring = Wiring(outbox, self.board, self._show_picture, on_pause)
        self._outputs: Outputs = {}
        self._presence: Mapping[str, Presence] = {}
        self._features = Features()
        self._lock = threading.Lock()

    @property
    def running(self) -> list[Output]:
        return list(self._outputs.values())

    def prepare(self, config: Config) -> Outputs:
        """The outputs of a config: the running ones where nothing has changed, else new ones, not yet started."""
        outputs: Outputs = {None: self._stdout}
        for table, settings in config.outputs().items():
            key = table, repr(settings), config.device
            outputs[key] = self._outputs.get(key) or make_output(table, settings, config.device, self._wiring)
        return outputs

    def switch(self, outputs: Outputs, cameras: Container[str], features: Features) -> None:
        """Go over to prepared outputs, and forget all other cameras."""
        old, new = self.running, list(outputs.values())
        with self._lock:
            self._presence = {name: seen for name, seen in self._presence.items() if name in cameras}
            self.outbox.serve({*self.outbox.outputs, *(output.name for output in new if output.uses_outbox)})
            self._outputs, self._features = outputs, features
            self._show()
        _close([output for output in old if output not in new], SWITCH_SECONDS)
        self.outbox.serve([output.name for output in new if output.uses_outbox])
        for output in new:
            if output not in old:
                output.start()

    def publish(self, events: Sequence[Event], frame: Frame | None = None) -> None:
        with self._lock:
            final = self.outbox.put(events)
            for output in self.running:
                output.put(final, frame)

    def observe(self, camera: str, seen: Observation, detectors: Sequence[Detector]) -> None:
        for output in self.running:
            output.observe(camera, seen, detectors)

    def show(self, camera: str, seen: Presence) -> None:
        with self._lock:
            self._presence = {**self._presence, camera: seen}
            self._show()

    def keep_names(self, names: Container[object]) -> None:
        self.outbox.keep_names(names)
        for output in self.running:
            output.keep_names(names)

    def catch_up(self, timeout: float) -> bool:
        """Whether, within the time, the outputs that set a video file's pace have caught up or failed."""
        deadline = time.monotonic() + timeout
        while any(output.paces_recordings and not output.error and output.waiting() for output in self.running):
            if time.monotonic() >= deadline:
                return False
            time.sleep(_PACE_SECONDS)
        return True

    def close(self) -> None:
        _close(self.running, CLOSE_SECONDS)

    def _show(self) -> None:
        for output in self.running:
            output.show(self._presence, self._features)

    def _show_picture(self, camera: str, jpeg: bytes) -> None:
        for output in self.running:
            output.show_picture(camera, jpeg)


def _close(outputs: list[Output], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for output in outputs:
        output.close()
    for output in outputs:
        output.join(max(0.0, deadline - time.monotonic()))
