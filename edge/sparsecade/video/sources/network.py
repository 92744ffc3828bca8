"""RTSP, HTTP and the other streams that FFmpeg reads."""

import errno
import re
import socket
import ssl
import time
from collections.abc import Generator, Iterator
from urllib.parse import quote, urlsplit

import av

from sparsecade.video.sources.base import EndOfSource, LoginRefused, SourceError
from sparsecade.video.sources.certificates import Untrusted, trusted_route
from sparsecade.video.sources.frames import Frame
from sparsecade.video.sources.live import START_FACTOR, LiveSource
from sparsecade.video.sources.playback import NoVideo, Playback, open_container

MAX_KEY_FRAME_SECONDS = 300  # for which packets may come without a picture
_SETTINGS = {
    "rtsp_flags": "prefer_tcp",  # UDP loses packets, and firewalls stop it
    "allowed_media_types": "video",
    "analyzeduration": "1000000",  # microseconds; the decoder learns the rest as it goes
    "fpsprobesize": "0",
}
_WHOLE_HOST = re.compile(r"([^/?#]*@)?([\w.-]+|\[[\w:.%]+\])(:[0-9]+)?[/?]")  # so that a later `@` is the path's
_STILL_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe")  # each packet is a whole picture


class NetworkStream(LiveSource):
    """A recording behind a URL is played whole at its own rate, and ends as a file does."""

    def _frames(self) -> Generator[Frame | None, None, None]:
        url, stall = escaped_url(self._spec), self.options.stall_seconds
        opened, start, patience = False, time.monotonic(), (START_FACTOR - 1) * stall
        try:
            with (
                trusted_route(url, self.options) as (route, settings, opener),
                open_container(route, _SETTINGS | settings, timeout=(patience, stall), io_open=opener) as container,
            ):
                opened, playback = True, Playback(container, self.options, live=True)
                self.fps = playback.fps
                if playback.length:
                    yield from self._recording(playback)
                else:
                    yield from self._live(playback, container.format.name not in _STILL_FORMATS)
        except (av.FFmpegError, OSError, ValueError, Untrusted, NoVideo) as error:
            if isinstance(error, SourceError):
                raise
            if not opened and isinstance(error, av.InvalidDataError) and time.monotonic() - start >= patience:
                raise self._cannot_open(TimeoutError(), url) from None  # as RTSP reports it
            if not opened or isinstance(error, NoVideo):
                raise self._cannot_open(error, url) from None  # FFmpeg's error quotes the password
        raise self._failure("the stream has ended or stalled")

    def _live(self, playback: Playback, has_key_frames: bool) -> Iterator[Frame | None]:
        """Packets that wait for a key frame are a sign of life, for a while."""
        last_picture = time.monotonic()
        for frame in playback.frames():
            if not playback.failed_packets:
                last_picture = time.monotonic()
            patience = MAX_KEY_FRAME_SECONDS if has_key_frames else self.options.stall_seconds
            if time.monotonic() - last_picture > patience:
                raise self._failure(f"it has sent no picture that can be decoded for {patience:g} s")
            yield frame

    def _recording(self, playback: Playback) -> Iterator[Frame | None]:
        shown, earlier = time.monotonic(), 0.0
        for frames in playback.frames(), playback.last_frames():
            for frame in frames:
                if frame:
                    self._wait_for_reader()
                    shown, earlier = max(shown + frame.seconds - earlier, time.monotonic()), frame.seconds
                    while (left := shown - time.monotonic()) > 0 and not self._closing.wait(min(left, 0.1)):
                        yield None
                yield frame
        if playback.count >= 0.95 * (playback.length or 0):  # the length may be an estimate
            raise EndOfSource(f"{self.name}: the recording has ended")

    def _cannot_open(self, error: Exception, url: str) -> SourceError:
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            remedy = "check the user name and the password" if "@" in url or "=" in url else "it needs user:password@"
            return LoginRefused(f"{self.name}: the stream cannot be opened: the login was refused; {remedy}")
        return self._failure(f"the stream cannot be opened: {_cause(error, url)}")


def escaped_url(spec: str) -> str:
    """The URL as FFmpeg needs it: the scheme in lower case, and no bare `/`, `?`, `#` or bracket in the password."""
    scheme, _, rest = spec.partition("://")
    login, at, address = rest.rpartition("@")
    if ":" in login and not _WHOLE_HOST.match(login):
        rest = quote(login, safe="%:!$&'()*+,;=") + at + address
    return f"{scheme.lower()}://{rest}"


def _cause(error: Exception, url: str) -> str:
    """In words that quote no part of the URL."""
    causes: list[tuple[type | tuple[type, ...], str]] = [
        (av.HTTPNotFoundError, "the server has nothing at this path"),
        (ConnectionRefusedError, "the connection was refused; check the port"),
        ((av.ExitError, TimeoutError), "the server does not answer"),
        (av.ProtocolNotFoundError, "this kind of address is not supported"),
        (av.InvalidDataError, "the answer is no video; check the port and the path"),
        (ssl.SSLError, "the server does not speak TLS on this port"),
    ]
    for kind, words in causes:
        if isinstance(error, kind):
            return words
    if isinstance(error, Untrusted | NoVideo):
        return str(error)
    if not isinstance(error, av.FFmpegError | OSError):
        return "its address is malformed"
    if (error.errno == errno.EIO or isinstance(error, socket.gaierror)) and not _is_known_host(url):
        return "no host of this name is known"
    return str(error.strerror)


def _is_known_host(url: str) -> bool:
    try:
        socket.getaddrinfo(urlsplit(url).hostname, None)
    except (OSError, ValueError):
        return False
    return True
