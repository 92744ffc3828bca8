"""The folder that `--draw` fills.

Each file carries a mark. Only a marked file is ever replaced, so a rerun renews its drawings and harms no original.
"""

import contextlib
import itertools
import os
import re
import secrets
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from sparsecade.cli.inputs import Input
from sparsecade.errors import InputError
from sparsecade.io.files import write_atomically
from sparsecade.video.sources import Source, is_live
from sparsecade.video.sources.opencv import check_name, open_capture

_MARK = b"drawn by sparsecade"
_EDGE = 64  # bytes from the start or the end, within which the mark stands
_LONGEST_STEM = 200  # bytes
_USUAL_FPS = 15.0


def is_drawing(path: Path) -> bool:
    """Whether the file was written here."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(_EDGE)
                file.seek(-_EDGE, os.SEEK_END)
                return _MARK in head or _MARK in file.read()
    return False


class DrawnFiles:
    """Gives each input a file of its own in `folder`, which is no input's."""

    def __init__(self, folder: Path, inputs: Iterable[Input]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._real = folder, folder.resolve()
        self._inputs = {os.path.realpath(each.spec).casefold() for each in inputs if not self.is_earlier_drawing(each)}
        self._taken: set[str] = set()

    def is_earlier_drawing(self, source: Input) -> bool:
        """Whether the input was only picked up because this folder lies in one that was named."""
        path = Path(source.spec)
        return source.within is not None and path.resolve().is_relative_to(self._real) and is_drawing(path)

    def claim(self, source: Input) -> Path:
        """The input's own name or, where that is in use, the name with a number."""
        live = source.within is None and is_live(source.spec)
        name = source.within or Path(re.sub(r"\W+", "-", source.name).strip("-") if live else Path(source.name).name)
        kept = name.suffix.lower() in (".jpg", ".jpeg", ".png")
        suffix = ".mp4" if not source.is_image else name.suffix if kept else ".jpg"
        stem = os.fsdecode(os.fsencode(name.stem)[:_LONGEST_STEM])
        for number in itertools.count(1):
            path = self._folder / name.parent / f"{stem}{f'-{number}' * (number > 1)}{suffix}"
            key = os.path.realpath(path).casefold()
            if key not in self._taken and key not in self._inputs and (not os.path.lexists(path) or is_drawing(path)):
                break
        self._taken.add(key)
        return path


def write_picture(path: Path, image: np.ndarray) -> None:
    """Write a marked PNG or JPEG, as the suffix says."""
    if path.suffix.lower() == ".png":
        data, text = cv2.imencode(".png", image)[1].tobytes(), b"tEXtSoftware\0" + _MARK
        at, mark = len(data) - 12, struct.pack(f">I{len(text)}sI", len(text) - 4, text, zlib.crc32(text))  # before IEND
    else:
        data = cv2.imencode(".jpg", image)[1].tobytes()
        at, mark = 4 + int.from_bytes(data[4:6]), struct.pack(">HH", 0xFFFE, len(_MARK) + 2) + _MARK  # after JFIF
    write_atomically(path, data[:at] + mark + data[at:])


class VideoWriter:
    """A marked MP4 file, at the first frame's size. It takes its name when it is closed."""

    def __init__(self, path: Path, source: Source) -> None:
        self._path, self._source = path, source
        self._draft = path.absolute().with_name(f".{secrets.token_hex(8)}.mp4")
        self._writer: cv2.VideoWriter | None = None
        self._size, self._count = (0, 0), 0
        self._fps = self._start = 0.0
        check_name(str(self._draft))

    def write(self, image: np.ndarray, seconds: float) -> None:
        """A file gets one frame for each. Live frames are repeated or left out, to play at the true speed."""
        size = image.shape[1], image.shape[0]
        if self._writer is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            codec, self._size = cv2.VideoWriter.fourcc(*"mp4v"), size
            self._fps, self._start = round(self._source.fps or _USUAL_FPS, 2), seconds  # a camera knows it by now
            self._writer = cv2.VideoWriter(str(self._draft), cv2.CAP_FFMPEG, codec, self._fps, size)
            if not self._writer.isOpened():
                raise InputError(f"{self._path}: a video cannot be written there")
        image = image if size == self._size else cv2.resize(image, self._size)
        last = round((seconds - self._start) * self._fps) if self._source.live else self._count
        while self._count <= last:
            self._writer.write(image)
            self._count += 1

    def close(self) -> None:
        if self._writer is None:
            return
        self._writer.release()
        try:
            if self._count and not open_capture(str(self._draft), cv2.CAP_FFMPEG).isOpened():  # OpenCV reports nothing
                raise InputError(f"{self._path}: the video could not be finished; is the disk full?")
            if self._count:
                with self._draft.open("ab") as file:
                    file.write(struct.pack(">I4s", len(_MARK) + 8, b"free") + _MARK)
                self._draft.replace(self._path)
        finally:
            self._draft.unlink(missing_ok=True)
