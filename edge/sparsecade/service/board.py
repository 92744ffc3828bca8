"""Where the service posts its health report and the cameras their latest frames, for outputs to read."""

from collections.abc import Callable
from typing import Any

from sparsecade.service.preview.latest import LatestFrame


class StatusBoard:
    """A frame is posted as a function that makes it, so that nothing is converted to colour unless somebody looks."""

    def __init__(self) -> None:
        self.health: dict[str, Any] = {}
        self.frames: dict[str, Callable[[], LatestFrame]] = {}

    def frame(self, camera: str) -> LatestFrame | None:
        """A camera's latest frame, while it is up."""
        make = self.frames.get(camera)
        return make() if make else None
