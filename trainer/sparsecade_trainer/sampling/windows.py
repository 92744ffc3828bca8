"""A set of windows at the steps of an octave."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.detect.cascade.grid import RATIOS, STEPS
from sparsecade_trainer.selection.values import Integrals, flat_taps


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

    def values(self, window: tuple[int, int], features: np.ndarray) -> np.ndarray:
        """Each feature on each window, (features, windows), rescaled and rounded as the scan does it."""
        parts = zip(self.patches, RATIOS, strict=False)
        return np.hstack(
            [Integrals.of(patches).tapped(*flat_taps(features, window, ratio)) for patches, ratio in parts]
        )

    def shrunk(self) -> np.ndarray:
        """All patches at the first step's size, which is the window's own."""
        size = self.patches[0].shape[:0:-1]
        later = [cv2.resize(patch, size, interpolation=cv2.INTER_AREA) for each in self.patches[1:] for patch in each]
        return np.concatenate([self.patches[0], np.array(later, np.uint8).reshape(-1, *size[::-1])])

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
