"""The one video reader, for files and streams: packets in, frames out, and no decoding that nothing will read."""

import heapq
import math
import time
import warnings
from collections.abc import Iterator
from typing import Any

import av
from av.video.frame import PictureType

from sparsecade.io.arrays import MAX_PIXELS
from sparsecade.video.sources.base import Options
from sparsecade.video.sources.decoders import LiveDecoder, SoftwareDecoder
from sparsecade.video.sources.display import DecodedPixels, stated_orientation
from sparsecade.video.sources.frames import Frame
from sparsecade.video.sources.timing import FrameClock, RateLimit

MAX_HELD_BYTES = 32_000_000
_KEY_FRAME_WAIT = 0.25  # of the period, by which a frame may be put off so that a key frame serves instead
_UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg assumes 25 frames a second for these
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")  # FFmpeg renders a text file as a film


class NoVideo(Exception):
    """A container without a picture that can be decoded."""


def open_container(name: str, settings: dict[str, str] | None = None, **more: Any) -> av.container.InputContainer:
    """A file or a URL, whose titles and tags may be in any encoding."""
    warnings.filterwarnings("ignore", "The demuxer did not use")  # a setting may be for a redirection only
    if int(av.__version__.partition(".")[0]) < 19:
        more["metadata_errors"] = "replace"
    return av.open(name, "r", container_options=settings or {}, **more)


