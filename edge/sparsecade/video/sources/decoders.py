"""From packets to pictures: FFmpeg's software decoder or, for a live stream, a hardware one that proves right."""

import contextlib
import time
from collections.abc import Iterator
from typing import cast

import av
import numpy as np
from av.codec.hwaccel import HWAccel, hwdevices_available
from av.video.codeccontext import VideoCodecContext

from sparsecade.io.arrays import MAX_PIXELS

TRIAL_PACKETS = 30  # within which a hardware decoder must give a right picture
_SELF_DESCRIBING = ("h264", "hevc")  # codecs whose decoder needs nothing from the container but `extradata`
_ACCELERATORS = ("drm", "vaapi", "videotoolbox", "d3d11va", "cuda")
_BUSY_SHARE, _BUSY_SECONDS = 0.85, 3.0  # of a core, over which one thread is about to fall behind

_distrusted: set[str] = set()  # codecs whose hardware decoder failed, or hung, in this process


class SoftwareDecoder:
    """FFmpeg's own. Frame threads are the quickest way through a file, but each one delays a frame by one more."""

    can_skip = True

    def __init__(self, context: VideoCodecContext, *, frame_threads: bool) -> None:
        self.context = context
        context.options = {"max_pixels": str(MAX_PIXELS)}
        context.thread_type, context.thread_count = "AUTO" if frame_threads else "SLICE", 0
        if context.name == "libdav1d" and not frame_threads:
            context.options["max_frame_delay"] = "1"

    def decode(self, packet: av.Packet | None, *, wanted: bool = True) -> list[av.VideoFrame]:
        """The pictures that are ready; with None, all that are left. A damaged packet gives none.

        A packet that is not `wanted` is decoded only if others are predicted from it.
        """
        self.context.skip_frame = "DEFAULT" if wanted else "NONREF"
        try:
            return self.context.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            return []

    def restart(self) -> None:
        """Forget the past, before a key frame that does not follow on the last packet."""
        self.context.flush_buffers()

    def keep(self, frame: av.VideoFrame) -> av.VideoFrame:
        """The frame, in memory that may be held for any time."""
        return frame


class LiveDecoder(SoftwareDecoder):
    """Starts without frame threads, for the least delay, and takes them up only if it cannot keep pace.

    A hardware decoder gets the same packets at first, and takes over once it gives a picture equal to the software's.
    At its first fault the software takes over again, from the next key frame.
    """

    def __init__(self, context: VideoCodecContext, *, hardware: bool) -> None:
        super().__init__(context, frame_threads=False)
        self._codec, self._extradata = context.name, context.extradata
        self._may_try = hardware and self._codec in _SELF_DESCRIBING
        self._hardware: VideoCodecContext | None = None
        self._expected: list[av.VideoFrame] = []  # the software's pictures during the trial
        self._trial_left = 0
        self._awaits_key = self._codec != "h264"  # the others make up grey pictures until then
        self._threaded = self._codec not in _SELF_DESCRIBING
        self._since = time.monotonic(), time.thread_time()

    @property
    def can_skip(self) -> bool:  # type: ignore[override]
        return self._hardware is None

    def decode(self, packet: av.Packet | None, *, wanted: bool = True) -> list[av.VideoFrame]:
        if packet is not None and packet.is_keyframe:
            self._awaits_key = False
            if self._may_try:
                self._start_trial()
            elif not self._hardware and not self._threaded and self._is_overworked():
                self._threaded = True
                SoftwareDecoder.__init__(self, self._new_context(self._codec), frame_threads=True)
        if self._awaits_key:
            return []
        if self._hardware and not self._trial_left:
            return self._by_hardware(packet)
        frames = super().decode(packet, wanted=wanted or bool(self._hardware))
        if self._hardware:
            self._compare(packet, frames)
        return frames

    def keep(self, frame: av.VideoFrame) -> av.VideoFrame:
        """A driver has few buffers, and says nothing of the colours."""
        if not self._hardware or self._trial_left:
            return frame
        copy = av.VideoFrame.from_ndarray(frame.to_ndarray(), frame.format.name)
        copy.colorspace, copy.color_range = self._expected[-1].colorspace, self._expected[-1].color_range
        return copy

    def _is_overworked(self) -> bool:
        wall, cpu = time.monotonic() - self._since[0], time.thread_time() - self._since[1]
        if wall < _BUSY_SECONDS:
            return False
        self._since = time.monotonic(), time.thread_time()
        return cpu > _BUSY_SHARE * wall

    def _new_context(self, name: str, accelerator: HWAccel | None = None) -> VideoCodecContext:
        context = cast(VideoCodecContext, av.CodecContext.create(name, "r", accelerator))
        context.extradata, context.width, context.height = self._extradata, self.context.width, self.context.height
        return context

    def _start_trial(self) -> None:
        self._may_try = False
        for name, accelerator in () if self._codec in _distrusted else hardware_decoders(self._codec):
            with contextlib.suppress(av.FFmpegError, ValueError, RuntimeError):
                context = self._new_context(name, accelerator)
                if accelerator and not context.is_hwaccel:  # PyAV has quietly given a software decoder
                    continue
                context.open()
                self._hardware, self._trial_left = context, TRIAL_PACKETS
                _distrusted.add(self._codec)  # until it passes, so that a driver that hangs is not asked again
                return

    def _compare(self, packet: av.Packet | None, frames: list[av.VideoFrame]) -> None:
        self._expected = [*self._expected[-7:], *frames]
        self._trial_left -= 1
        try:
            given = self._hardware.decode(packet) if self._hardware else []
        except av.FFmpegError:
            given, self._trial_left = [], 0
        if any(_is_same(ours, theirs) for ours in self._expected for theirs in given):
            self._trial_left, self._expected = 0, self._expected[-1:]
            _distrusted.discard(self._codec)
        elif not self._trial_left:
            self._hardware, self._expected = None, []

    def _by_hardware(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        """Frames that the software gave during the trial are not given again."""
        last = self._expected[-1]
        with contextlib.suppress(av.FFmpegError):
            frames = self._hardware.decode(packet) if self._hardware else []
            if all((frame.width, frame.height) == (last.width, last.height) for frame in frames):
                return [frame for frame in frames if not 0 <= (last.pts or 0) - (frame.pts or 0) < 90_000]
        self._hardware, self._awaits_key = None, True
        self.restart()
        return []


def hardware_decoders(codec: str) -> Iterator[tuple[str, HWAccel | None]]:
    """The decoders to try, each with its accelerator. The first is a Raspberry Pi 4's for H.264."""
    yield f"{codec}_v4l2m2m", None
    for device in _ACCELERATORS:
        if device in hwdevices_available():
            yield codec, HWAccel(device, allow_software_fallback=False)


def _is_same(ours: av.VideoFrame, theirs: av.VideoFrame) -> bool:
    """H.264 and H.265 define every decoded value, so equal means equal."""
    if ours.interlaced_frame or ours.pts is None or ours.pts != theirs.pts:
        return False
    if theirs.format.name not in ("yuv420p", "yuvj420p", "nv12") or ours.format.name not in ("yuv420p", "yuvj420p"):
        return False
    return np.array_equal(ours.to_ndarray()[: ours.height], theirs.to_ndarray()[: theirs.height])
