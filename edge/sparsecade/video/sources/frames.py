"""A frame, whose pixels are converted only when somebody asks for them."""

import threading
from collections.abc import Iterator
from typing import Any, Protocol

import cv2
import numpy as np

from sparsecade.io.arrays import as_grey
from sparsecade.io.orientation import CLOCKWISE, upright, upright_size


class Pixels(Protocol):
    """A picture in the form in which its source gave it."""

    @property
    def size(self) -> tuple[int, int]: ...

    def grey(self) -> np.ndarray: ...

    def bgr(self) -> np.ndarray: ...


class ArrayPixels:
    """A grey or BGR array."""

    def __init__(self, array: np.ndarray) -> None:
        self._array, self.size = array, (array.shape[1], array.shape[0])

    def grey(self) -> np.ndarray:
        return as_grey(self._array)

    def bgr(self) -> np.ndarray:
        return self._array if self._array.ndim == 3 else cv2.cvtColor(self._array, cv2.COLOR_GRAY2BGR)


class Frame:
    """A picture that later reads leave alone. `seconds` is a file's own clock, or `time.monotonic()` on arrival.

    `index` counts the source's frames from 0, with those that were skipped or dropped. Threads may share a frame.
    """

    def __init__(self, pixels: np.ndarray | Pixels, seconds: float, index: int, rotation: int = 0) -> None:
        self.seconds, self.index = seconds, index
        self._pixels = ArrayPixels(pixels) if isinstance(pixels, np.ndarray) else pixels
        self._orientation = CLOCKWISE[rotation]
        self._grey: np.ndarray | None = None
        self._image: np.ndarray | None = None
        self._converting = threading.Lock()  # FFmpeg aborts the process if two threads convert one picture at once

    @property
    def size(self) -> tuple[int, int]:
        """The width and height."""
        return upright_size(self._pixels.size, self._orientation)

    @property
    def grey(self) -> np.ndarray:
        """The brightness from 0 to 255, which most sources give without any conversion of colour."""
        with self._converting:
            if self._grey is None:
                self._grey = upright(self._pixels.grey(), self._orientation)
            return self._grey

    @property
    def image(self) -> np.ndarray:
        """The picture in BGR."""
        with self._converting:
            if self._image is None:
                self._image = upright(self._pixels.bgr(), self._orientation)
            return self._image

    def __iter__(self) -> Iterator[Any]:
        return iter((self.image, self.seconds, self.index))

    def __reduce__(self) -> tuple:
        return Frame, tuple(self)
