"""Cascades in the making, and the checkpoint that lets a stopped run go on."""

import hashlib
from pathlib import Path

import msgspec

from sparsecade.io.files import write_atomically
from sparsecade.model.schema import Layer, LayerRates


class Cascade(msgspec.Struct):
    """The layers that a run has added to a view, their rates, and the features that the first one's stages left."""

    layers: list[Layer] = []
    rates: list[LayerRates] = []
    stages: list[list[list[int]]] = []
    ending: str = ""  # why no more layers follow; empty until then


class Checkpoint:
    """The cascades of a run, by view. `key` names all that they depend on, so another run's file is not taken up."""

    def __init__(self, path: Path, key: str) -> None:
        key = hashlib.sha256(key.encode()).hexdigest()
        self._path, self._key = path, key
        try:
            stored_key, cascades = msgspec.json.decode(path.read_bytes(), type=tuple[str, dict[int, Cascade]])
        except (FileNotFoundError, msgspec.DecodeError):
            stored_key, cascades = key, {}
        self.cascades = cascades if stored_key == key else {}

    def save(self) -> None:
        """Keep the cascades as they are now."""
        write_atomically(self._path, msgspec.json.encode((self._key, self.cascades)))

    def remove(self) -> None:
        """The run is over."""
        self._path.unlink(missing_ok=True)
