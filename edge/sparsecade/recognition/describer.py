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
from sparsecade.recognition.lbp import BINS, MAX_RADIUS, histograms, paired_histograms
from sparsecade.recognition.products import multiply, quantise, unit

DEFAULT = SHIPPED / "describer.bin"
MAX_GROUPS = 256  # so that a row's sum fits 32 bits
MAX_DIMENSIONS = 1024
_CROWDING = 0.14  # the share by which `halfway` grows with e times as many people
_SYMMETRY_SCALE = 0.1  # small, so that it hardly counts in a cosine

Place = Annotated[int, Meta(ge=0, lt=ALIGNED)]
Length = Annotated[int, Meta(ge=1, le=ALIGNED)]
Group = tuple[Annotated[int, Meta(ge=1, le=MAX_RADIUS)], Place, Place, Length, Length]
Sigma = Annotated[float, Meta(ge=0.1, le=4)]


class Describer(Record, frozen=True, kw_only=True, dict=True, omit_defaults=True):
    """A descriptor is `scales * (projection @ histograms) - offsets`, brought to length 1.

    With `band`, one more value follows: the face's symmetry.
    """

    groups: Annotated[list[Group], Meta(min_length=1, max_length=MAX_GROUPS)]
    projection: bytes  # int8, (len(scales), groups * BINS)
    scales: Annotated[list[Number], Meta(min_length=1, max_length=MAX_DIMENSIONS)]
    offsets: list[Number]
    halfway: Annotated[float, Meta(ge=0, le=1)]  # the similarity that scores 0.5, the default threshold
    band: tuple[Sigma, Sigma] | None = None  # of the illumination normalisation; version 1 has none
    mean: list[Number] | None = None  # of the training faces' histograms; with `band` alone

    def __post_init__(self) -> None:
        if any(max(x + width, y + height) > ALIGNED for _, x, y, width, height in self.groups):
            raise ValueError("a group leaves the face")
        rows, columns = len(self.scales), len(self.groups) * BINS
        if len(self.offsets) != rows or len(self.projection) != rows * columns:
            raise ValueError("`groups`, `projection`, `scales` and `offsets` disagree in size")
        if len(self.mean or ()) != (columns if self.band else 0):
            raise ValueError("`groups`, `band` and `mean` disagree")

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
            mean=mean.tolist() if band else None,
        )

    @property
    def dimensions(self) -> int:
        return len(self.scales) + bool(self.band)

    def halfway_among(self, people: int) -> float:
        """`halfway` is for three people: more give a stranger more chances. Version 1 uses it for any number."""
        return self.halfway * (1 + _CROWDING * math.log(max(people, 1) / 3)) if self.band else self.halfway

    def describe(self, aligned: np.ndarray) -> np.ndarray:
        """The descriptor of an aligned face: float32, (dimensions,)."""
        groups, matrix, scales, offsets, mean = self._arrays
        if self.band is None:
            return unit(multiply(matrix, scales, histograms(aligned, groups)) - offsets)
        plain, mirrored = pair = paired_histograms(aligned, groups, self.band)
        identity = unit(multiply(matrix, scales, (plain + mirrored) / 2) - offsets)
        return unit(np.append(identity, _SYMMETRY_SCALE * np.dot(*unit(pair - mean))))

    def symmetry(self, descriptor: np.ndarray) -> float | None:
        """The correlation of a face's histograms with its mirror image's. Version 1 does not keep it."""
        return float(descriptor[-1]) / _SYMMETRY_SCALE if self.band else None

    @functools.cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        matrix = np.frombuffer(self.projection, np.int8).reshape(len(self.scales), -1).copy()
        vectors = (np.array(values, np.float32) for values in (self.scales, self.offsets, self.mean or []))
        return np.array(self.groups), matrix, *vectors


@functools.cache
def default_describer() -> Describer:
    """The shipped one. It only starts new people files, since each file carries its own."""
    return msgspec.msgpack.decode(DEFAULT.read_bytes(), type=Describer)
