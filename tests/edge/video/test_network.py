"""Streams from a real RTSP server, with logins and certificates."""

import contextlib
import functools
import hashlib
import socket
import ssl
import subprocess
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest

from clips import encode, walk
from rtsp_server import RtspServer, write_certificate
from service_peers import free_port, program
from sparsecade import InputError
from sparsecade.video.sources import LoginRefused, SourceError, certificates, open_source
from sparsecade.video.sources.network import escaped_url

IMAGES = walk(20)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rtsp")
    write_certificate(folder, "camera", issuer=write_certificate(folder, "authority"))
    write_certificate(folder, "stranger")
    encode(folder / "clip.mp4", IMAGES, g=5, bf=0)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with contextlib.closing(RtspServer(folder, folder / "camera.pem")) as server:
        server.play(folder / "clip.mp4", "door")
        yield server


def fingerprint(path):
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(path.read_text())).digest().hex(":").upper()


def assert_plays(url, **options):
    with open_source(url, stall_seconds=20, **options) as source:
        seen = source.read()
    assert min(cv2.absdiff(seen.image, image).mean() for image in IMAGES) < 3


def failure_of(url, **options):
    with open_source(url, **{"stall_seconds": 20} | options) as source, pytest.raises(SourceError) as caught:
        source.read()
    assert "SECRET" not in str(caught.value)
    assert caught.value.__cause__ is None
    return caught.value


def test_a_stream_plays_in_silence(server, capfd):
    assert_plays(server.url("door"))
    assert capfd.readouterr() == ("", "")


def test_h265_plays_from_its_first_whole_picture(server, folder):
    settings = {"x265-params": "keyint=10:bframes=0:log-level=none:pools=none"}
    assert_plays(server.play(encode(folder / "h265.mp4", IMAGES, "libx265", crf=18, **settings), "h265"))


def test_a_refused_login_is_tried_once_and_told_apart(server):
    assert isinstance(failure_of(server.url("door", password="SECRET-mistyped")), LoginRefused)
    assert server.logins_with("SECRET-mistyped") == 1


def test_each_other_failure_has_its_own_cause(server):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        errors = {
            "nothing at this path": failure_of(server.url("dor")),
            "connection was refused": failure_of(f"rtsp://me:SECRET@127.0.0.1:{free_port()}/door"),
            "does not answer": failure_of(f"rtsp://me:SECRET@127.0.0.1:{mute.getsockname()[1]}/", stall_seconds=1),
        }
    for words, error in errors.items():
        assert words in str(error)
        assert not isinstance(error, LoginRefused)


@pytest.mark.parametrize(
    ("typed", "escaped"),
    [
        ("RTSP://me:a/b#c?d@e@camera:554/live", "rtsp://me:a%2Fb%23c%3Fd%40e@camera:554/live"),
        ("rtsp://me:a%40b@camera/live", "rtsp://me:a%40b@camera/live"),
        ("http://camera:81/video?mail=me@home", "http://camera:81/video?mail=me@home"),
        ("http://me:word@camera/a@2x.mp4", "http://me:word@camera/a@2x.mp4"),
    ],
)
def test_a_password_may_be_typed_as_it_is(typed, escaped):
    assert escaped_url(typed) == escaped


def test_the_wait_for_a_far_key_frame_is_no_stall(server, folder):
    url = server.play(encode(folder / "far.mp4", IMAGES * 4, g=1000, bf=0, sc_threshold=0), "far")
    time.sleep(0.5)  # so that the first key frame has passed; the next comes after 8 s
    with open_source(url, stall_seconds=3) as source:
        assert cv2.absdiff(source.read().image, IMAGES[0]).mean() < 5


def test_a_certificate_is_trusted_by_its_authority_by_itself_or_by_its_fingerprint(server, folder, monkeypatch):
    named, numbered = (server.url("door", secure=True, host=host) for host in ("localhost", "127.0.0.1"))
    assert_plays(named, ca_file=folder / "authority.pem")
    assert_plays(numbered, ca_file=folder / "camera.pem")
    assert_plays(numbered, fingerprint=f"sha256 Fingerprint={fingerprint(folder / 'camera.pem')}")
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "authority.pem"))
    assert_plays(named)


def test_an_untrusted_server_gets_no_login(server, folder, monkeypatch):
    hosts = "localhost", "127.0.0.1"
    named, numbered = (server.url("door", password="SECRET-unsent", secure=True, host=host) for host in hosts)
    for url, options in [
        (named, {}),
        (named, {"ca_file": folder / "stranger.pem"}),
        (numbered, {"ca_file": folder / "authority.pem"}),
        (named, {"fingerprint": fingerprint(folder / "stranger.pem")}),
    ]:
        assert fingerprint(folder / "camera.pem") in str(failure_of(url, **options))
        with monkeypatch.context() as patch:  # as if another server had answered the first look at the certificate
            pin = options.get("fingerprint")
            patch.setattr(certificates, "_pin", lambda *_, pin=pin: pin and certificates.plain_fingerprint(pin))
            failure_of(url, **options)
    assert server.logins_with("SECRET-unsent") == 0


@pytest.mark.parametrize("name", ["clip.mp4", "list.m3u8"])
def test_https_is_checked_likewise(folder, name):
    segments = [program("ffmpeg"), "-v", "error", "-y", "-i", folder / "clip.mp4", "-c", "copy", folder / "list.m3u8"]
    subprocess.run(segments, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "camera.pem", folder / "camera.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as web:
        web.socket = context.wrap_socket(web.socket, server_side=True)
        threading.Thread(target=web.serve_forever, args=(0.02,), daemon=True).start()
        url = f"https://localhost:{web.server_port}/{name}"
        try:
            assert_plays(url, ca_file=folder / "authority.pem")
            assert_plays(url, fingerprint=fingerprint(folder / "camera.pem"))
            assert "not trusted" in str(failure_of(url))
            assert "nothing at this path" in str(
                failure_of(url.replace(name, f"x{name}"), ca_file=folder / "authority.pem")
            )
        finally:
            web.shutdown()


def test_a_pin_that_could_not_be_checked_is_refused(folder):
    assert "needs an address with rtsps" in str(failure_of(f"rtsp://127.0.0.1:{free_port()}/", fingerprint="ab" * 32))
    for options in {"fingerprint": "ab" * 20}, {"ca_file": folder / "absent.pem"}:
        with pytest.raises(InputError, match=next(iter(options))):
            open_source(f"rtsps://127.0.0.1:{free_port()}/", **options)
