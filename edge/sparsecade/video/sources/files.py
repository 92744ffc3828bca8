"""A video file: every frame, on the file's own clock."""

import os
import stat
import struct
from collections.abc import Generator
from pathlib import Path
from typing import BinaryIO

import av

from sparsecade.io.memory import enough_memory
from sparsecade.video.sources.base import EndOfSource, Options, Source
from sparsecade.video.sources.frames import Frame
from sparsecade.video.sources.playback import NoVideo, Playback, open_container

_MAX_FAULTS = 300  # of the container's structure, after which the rest is given up
_SEGMENT = b"\x18\x53\x80\x67\x01"  # Matroska's outer element, and the mark of a 7-byte length


class VideoFile(Source):
    """A file that is cut short gives the frames that it has, and then a SourceError."""

    def __init__(self, spec: str, options: Options) -> None:
        super().__init__(spec, options)
        path = Path(spec).absolute()  # or FFmpeg would take `a:b.mp4` for a protocol
        try:
            self._cut_short = False
            if not stat.S_ISFIFO(path.stat().st_mode):
                with path.open("rb") as file:
                    self._cut_short = _is_cut_short(file)
        except OSError as error:
            raise self._failure(str(error.strerror)) from None
        try:
            self._container = open_container(str(path))
        except av.FFmpegError:
            raise self._failure(
                "the file is cut short" if self._cut_short else "not a video that can be read"
            ) from None
        try:
            self._playback = Playback(self._container, options)
        except NoVideo as error:
            self._container.close()
            cause = "the file is cut short" if self._cut_short else f"not a video that can be read: {error}"
            raise self._failure(cause) from None
        self.fps, self.length = self._playback.fps, self._playback.length
        self._frames, self._damaged = self._all_frames(), False

    def read(self, timeout: float | None = None) -> Frame:
        with enough_memory(self.name):
            if frame := next(self._frames, None):
                return frame
        count = self._playback.count
        if self._cut_short or (self._damaged and count):
            raise self._failure(f"the file is {'cut short' if self._cut_short else 'damaged'} after {count} frames")
        if count == 0:
            raise self._failure("it has no frame that can be decoded")
        raise EndOfSource(self.name)

    def close(self) -> None:
        self._frames.close()
        self._container.close()

    def _all_frames(self) -> Generator[Frame, None, None]:
        for _ in range(_MAX_FAULTS):
            try:
                yield from filter(None, self._playback.frames())
                break
            except MemoryError:
                raise
            except av.FFmpegError:  # a demuxer may find its way again
                pass
        else:
            self._damaged = True
        yield from self._playback.last_frames()


def _is_cut_short(file: BinaryIO) -> bool:
    """Whether an AVI, Matroska or MP4 file is smaller than it says. Its frame count is too often a guess to tell."""
    head, size = file.read(128), os.fstat(file.fileno()).st_size
    if head.startswith(b"RIFF"):
        return size < int.from_bytes(head[4:8], "little") < 2**32 - 1
    if _SEGMENT in head:
        return size < int.from_bytes(head.partition(_SEGMENT)[2][:7]) < 2**56 - 1
    at = 0
    for _ in range(16 if head[4:8] == b"ftyp" else 0):
        file.seek(at)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        at += long_length if length == 1 else length
        if at > size:
            return kind in (b"mdat", b"moov")
    return False
