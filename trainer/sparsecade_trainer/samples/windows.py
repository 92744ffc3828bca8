"""A set of windows at the steps of an octave."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsecade.scan.grid import STEPS


class Windows(NamedTuple):
    """For each step, grey patches (n, height, width) on the lattice, and their scores from the layers so far."""

    patches: list[np.ndarray]
    scores: list[np.ndarray]

    @property
    def size(self) -> int:
        """How many windows there are."""
        return sum(map(len, self.scores))

    @classmethod
    def join(cls, parts: Sequence["Windows"]) -> "Windows":
        """All the windows of the parts, which must not be none, in order within each step."""
        patches = [np.concatenate([part.patches[step] for part in parts]) for step in range(STEPS)]
        return cls(patches, [np.concatenate([part.scores[step] for part in parts]) for step in range(STEPS)])

    def at_most(self, count: int) -> "Windows":
        """The first windows of each step, in proportion."""
        share = min(count / max(self.size, 1), 1)
        stops = [round(len(scores) * share) for scores in self.scores]
        return Windows(*([part[:stop] for part, stop in zip(parts, stops, strict=True)] for parts in self))

    def take(self, rows: np.ndarray) -> "Windows":
        """The windows at these rising places, counted through all the steps."""
        starts = np.cumsum([0, *map(len, self.scores)])
        local = [
            part - start
            for part, start in zip(np.split(rows, np.searchsorted(rows, starts[1:-1])), starts, strict=False)
        ]
        return Windows(*([part[chosen] for part, chosen in zip(parts, local, strict=True)] for parts in self))
