"""A decoded picture as a player would show it: full range, deinterlaced, with square pixels, and upright."""

import functools
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from sparsecade.io.orientation import upright, upright_size

MAX_STRETCH = 4  # a pixel's stated shape is not believed beyond this

_LUMA_FIRST = {"nv12", "nv21"} | {f"yuv{j}{chroma}p" for j in ("", "j") for chroma in (411, 420, 422, 440, 444)}
_BLACK, _WHITE = 16, 235  # in limited range
_PQ = 16  # FFmpeg's number for HDR10's transfer curve, SMPTE ST 2084
_PAPER_WHITE, _BRIGHTEST = 203, 1000  # in cd/m2, as HDR video is usually graded
# The signs of a display matrix's upper left 2x2 values, and their EXIF orientation.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


class DecodedPixels(NamedTuple):
    """`pixel_aspect` is a stored pixel's width over its height."""

    frame: av.VideoFrame
    pixel_aspect: float
    orientation: int

    @property
    def size(self) -> tuple[int, int]:
        return upright_size(self._square_size(), self.orientation)

    def grey(self) -> np.ndarray:
        frame = self.frame
        if frame.format.name not in _LUMA_FIRST or frame.planes[0].line_size < 0:
            return cv2.cvtColor(self.bgr(), cv2.COLOR_BGR2GRAY)
        plane: Any = frame.planes[0]
        luma = np.ndarray((frame.height, frame.width), np.uint8, plane, 0, (plane.line_size, 1))
        if self._is_full_range():
            return self._shown(luma.copy())  # the decoder still predicts from the plane
        gain = 255 / (_WHITE - _BLACK)
        return self._shown(cv2.addWeighted(luma, gain, luma, 0, -_BLACK * gain))

    def bgr(self) -> np.ndarray:
        # A frame's own reformatter is not safe in two threads.
        stored = ColorRange.JPEG if self._is_full_range() else ColorRange.MPEG
        converted = VideoReformatter().reformat(
            self.frame, format="bgr24", src_color_range=stored, dst_color_range=ColorRange.JPEG
        )
        return self._shown(np.require(converted.to_ndarray(), requirements=["C", "W"]))

    def _is_full_range(self) -> bool:
        name, stated = self.frame.format.name, self.frame.color_range
        return stated == ColorRange.JPEG or not name.startswith(("yuv", "nv", "p0", "uyvy", "yuyv")) or "yuvj" in name

    def _square_size(self) -> tuple[int, int]:
        """One side grows, so that no detail is lost."""
        width, height, aspect = self.frame.width, self.frame.height, self.pixel_aspect
        if not 1 / MAX_STRETCH <= aspect <= MAX_STRETCH:
            return width, height
        return (round(width * aspect), height) if aspect > 1 else (width, round(height / aspect))

    def _shown(self, pixels: np.ndarray) -> np.ndarray:
        if self.frame.color_trc == _PQ:
            pixels = cv2.LUT(pixels, _pq_tone_curve())
        if self.frame.interlaced_frame:
            pixels = deinterlaced(pixels)
        if (size := self._square_size()) != (self.frame.width, self.frame.height):
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)
        return upright(pixels, self.orientation)


def deinterlaced(pixels: np.ndarray) -> np.ndarray:
    """The even rows, and each odd row held between its neighbours: still detail stays, and the combs of motion go.

    This median filter needs no other frame, so it adds no delay and lets frames be skipped.
    """
    result = pixels.copy()
    above, below = pixels[:-2:2], pixels[2::2]
    result[1:-1:2] = np.minimum(np.maximum(pixels[1:-1:2], np.minimum(above, below)), np.maximum(above, below))
    return result


@functools.cache
def _pq_tone_curve() -> np.ndarray:
    """From HDR10's values, which look dull as they are, to an ordinary screen's, by Reinhard's tone mapping."""
    root = np.linspace(0, 1, 256) ** (1 / 78.84375)
    light = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    scaled, peak = 1.4 * light / _PAPER_WHITE, 1.4 * _BRIGHTEST / _PAPER_WHITE  # the gain keeps mid-grey in place
    mapped = scaled * (1 + scaled / peak**2) / (1 + scaled)
    return np.rint(255 * mapped.clip(0, 1) ** (1 / 2.4)).astype(np.uint8)


def stated_orientation(frame: av.VideoFrame) -> int:
    """The EXIF orientation that stands for the frame's display matrix, as phones write it."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    corner = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    signs = np.where(np.abs(corner) > np.abs(corner).max() / 10, np.sign(corner), 0)
    return _ORIENTATIONS.get(tuple(signs.astype(int).tolist()), 1)
