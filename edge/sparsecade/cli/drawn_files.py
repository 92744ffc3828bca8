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
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from sparsecade.cli.inputs import Input
from sparsecade.errors import InputError
from sparsecade.io.files import write_atomically
from sparsecade.video.sources import Source, is_live

if TYPE_CHECKING:
    import av

_MARK = b"drawn by sparsecade"
_EDGE = 64  # bytes from the start or the end, within which the mark stands
_LONGEST_STEM = 200  # bytes
_USUAL_FPS = 15.0
_TICK = Fraction(1, 90_000)  # seconds
_BT601 = 6  # FFmpeg's number for the colour space that OpenCV converts to
_ENCODER_SETTINGS = {"preset": "ultrafast", "crf": "25"}  # the quickest, since a camera's frames must not wait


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
    """A marked MP4 file with H.264, which browsers play, at the first frame's size. It takes its name when closed."""

    def __init__(self, path: Path, source: Source) -> None:
        self._path, self._source = path, source
        self._draft = path.absolute().with_name(f".{secrets.token_hex(8)}.mp4")
        self._stream: av.VideoStream | None = None
        self._start, self._last_pts = 0.0, -1
        self._failed = False

    def write(self, image: np.ndarray, seconds: float) -> None:
        """Add a BGR frame. Each keeps its own time, so the video plays at the true speed."""
        import av

        with self._reporting():
            if self._stream is None:
                self._stream, self._start = self._open(image.shape[1], image.shape[0]), seconds
            size = self._stream.codec_context.width, self._stream.codec_context.height
            image = image[: size[1], : size[0]] if _even(image.shape[1], image.shape[0]) == size else image
            image = image if image.shape[1::-1] == size else cv2.resize(image, size)
            planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), np.uint8)
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            frame.pts = self._last_pts = max(round((seconds - self._start) / _TICK), self._last_pts + 1)
            frame.time_base = _TICK
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        try:
            if self._stream is not None and self._failed:
                with contextlib.suppress(Exception):  # the first fault has been reported
                    self._container.close()
            elif self._stream is not None:
                with self._reporting():
                    with self._container:
                        self._container.mux(self._stream.encode(None))
                    if self._last_pts >= 0:
                        with self._draft.open("ab") as file:
                            file.write(struct.pack(">I4s", len(_MARK) + 8, b"free") + _MARK)
                        self._draft.replace(self._path)
        finally:
            self._draft.unlink(missing_ok=True)

    def _open(self, width: int, height: int) -> "av.VideoStream":
        import av

        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._container = av.open(str(self._draft), "w", "mp4", container_options={"movflags": "+faststart"})
        rate = Fraction(self._source.options.max_fps or self._source.fps or _USUAL_FPS).limit_denominator(1001)
        stream = self._container.add_stream("h264", rate, options=dict(_ENCODER_SETTINGS))
        codec = stream.codec_context
        codec.width, codec.height = _even(width, height)
        codec.pix_fmt, codec.time_base, codec.colorspace = "yuv420p", _TICK, _BT601
        return stream

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        import av

        try:
            yield
        except (av.FFmpegError, OSError) as error:
            self._failed = True
            raise InputError(f"{self._path}: the video cannot be written: {error.strerror}") from None


def _even(width: int, height: int) -> tuple[int, int]:
    """H.264 for browsers needs even sides."""
    return max(width - width % 2, 2), max(height - height % 2, 2)
