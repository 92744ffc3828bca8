"""Cascades and networks in the making, and the checkpoint that lets a stopped run go on."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from sparsecade.io.files import write_atomically
from sparsecade.model.schema import Layer, LayerRates


class Cascade(msgspec.Struct):
    """The layers that a run has added to a view, their rates, and the features that the first one's stages left."""

    layers: list[Layer] = []
    rates: list[LayerRates] = []
    stages: list[list[list[int]]] = []
    ending: str = ""  # why no more layers follow; empty until then


class Lesson(msgspec.Struct):
    """The rounds that a network has had, and the optimiser's state after them."""

    rounds: int = 0
    state: bytes = b""

    def keep(self, rounds: int, arrays: Sequence[np.ndarray]) -> None:
        """Another round is done."""
        np.savez(packed := io.BytesIO(), *arrays)
        self.rounds, self.state = rounds, packed.getvalue()

    def arrays(self) -> list[np.ndarray]:
        """What `keep` was given."""
        return list(np.load(io.BytesIO(self.state)).values())


class Checkpoint:
    """A run's cascades by view, and its networks' lessons by number.

    `key` names all that they depend on, so another run's file is not taken up.
    """

    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, hashlib.sha256(key.encode()).hexdigest()
        self.cascades: dict[int, Cascade] = {}
        self.lessons: dict[int, Lesson] = {}
        try:
            kept = msgspec.json.decode(path.read_bytes(), type=tuple[str, dict[int, Cascade], dict[int, Lesson]])
        except (FileNotFoundError, msgspec.DecodeError):
            return
        if kept[0] == self._key:
            _, self.cascades, self.lessons = kept

    def save(self) -> None:
        """Keep them as they are now."""
        write_atomically(self._path, msgspec.json.encode((self._key, self.cascades, self.lessons)))

    def remove(self) -> None:
        """The run is over."""
        self._path.unlink(missing_ok=True)