class Playback:
    """The main picture of a container.

    Under `max_fps`, a packet is held back when the next frame that is wanted lies at or past the next key frame, as
    far as the last two key frames foretell. That key frame then makes it needless.
    """

    def __init__(self, container: av.container.InputContainer, options: Options, *, live: bool = False) -> None:
        self._container, self._rotation = container, options.rotation
        self._stream = stream = _main_picture(container)
        rate = float(stream.average_rate or stream.guessed_rate or 0)
        if container.format.name in ("h264", "hevc"):  # the average is a guess, and the stream may know better
            rate = float(stream.codec_context.framerate or rate)
        self.fps = rate if 0 < rate < 1000 else None
        seconds = (container.duration or 0) / av.time_base
        self.length = stream.frames or max(round(seconds * (self.fps or 0)), 0) or None
        self._live = live and not self.length
        self._tick = float(stream.time_base or 0)
        self._decoder = (
            LiveDecoder(stream.codec_context, hardware=options.hardware)
            if self._live
            else SoftwareDecoder(stream.codec_context, frame_threads=True)
        )
        self._stamps_on_arrival = self._live and container.format.name in _UNTIMED_FORMATS
        # AVI stores the order of decoding, which B-frames set apart from the order of showing.
        self._pts_are_guessed = container.format.name == "avi" and bool(stream.codec_context.has_b_frames)
        self._limit, self._clock = RateLimit(options.max_fps), FrameClock(self.fps)
        self._held: list[av.Packet] = []
        self._held_bytes = 0
        self._unshown: list[int] = []  # a heap of time stamps, to count the frames that are skipped
        self._key_pts: list[int] = []  # of the last two key frames
        self._since_key = self._group_length = 0  # in packets
        self._keys_stand_alone = False  # with intra refresh they do not
        self._first_aspect = stream.codec_context.sample_aspect_ratio
        self._stored_size, self._aspect, self._orientation = (0, 0), 1.0, 0
        self.count = 0  # frames so far, with those that were skipped
        self.failed_packets = 0  # in a row, that were wanted and gave no picture

    def frames(self) -> Iterator[Frame | None]:
        """The wanted frames to the end, and None after each packet. FFmpeg's errors pass through."""
        for packet in self._container.demux(self._stream):
            if packet.size:
                yield from self._take(packet)
                yield None

    def last_frames(self) -> Iterator[Frame]:
        """Those that are still in the decoder when the packets have ended."""
        if any((self._seconds(packet.pts) or math.inf) >= self._limit.due for packet in self._held):
            yield from self._decode_held()
        yield from self._shown(self._decoder.decode(None))
        self.count += len(self._unshown)

    def _take(self, packet: av.Packet) -> Iterator[Frame]:
        if self._stamps_on_arrival and self._tick:
            packet.pts = packet.dts = round(time.monotonic() / self._tick)
        if self._limit.period and packet.pts is not None and not self._pts_are_guessed:
            if packet.is_keyframe:
                self._meet_key_frame(packet.pts)
            self._since_key += 1
            if not packet.is_discard:
                heapq.heappush(self._unshown, packet.pts)
        self._held.append(packet)
        self._held_bytes += packet.size
        if not self._key_frame_will_serve(packet):
            yield from self._decode_held()

    def _meet_key_frame(self, pts: int) -> None:
        if self._held:
            self._decoder.restart()
            self._held, self._held_bytes = [], 0
        if self._key_pts and pts <= self._key_pts[-1]:  # the stamps start again
            self.count += len(self._unshown)
            self._key_pts, self._unshown = [], []
        self._key_pts = [*self._key_pts[-1:], pts]
        self._group_length, self._since_key = self._since_key, 0

    def _seconds(self, pts: int | None) -> float | None:
        """None where the stamp cannot be trusted to tell that a frame is early."""
        if pts is None or not self._key_pts or pts < self._key_pts[-1]:
            return None
        seconds = self._clock.at(pts * self._tick)
        return seconds if seconds is not None and seconds > self._limit.due - 2 * self._limit.period else None

    def _key_interval(self) -> float:
        return (self._key_pts[1] - self._key_pts[0]) * self._tick if len(self._key_pts) == 2 else math.inf

    def _key_frame_will_serve(self, packet: av.Packet) -> bool:
        if not (self._keys_stand_alone and self._decoder.can_skip) or self._held_bytes > MAX_HELD_BYTES:
            return False
        if (seconds := self._seconds(packet.pts)) is None or packet.pts is None or len(self._key_pts) < 2:
            return False
        interval, period = self._key_interval(), self._limit.period
        next_key = seconds - (packet.pts - self._key_pts[-1]) * self._tick + interval
        last_before_it = max(seconds, next_key - interval / self._group_length)
        may_wait = interval > period / 2 and max(seconds, next_key) <= self._limit.due + _KEY_FRAME_WAIT * period
        return last_before_it < self._limit.due or may_wait

    def _decode_held(self) -> Iterator[Frame]:
        held, self._held, self._held_bytes = self._held, [], 0
        for packet in held:
            seconds = self._seconds(packet.pts)
            wanted = seconds is None or seconds >= self._limit.due
            pictures = self._decoder.decode(packet, wanted=wanted)
            self.failed_packets = 0 if pictures else self.failed_packets + wanted
            yield from self._shown(pictures)

    def _shown(self, pictures: list[av.VideoFrame]) -> Iterator[Frame]:
        for picture in pictures:
            self._note_display(picture)
            stamp = picture.dts if self._pts_are_guessed else picture.pts
            seconds = self._clock.advance(None if stamp is None else stamp * self._tick)
            passed = 0
            while stamp is not None and self._unshown and self._unshown[0] <= stamp:
                heapq.heappop(self._unshown)
                passed += 1
            self.count += max(passed, 1)
            if is_key := stamp in self._key_pts:
                self._keys_stand_alone = picture.pict_type == PictureType.I
            if self._limit.take(seconds):
                if is_key and self._key_interval() > 0.9 * self._limit.period:  # so that the next one is due too
                    self._limit.restart(seconds)
                pixels = DecodedPixels(self._decoder.keep(picture), self._aspect, self._orientation)
                yield Frame(pixels, seconds, self.count - 1, self._rotation)

    def _note_display(self, picture: av.VideoFrame) -> None:
        """The container's pixel aspect comes before the codec's, until the codec's changes in mid-stream."""
        self._orientation = self._orientation or stated_orientation(picture)
        if picture.key_frame or self._stored_size != (picture.width, picture.height):
            self._stored_size = picture.width, picture.height
            coded = self._decoder.context.sample_aspect_ratio
            changed = self._first_aspect and coded != self._first_aspect
            self._aspect = float((coded if changed else self._stream.sample_aspect_ratio or coded) or 1)


def _main_picture(container: av.container.InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream):
        raise NoVideo("it has no picture")
    if stream.codec_context is None:
        raise NoVideo("its codec is not supported")
    if stream.codec_context.name in _TEXT_CODECS:
        raise NoVideo("it is text")
    if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
        raise NoVideo(f"its frames are past the limit of {MAX_PIXELS:,} pixels")
    return stream
