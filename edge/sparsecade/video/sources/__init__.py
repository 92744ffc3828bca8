"""Where frames come from: a video file, a V4L2 camera, a network stream or a Raspberry Pi camera."""

import os
import re
from pathlib import Path
from typing import Any

from sparsecade.video.sources.base import EndOfSource, Frame, Options, Source, SourceError
from sparsecade.video.sources.capture import NetworkStream, V4L2Camera
from sparsecade.video.sources.files import VideoFile
from sparsecade.video.sources.live import LiveSource
from sparsecade.video.sources.passwords import public_name
from sparsecade.video.sources.pi import PiCamera

__all__ = ["EndOfSource", "Frame", "Options", "Source", "SourceError", "is_live", "open_source", "public_name"]

_LIVE: dict[str, type[LiveSource]] = {
    r"pi(:[0-9])?": PiCamera,
    r"[0-9]{1,3}|/dev/(video|v4l/).*": V4L2Camera,
    r"[a-z][a-z0-9+]+://.*": NetworkStream,
}


def _kind(spec: str) -> type[Source]:
    if os.path.isfile(spec) or os.path.isdir(spec):  # noqa: PTH112, PTH113 (Path raises on a long URL)
        return VideoFile
    for pattern, kind in _LIVE.items():
        if re.fullmatch(pattern, spec, re.IGNORECASE | re.DOTALL):
            return kind
    return V4L2Camera if os.path.realpath(spec).startswith("/dev/video") else VideoFile


def is_live(spec: str | int | Path) -> bool:
    """Whether `spec` names a camera or a stream."""
    return _kind(str(spec)).live


def open_source(spec: str | int | Path, **options: Any) -> Source:
    """Open a file, `pi` or `pi:1`, a camera's number or device, or a URL. `Options` lists the options.

    A live source connects in the background, so its failure to open is raised by `read`.
    """
    return _kind(str(spec))(str(spec), Options(**options))
