"""A config made ready to run. Everything that can fail is done here, before anything that runs is touched."""

from typing import NamedTuple

from numba.core.event import install_timer

from sparsecade.errors import InputError
from sparsecade.service.config import UNNAMED, Config
from sparsecade.service.hub import Hub, Outputs
from sparsecade.service.logs import log
from sparsecade.service.people import PeopleFile
from sparsecade.service.setup import CameraSetup
from sparsecade.service.tables import dotted


class Parts(NamedTuple):
    config: Config
    cameras: dict[str, CameraSetup]
    outputs: Outputs
    people: PeopleFile | None


def prepare(config: Config, hub: Hub, earlier: Parts | None) -> Parts:
    """Load the models and compile the kernels. What is unchanged is taken over from the `earlier` parts."""
    outputs = hub.prepare(config)
    with install_timer("numba:compile", _report_compilation):
        people = _people(config, earlier.people if earlier else None)
        cameras = {
            name: _camera(name, config, earlier.cameras.get(name) if earlier else None) for name in config.cameras
        }
    return Parts(config, cameras, outputs, people)


def _people(config: Config, earlier: PeopleFile | None) -> PeopleFile | None:
    if config.recognition is None:
        return None
    if earlier and earlier.settings == config.recognition:
        return earlier
    try:
        return PeopleFile(config.recognition)
    except InputError as error:
        raise InputError(f"recognition.people: {error}") from error


def _camera(name: str, config: Config, earlier: CameraSetup | None) -> CameraSetup:
    try:
        setup = CameraSetup(name, config.cameras[name], config.device.full_id)
    except InputError as error:
        if list(config.cameras) == [UNNAMED]:
            raise
        raise InputError(f"{dotted(('cameras', name))}: {error}") from error
    if earlier and earlier.is_like(setup):
        return earlier
    setup.pipeline.warm_up()
    return setup


def _report_compilation(seconds: float) -> None:
    log.info("Compiled the kernels in %.0f s. This happens once, unless their cache cannot be written.", seconds)
