"""The interface that all sources share."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from sparsecade.errors import InputError, SparsecadeError
from sparsecade.video.sources.passwords import public_name

EXPOSURES = ("normal", "sport", "long")
_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class SourceError(InputError):
    """A source cannot be opened, has stalled, or is lost."""


class EndOfSource(SparsecadeError):
    """A recording has given its last frame."""


class Frame(NamedTuple):
    """A BGR image that later reads leave alone. `seconds` is a file's own clock, or `time.monotonic()` on arrival."""

    image: np.ndarray
    seconds: float
    index: int  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True)
class Options:
    """What to ask of a source. Each takes those that it can honour."""

    width: int | None = None  # cameras; before the rotation
    height: int | None = None
    fps: float | None = None
    rotation: int = 0  # degrees clockwise
    exposure: str | None = None  # the Pi camera; one of EXPOSURES
    ev: float | None = None  # the Pi camera; stops brighter
    stall_seconds: float = 5.0  # without a frame, after which a live source is lost; the first gets three times this

    def __post_init__(self) -> None:
        if self.rotation and self.rotation not in _TURNS:
            raise InputError(f"rotation must be 0, 90, 180 or 270, not {self.rotation}")
        if self.exposure not in (None, *EXPOSURES):
            raise InputError(f"exposure must be one of {', '.join(EXPOSURES)}, not {self.exposure!r}")
        for name in ("width", "height", "fps", "stall_seconds"):
            if (value := getattr(self, name)) is not None and not 0 < value <= 16384:
                raise InputError(f"{name} must be above 0 and at most 16384, not {value}")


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

    def _upright(self, image: np.ndarray) -> np.ndarray:
        return cv2.rotate(image, _TURNS[self.options.rotation]) if self.options.rotation else image

    def _failure(self, cause: str) -> SourceError:
        return SourceError(f"{self.name}: {cause}")
