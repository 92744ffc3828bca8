"""The values of rectangle features on variance-normalised patches."""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.cascade.grid import VARIANCE_FLOOR
from sparsecade.jit import kernel
from sparsecade.model.features import scaled_window, taps


class Integrals(NamedTuple):
    """Integral images of patches, one column each."""

    sums: np.ndarray  # ((height + 1) * (width + 1), patches), int32
    gain: np.ndarray  # (patches,): 1 / the patch's deviation
    window: tuple[int, int]

    @classmethod
    def of(cls, patches: np.ndarray) -> "Integrals":
        """From uint8 patches (n, height, width)."""
        n, height, width = patches.shape
        sums = np.zeros((height + 1, width + 1, n), np.int32)
        sums[1:, 1:] = patches.transpose(1, 2, 0)
        for y in range(height):
            sums[y + 1] += sums[y]
        for x in range(width):
            sums[:, x + 1] += sums[:, x]
        squares = np.einsum("nyx,nyx->n", patches, patches, dtype=np.int64)
        variance = squares / (height * width) - (sums[-1, -1] / (height * width)) ** 2
        gain = 1 / np.sqrt(np.maximum(variance, VARIANCE_FLOOR))
        return cls(sums.reshape((height + 1) * (width + 1), n), gain, (width, height))

    def values(self, features: np.ndarray) -> np.ndarray:
        """Each feature on each patch: (features, patches), float32."""
        return self.tapped(*flat_taps(features, self.window))

    def tapped(self, places: np.ndarray, weights: np.ndarray, area: np.ndarray) -> np.ndarray:
        """`values`, for features already turned into `flat_taps`."""
        values = np.empty((len(places), len(self.gain)), np.float32)
        _sum_taps(self.sums, self.gain.astype(np.float32), places, weights, area, values)
        return values


def flat_taps(
    features: np.ndarray, window: tuple[int, int], ratio: float = 1.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's places in a flattened integral image, their weights, and the area of its cells."""
    found = taps(features, window, ratio)
    places = found.y * (scaled_window(window, ratio)[0] + 1) + found.x
    return places.astype(np.uint16), found.weight.astype(np.int8), found.area


@kernel
def _sum_taps(
    sums: np.ndarray, gain: np.ndarray, places: np.ndarray, weights: np.ndarray, area: np.ndarray, values: np.ndarray
) -> None:
    total = np.empty(len(gain), np.int32)
    for feature in range(len(places)):
        total[:] = 0
        for tap in range(places.shape[1]):
            weight, row = np.int32(weights[feature, tap]), sums[places[feature, tap]]
            if weight:
                for patch in range(len(total)):
                    total[patch] += weight * row[patch]
        scale = np.float32(1 / area[feature])
        for patch in range(len(total)):
            values[feature, patch] = np.float32(total[patch]) * gain[patch] * scale
