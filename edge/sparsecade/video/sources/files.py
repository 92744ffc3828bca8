"""A video file: every frame, on the file's own clock."""

import os
import stat
import struct
from pathlib import Path
from typing import BinaryIO

import cv2

from sparsecade.io.arrays import MAX_PIXELS
from sparsecade.video.sources.base import EndOfSource, Frame, Options, Source
from sparsecade.video.sources.opencv import open_capture, stated

USUAL_FPS = 25.0
_RETRIES = 300  # OpenCV answers a damaged frame as it does the end
_TEXT = cv2.VideoWriter.fourcc(*"ansi")  # FFmpeg renders a text file as a film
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
        self._capture = capture = open_capture(str(path), cv2.CAP_FFMPEG)
        if not capture.isOpened() or capture.get(cv2.CAP_PROP_FOURCC) == _TEXT:
            raise self._failure("the file is cut short" if self._cut_short else "not a video that can be read")
        if capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise self._failure(f"its frames are past the limit of {MAX_PIXELS:,} pixels")
        self.fps = stated(capture, cv2.CAP_PROP_FPS)
        self.length = int(stated(capture, cv2.CAP_PROP_FRAME_COUNT) or 0) or None
        self._count, self._seconds, self._stamp = 0, 0.0, 0.0

    def read(self, timeout: float | None = None) -> Frame:
        for _ in range(_RETRIES):
            good, image = self._capture.read()
            if good:
                break
        else:
            if self._cut_short:
                raise self._failure(f"the file is cut short after {self._count} frames")
            if self._count == 0:
                raise self._failure("it has no frame that can be decoded")
            raise EndOfSource(self.name)
        earlier, self._stamp = self._stamp, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        if self._count:  # raw streams have no stamps, and those of joined recordings start again
            self._seconds += self._stamp - earlier if self._stamp > earlier else 1 / (self.fps or USUAL_FPS)
        self._count += 1
        return Frame(self._upright(image), self._seconds, self._count - 1)

    def close(self) -> None:
        self._capture.release()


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
