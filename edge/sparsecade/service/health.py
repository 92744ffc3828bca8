"""The health report, and the line that `systemctl status` shows of it."""

from collections.abc import Iterable, Mapping
from typing import Any

from sparsecade.service.camera import CameraWorker
from sparsecade.service.outputs.base import Output
from sparsecade.service.secrets import redact


def health_report(
    cameras: Iterable[CameraWorker], outputs: list[Output], errors: Mapping[str, str | None], **more: object
) -> dict[str, Any]:
    """`errors` are those of the service's other parts. The report's `problems` is empty when all is well."""
    of_cameras = {camera.name: camera.health() for camera in cameras}
    of_outputs = {output.name: output.health() for output in outputs}
    problems = [(f"camera {name}", report["error"]) for name, report in of_cameras.items()]
    problems += [(output.name, problem) for output in outputs for problem in output.problems()]
    return {
        "problems": [f"{part}: {redact(error)}" for part, error in (*problems, *errors.items()) if error],
        "queued_events": max((report.get("queued", 0) for report in of_outputs.values()), default=0),
        "cameras": of_cameras,
        "outputs": of_outputs,
        **more,
    }


def status_line(health: Mapping[str, Any]) -> str:
    states = [camera["state"] for camera in health["cameras"].values()]
    paused = [f"{states.count('paused')} paused"] if "paused" in states else []
    dropped = [f"{health['dropped_events']} events dropped"] if health["dropped_events"] else []
    return "; ".join([f"{states.count('up')} of {len(states)} cameras up", *paused, *health["problems"], *dropped])
