"""The output for each table of the config. Those with libraries of their own are imported only when asked for."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from sparsecade.errors import InputError, MissingExtraError
from sparsecade.service import config
from sparsecade.service.board import StatusBoard
from sparsecade.service.outputs.base import Output
from sparsecade.service.outputs.snapshots import SnapshotOutput
from sparsecade.service.state.outbox import Outbox


class Wiring(NamedTuple):
    """What outputs read from, and where they leave what they make or receive."""

    outbox: Outbox
    board: StatusBoard
    on_picture: Callable[[str, bytes], None]  # a camera's name, and a JPEG
    on_pause: Callable[[str, bool], None]  # a camera's name, and whether it is to be paused


def make_output(table: str, settings: object, device: config.DeviceTable, wiring: Wiring) -> Output:
    """The output, not yet started."""
    try:
        return _make(settings, device, wiring)
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"[{table}]", "service") from error
    except InputError as error:
        raise InputError(f"{table}.{error}") from error


@functools.singledispatch
def _make(settings: object, device: config.DeviceTable, wiring: Wiring) -> Output:
    raise NotImplementedError(type(settings))


@_make.register
def _mqtt(settings: config.Mqtt, device: config.DeviceTable, wiring: Wiring) -> Output:
    from sparsecade.service.outputs.mqtt.output import MqttOutput

    return MqttOutput(settings, device, wiring.outbox, wiring.board, wiring.on_pause)


@_make.register
def _webhook(settings: config.Webhook, device: config.DeviceTable, wiring: Wiring) -> Output:
    from sparsecade.service.outputs.webhook import WebhookOutput

    return WebhookOutput(settings, wiring.outbox)


@_make.register
def _snapshots(settings: config.Snapshots, device: config.DeviceTable, wiring: Wiring) -> Output:
    return SnapshotOutput(settings, wiring.on_picture)


@_make.register
def _uncertain_frames(settings: config.UncertainFrames, device: config.DeviceTable, wiring: Wiring) -> Output:
    from sparsecade.service.outputs.uncertain_frames import UncertainFrameOutput

    return UncertainFrameOutput(settings)


@_make.register
def _preview(settings: config.Preview, device: config.DeviceTable, wiring: Wiring) -> Output:
    from sparsecade.service.preview.server import PreviewServer

    return PreviewServer(settings, wiring.board)
