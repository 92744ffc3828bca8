"""Backgrounds, decoded once and kept in one temporary file, so that their number costs no memory."""

import tempfile
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparsecade.io.files import naming


class Background(NamedTuple):
    """A grey picture, and the boxes in it (x, y, w, h) that negatives must keep away from."""

    grey: np.ndarray
    boxes: np.ndarray  # (k, 4)
    ignore: np.ndarray  # (k,), True where a box is not among the crops
    name: str


class Entry(NamedTuple):
    """A background without its pixels."""

    offset: int
    shape: tuple[int, ...]
    boxes: np.ndarray
    ignore: np.ndarray
    name: str


class Spool:
    """A file of raw images that threads may share. The system removes it, even after a kill."""

    def __init__(self, folder: Path | None) -> None:
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder or Path(tempfile.gettempdir())
        with naming(self._folder):
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed with the spool)
        self._lock = threading.Lock()
        self._size = 0
        weakref.finalize(self, self._file.raw.close)  # a flush would fail again on a full disk

    def write(self, image: np.ndarray) -> int:
        """Append an image, and return its offset."""
        with self._lock, naming(self._folder):
            offset = self._file.seek(self._size)
            self._size += self._file.write(np.ascontiguousarray(image).data)
            self._file.flush()
        return offset

    def read(self, offset: int, shape: tuple[int, ...]) -> np.ndarray:
        """A fresh copy of an image."""
        image = np.empty(shape, np.uint8)
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(image.data)
        return image


class Backgrounds(Sequence[Background]):
    """A thread-safe sequence of backgrounds, with one array entry for each."""

    def __init__(self, spool: Spool, entries: list[Entry], held_out: np.ndarray) -> None:
        self._spool = spool
        self._entries = entries
        self.held_out = held_out
        self.shapes = np.array([entry.shape for entry in entries], np.int64).reshape(-1, 2)  # height, width
        self.pixels = self.shapes.prod(axis=1)
        self.annotated = np.array([len(entry.boxes) > 0 for entry in entries], bool)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Background:  # type: ignore[override]
        offset, shape, boxes, ignore, name = self._entries[index]
        return Background(self._spool.read(offset, shape), boxes, ignore, name)
