"""From an aligned face to a descriptor: normalised light, the selected LBP groups, and a learnt projection."""

import functools
import math
from typing import Annotated, Self

import msgspec
import numpy as np
from msgspec import Meta

from sparsecade.eyes.face import ALIGNED
from sparsecade.model.loading import SHIPPED
from sparsecade.model.schema import Number, Record
from sparsecade.recognition.illumination import normalise
from sparsecade.recognition.lbp import BINS, MAX_RADIUS, histograms
from sparsecade.recognition.products import multiply, quantise, unit

DEFAULT = SHIPPED / "describer.bin"
MAX_GROUPS = 256  # so that a row's sum fits 32 bits
MAX_DIMENSIONS = 1024
_CROWDING = 0.085  # the share by which `halfway` grows with e times as many people

Place = Annotated[int, Meta(ge=0, lt=ALIGNED)]
Length = Annotated[int, Meta(ge=1, le=ALIGNED)]
Group = tuple[Annotated[int, Meta(ge=1, le=MAX_RADIUS)], Place, Place, Length, Length]
Sigma = Annotated[float, Meta(ge=0.1, le=16)]


class Describer(Record, frozen=True, kw_only=True, dict=True, omit_defaults=True):
    """A descriptor is `scales * (projection @ histograms) - offsets`, brought to length 1."""

    groups: Annotated[list[Group], Meta(min_length=1, max_length=MAX_GROUPS)]
    projection: bytes  # int8, (dimensions, groups * BINS)
    scales: Annotated[list[Number], Meta(min_length=1, max_length=MAX_DIMENSIONS)]
    offsets: list[Number]
    halfway: Annotated[float, Meta(ge=0, le=1)]  # the similarity that scores 0.5, the default threshold
    band: tuple[Sigma, Sigma] | None = None  # of the illumination normalisation; version 1 has none

    def __post_init__(self) -> None:
        if any(max(x + width, y + height) > ALIGNED for _, x, y, width, height in self.groups):
            raise ValueError("a group leaves the face")
        if len(self.offsets) != self.dimensions or len(self.projection) != self.dimensions * len(self.groups) * BINS:
            raise ValueError("`groups`, `projection`, `scales` and `offsets` disagree in size")

    @classmethod
    def of(
        cls,
        groups: np.ndarray,
        mean: np.ndarray,
        projection: np.ndarray,
        halfway: float,
        band: tuple[float, float] | None = None,
    ) -> Self:
        """The describer that computes `projection @ (histograms - mean)`."""
        matrix, scales = quantise(projection)
        return cls(
            groups=[tuple(group) for group in groups.tolist()],
            projection=matrix.tobytes(),
            scales=scales.tolist(),
            offsets=(matrix @ mean * scales).tolist(),
            halfway=halfway,
            band=band,
        )

    @property
    def dimensions(self) -> int:
        return len(self.scales)

    def halfway_among(self, people: int) -> float:
        """`halfway` is for three people: more give a stranger more chances. Version 1 uses it for any number."""
        return self.halfway * (1 + _CROWDING * math.log(max(people, 1) / 3)) if self.band else self.halfway

    def describe(self, aligned: np.ndarray) -> np.ndarray:
        """The descriptor of an aligned face: float32, (dimensions,)."""
        groups, matrix, scales, offsets = self._arrays
        face = normalise(aligned, self.band) if self.band else aligned
        return unit(multiply(matrix, scales, histograms(face, groups)) - offsets)

    @functools.cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        matrix = np.frombuffer(self.projection, np.int8).reshape(self.dimensions, -1).copy()
        return np.array(self.groups), matrix, np.array(self.scales, np.float32), np.array(self.offsets, np.float32)


@functools.cache
def default_describer() -> Describer:
    """The shipped one. It only starts new people files, since each file carries its own."""
    return msgspec.msgpack.decode(DEFAULT.read_bytes(), type=Describer)
