"""The one video reader, for files and streams: packets in, frames out."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import av

from sparsecade.io.arrays import MAX_PIXELS
from sparsecade.video.sources.base import Options
from sparsecade.video.sources.decoders import LiveDecoder, SoftwareDecoder
from sparsecade.video.sources.display import DecodedPixels, stated_orientation
from sparsecade.video.sources.frames import Frame
from sparsecade.video.sources.skipping import PacketSkipper
from sparsecade.video.sources.timing import FrameClock, RateLimit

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
    """The main picture of a container. It is `live` only if it states no length."""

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
        may_skip = options.max_fps and not self._pts_are_guessed
        self._skipper = PacketSkipper(self._limit, self._clock, self._tick) if may_skip else None
        self._first_aspect = stream.codec_context.sample_aspect_ratio
        self._stored_size, self._aspect, self._orientation = (0, 0), 1.0, 0
        self.count = 0  # frames so far, with those that were skipped
        self.failed_packets = 0  # in a row, that were wanted and gave no picture

    def frames(self) -> Iterator[Frame | None]:
        """The wanted frames to the end, and None after each packet. FFmpeg's errors pass through."""
        for packet in self._container.demux(self._stream):
            if packet.size:
                yield from self._decode(self._to_decode(packet))
                yield None

    def last_frames(self) -> Iterator[Frame]:
        """Those that are still in the decoder when the packets have ended."""
        held = self._skipper.release() if self._skipper else []
        if self._skipper and any(map(self._skipper.is_wanted, held)):
            yield from self._decode(held)
        yield from self._shown(self._decoder.decode(None))
        self.count += self._skipper.unshown() if self._skipper else 0

    def _to_decode(self, packet: av.Packet) -> list[av.Packet]:
        if self._stamps_on_arrival and self._tick:
            packet.pts = packet.dts = round(time.monotonic() / self._tick)
        if self._skipper is None:
            return [packet]
        if self._skipper.add(packet):
            self._decoder.restart()
        return [] if self._decoder.can_skip and self._skipper.key_frame_will_serve() else self._skipper.release()

    def _decode(self, packets: list[av.Packet]) -> Iterator[Frame]:
        for packet in packets:
            wanted = self._skipper is None or self._skipper.is_wanted(packet)
            pictures = self._decoder.decode(packet, wanted=wanted)
            self.failed_packets = 0 if pictures else self.failed_packets + wanted
            yield from self._shown(pictures)

    def _shown(self, pictures: list[av.VideoFrame]) -> Iterator[Frame]:
        for picture in pictures:
            self._note_display(picture)
            stamp = picture.dts if self._pts_are_guessed else picture.pts
            seconds = self._clock.advance(None if stamp is None else stamp * self._tick)
            taken = self._limit.take(seconds)
            self.count += self._skipper.note(picture, seconds, taken) if self._skipper else 1
            if taken:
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
