"""Trust in a stream's TLS certificate: by the system's authorities, by a `ca_file`, or by its fingerprint.

FFmpeg checks authorities itself, but cannot pin a certificate. A pinned stream therefore goes through a relay on
loopback, which checks the very connection that carries the login.
"""

import contextlib
import hashlib
import os
import re
import select
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from sparsecade.video.sources.base import Options, plain_fingerprint

_SECURE = {"rtsps": ("rtsp", 322), "https": ("http", 443)}  # the plain scheme and the usual port
# PyAV's wheels look only where Red Hat keeps its authorities.
_SYSTEM_FILES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/cert.pem", "/etc/ssl/cert.pem")
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)

Address = tuple[str, int]


class Route(NamedTuple):
    """`opener` opens each URL in FFmpeg's place."""

    url: str
    settings: dict[str, str]
    opener: Callable | None = None


class Untrusted(Exception):
    """The login must not be sent to this server."""


@contextlib.contextmanager
def trusted_route(url: str, options: Options) -> Iterator[Route]:
    """How FFmpeg is to reach the URL. Raises Untrusted before any login is sent."""
    authorities = os.fspath(options.ca_file) if options.ca_file else _system_authorities()
    settings = {"tls_verify": "1"} | ({"ca_file": authorities} if authorities else {})
    parts = urlsplit(url)
    if parts.scheme not in _SECURE:
        if options.fingerprint:
            raise Untrusted("a fingerprint needs an address with rtsps:// or https://")
        yield Route(url, settings)
        return
    scheme, port = _SECURE[parts.scheme]
    address = parts.hostname or "", parts.port or port
    if (pin := _pin(address, options, authorities)) is None:
        if parts.scheme == "https" and parts.path.lower().endswith(".m3u8"):
            from sparsecade.video.sources.playlists import PlaylistOpener

            opener = PlaylistOpener(authorities, options.stall_seconds)
            yield Route(opener.after_redirects(url), {"http_persistent": "0"}, opener)
        else:
            yield Route(url, settings)
        return
    with _Relay(address, pin, options.stall_seconds) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.2,), name="sparsecade-tls", daemon=True).start()
        login, at, host = parts.netloc.rpartition("@")
        local = parts._replace(scheme=scheme, netloc=f"{login}{at}127.0.0.1:{relay.server_address[1]}")
        try:
            yield Route(local.geturl(), settings | {"rtsp_transport": "tcp", "headers": f"Host: {host}\r\n"})
        finally:
            relay.shutdown()


def _system_authorities() -> str | None:
    return next(
        (path for path in (ssl.get_default_verify_paths().cafile, *_SYSTEM_FILES) if path and Path(path).is_file()),
        None,
    )


def _pin(address: Address, options: Options, authorities: str | None) -> str | None:
    """The fingerprint to insist on, or None to leave the check to FFmpeg, whose errors do not name the cause."""
    if options.fingerprint:
        pin = plain_fingerprint(options.fingerprint)
        _connect_pinned(address, pin, options.stall_seconds).close()
        return pin
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(authorities) if authorities else context.load_default_certs()
    except OSError:
        raise Untrusted(f"{authorities} holds no certificate in PEM form") from None
    try:
        _connect(address, context, options.stall_seconds / 2).close()  # which leaves FFmpeg its time
    except ssl.SSLCertVerificationError as error:
        with _connect(address, _unchecking(), options.stall_seconds) as connection:
            shown = _fingerprint(connection)
        if options.ca_file and shown in _fingerprints_in(Path(options.ca_file)):  # the camera's own, whatever its name
            return shown
        raise Untrusted(
            f"its certificate is not trusted ({error.verify_message.rstrip('.')}). Give its authority as `ca_file` or, "
            f"if this is your camera's, the `fingerprint` {_spelled(shown)}"
        ) from None
    except OSError:  # FFmpeg may know a proxy, and else meets the same fault
        pass
    return None


def _fingerprints_in(path: Path) -> list[str]:
    texts = _PEM.findall(path.read_text(errors="replace"))
    return [hashlib.sha256(ssl.PEM_cert_to_DER_cert(text)).hexdigest() for text in texts]


def _fingerprint(connection: ssl.SSLSocket) -> str:
    return hashlib.sha256(connection.getpeercert(binary_form=True) or b"").hexdigest()


def _spelled(fingerprint: str) -> str:
    return bytes.fromhex(fingerprint).hex(":").upper()


def _unchecking() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_ciphers("DEFAULT")  # many cameras know only the RSA key exchange, which Python leaves out
    return context


def _connect(address: Address, context: ssl.SSLContext, seconds: float) -> ssl.SSLSocket:
    return context.wrap_socket(socket.create_connection(address, seconds), server_hostname=address[0])


def _connect_pinned(address: Address, pin: str, seconds: float) -> ssl.SSLSocket:
    connection = _connect(address, _unchecking(), seconds)
    if (shown := _fingerprint(connection)) != pin:
        connection.close()
        raise Untrusted(f"its certificate is not the pinned one: it has the fingerprint {_spelled(shown)}")
    return connection


class _Relay(socketserver.ThreadingTCPServer):
    """Carries each plain connection on loopback to the pinned server, in TLS. It holds no secret."""

    daemon_threads, block_on_close = True, False

    def __init__(self, address: Address, pin: str, seconds: float) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._target = address, pin, seconds

    def finish_request(self, request: socket.socket, client_address: object) -> None:  # type: ignore[override]
        with contextlib.suppress(OSError, Untrusted), _connect_pinned(*self._target) as server:
            server.setblocking(False)  # bytes that are ready may be TLS's own, with no data in them
            while True:
                for sender in select.select([request, server], [], [])[0]:
                    with contextlib.suppress(ssl.SSLWantReadError):
                        if not (data := sender.recv(1 << 16)):
                            return
                        (server if sender is request else request).sendall(data)
