"""Where frames come from: a video file, a V4L2 camera, a network stream or a Raspberry Pi camera."""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from sparsecade.video.sources.base import EndOfSource, LoginRefused, Options, Source, SourceError
from sparsecade.video.sources.frames import Frame
from sparsecade.video.sources.passwords import public_name

__all__ = [
    "EndOfSource",
    "Frame",
    "LoginRefused",
    "Options",
    "Source",
    "SourceError",
    "is_live",
    "open_source",
    "public_name",
]

# Each is imported on first use, so that photos and cameras do not pay for loading FFmpeg.
_FILE, _V4L2 = ("files", "VideoFile"), ("v4l2", "V4L2Camera")
_LIVE = {
    r"pi(:[0-9])?": ("pi", "PiCamera"),
    r"[0-9]{1,3}|/dev/(video|v4l/).*": _V4L2,
    r"[a-z][a-z0-9+]+://.*": ("network", "NetworkStream"),
}


def _kind(spec: str) -> tuple[str, str]:
    """The module and the class that read it."""
    if os.path.isfile(spec) or os.path.isdir(spec):  # noqa: PTH112, PTH113 (Path raises on a long URL)
        return _FILE
    for pattern, kind in _LIVE.items():
        if re.fullmatch(pattern, spec, re.IGNORECASE | re.DOTALL):
            return kind
    return _V4L2 if os.path.realpath(spec).startswith("/dev/video") else _FILE


def is_live(spec: str | int | Path) -> bool:
    """Whether `spec` names a camera or a stream."""
    return _kind(str(spec)) != _FILE


def open_source(spec: str | int | Path, **options: Any) -> Source:
    """Open a file, `pi` or `pi:1`, a camera's number or device, or a URL. `Options` lists the options.

    A live source connects in the background, so its failure to open is raised by `read`.
    """
    module, name = _kind(str(spec))
    return getattr(import_module(f"{__name__}.{module}"), name)(str(spec), Options(**options))
