"""Simulated light for test pictures. It shares no code with the variation that recognition is trained on."""

from collections.abc import Callable, Sequence

import numpy as np

NOISE = 2  # grey levels

# The gain at each place across the face, which runs from -0.5 to 0.5.
LIGHTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "even light": np.ones_like,
    "side light, 1.2 to 0.12 across the face": lambda across: np.clip(0.65 + 1.1 * across, 0.12, 1.3),
    "half the face in a hard shadow of 0.2": lambda across: 0.2 + 0.9 / (1 + np.exp(-18 * across)),
    "dim light, 0.2": lambda across: np.full_like(across, 0.2),
}


def relit(grey: np.ndarray, box: Sequence[float], light: str, rng: np.random.Generator) -> np.ndarray:
    """The picture in one of the LIGHTS, from the left or the right, with a sensor's noise."""
    x, _, width, _ = box
    across = (np.arange(grey.shape[1]) - x - width / 2) / width * rng.choice([-1, 1])
    return np.clip(grey * LIGHTS[light](across) + rng.normal(0, NOISE, grey.shape), 0, 255).round().astype(np.uint8)
