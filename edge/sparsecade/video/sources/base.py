"""The interface that all sources share."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sparsecade.errors import InputError, SparsecadeError
from sparsecade.io.orientation import CLOCKWISE
from sparsecade.video.sources.frames import Frame
from sparsecade.video.sources.passwords import public_name

EXPOSURES = ("normal", "sport", "long")


class SourceError(InputError):
    """A source cannot be opened, has stalled, or is lost."""


class LoginRefused(SourceError):
    """A server has refused the user name or the password. Cameras lock a login after about five failures."""


class EndOfSource(SparsecadeError):
    """A recording has given its last frame."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """What to ask of a source. Each takes those that it can honour."""

    width: int | None = None  # cameras; before the rotation
    height: int | None = None
    fps: float | None = None
    max_fps: float | None = None  # any source; the other frames are skipped
    rotation: int = 0  # degrees clockwise
    exposure: str | None = None  # the Pi camera; one of EXPOSURES
    ev: float | None = None  # the Pi camera; stops brighter
    stall_seconds: float = 5.0  # without a frame, after which a live source is lost; the first gets three times this
    ca_file: str | Path | None = None  # rtsps and https; authorities in PEM, in place of the system's
    fingerprint: str | None = None  # rtsps and https; the SHA-256 of the one certificate to trust
    hardware: bool = True  # streams; whether to try a hardware decoder

    def __post_init__(self) -> None:
        if self.rotation and self.rotation not in CLOCKWISE:
            raise InputError(f"rotation must be 0, 90, 180 or 270, not {self.rotation}")
        if self.exposure not in (None, *EXPOSURES):
            raise InputError(f"exposure must be one of {', '.join(EXPOSURES)}, not {self.exposure!r}")
        for name in ("width", "height", "fps", "max_fps", "stall_seconds"):
            if (value := getattr(self, name)) is not None and not 0 < value <= 16384:
                raise InputError(f"{name} must be above 0 and at most 16384, not {value}")
        if self.fingerprint is not None:
            plain_fingerprint(self.fingerprint)
        if self.ca_file is not None and not Path(self.ca_file).is_file():
            raise InputError(f"ca_file: {self.ca_file} is not a file")


def plain_fingerprint(text: str) -> str:
    """The 64 digits of a SHA-256 fingerprint as browsers or `openssl x509 -fingerprint` show it."""
    digits = re.sub(r"^\s*sha-?256( fingerprint)?\s*[=:]|[\s:-]", "", text.lower())
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise InputError(f"fingerprint must be a SHA-256 of 64 hexadecimal digits, not {text!r}")
    return digits


class Source(ABC):
    """One opening of a source. Iterate over it, or call `read`; once it has failed, open another."""

    live = False

    def __init__(self, spec: str, options: Options) -> None:
        self.name = public_name(spec)
        self.options = options
        self.dropped = 0  # frames that a newer one replaced before they were read
        self.fps: float | None = None  # as far as the source says
        self.length: int | None = None  # in frames, as far as the source says

    @abstractmethod
    def read(self, timeout: float | None = None) -> Frame | None:
        """The next frame, or None if none came in `timeout` seconds. Raises SourceError or EndOfSource."""

    @abstractmethod
    def close(self) -> None:
        """Free the file, device or connection."""

    def __iter__(self) -> Iterator[Frame]:
        with contextlib.suppress(EndOfSource):
            while True:
                if frame := self.read():
                    yield frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _failure(self, cause: str) -> SourceError:
        return SourceError(f"{self.name}: {cause}")
