"""A config made ready to run. Everything that can fail is done here, before anything that runs is touched."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError
from sparsecade.pipeline import Pipeline
from sparsecade.service.compilation import compiling_apart
from sparsecade.service.config import UNNAMED, Config
from sparsecade.service.hub import Hub, Outputs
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
    people = _people(config, earlier.people if earlier else None)
    cameras = {name: _camera(name, config, earlier.cameras.get(name) if earlier else None) for name in config.cameras}
    outputs = hub.prepare(config)  # last, so that their libraries take no memory while kernels are compiled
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
    compiling_apart(functools.partial(_warm_up, setup.pipeline.detectors))
    return setup


def _warm_up(detectors: Sequence[Detector]) -> None:
    Pipeline(detectors).warm_up()
