"""The config file's schema. docs/service.md describes each key."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from sparsecade.service.names import device_id, slug
from sparsecade.service.tables import Table
from sparsecade.video.tracks import LIFETIME

VERSION = 1
MAX_CAMERAS = 32
MAX_ZONES = 32
MAX_LINES = 32
MAX_MODELS = 8
UNNAMED = "camera"  # the name of a camera that only the command line gives
OUTPUTS = ("mqtt", "webhook", "snapshots", "uncertain_frames", "preview")


def _text(pattern: str, expected: str) -> Meta:
    return Meta(pattern=rf"\A(?:{pattern})\Z", extra={"expected": expected})


_PRINTABLE = r"[^\x00-\x1f\x7f]"
Text = Annotated[str, _text(rf"{_PRINTABLE}+", "text in quotes, on one line")]
Id = Annotated[str, _text(r"[A-Za-z0-9_-]{1,64}", "1 to 64 letters, digits, `_` or `-`")]
Host = Annotated[
    str, _text(r"[\w.-]{1,253}|[0-9A-Fa-f]*(?::[0-9A-Fa-f.]*){2,7}", "a name or an address, without a scheme or port")
]
Prefix = Annotated[
    str, _text(r"[\w.-]{1,64}(?:/[\w.-]{1,64}){0,7}", "words of letters, digits, `_`, `-` and `.`, joined by `/`")
]
Token = Annotated[str, _text(r"[!-~]{16,512}", "16 or more ASCII characters without spaces")]
HeaderValue = Annotated[str, _text(r"[ -~]*", "ASCII text on one line")]
Port = Annotated[int, Meta(ge=1, le=65535)]
Pixels = Annotated[int, Meta(ge=1, le=16384)]
Seconds = Annotated[float, Meta(gt=0, le=86400)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Polygon = Annotated[
    tuple[tuple[Fraction, Fraction], ...],
    Meta(
        min_length=3,
        max_length=256,
        extra={"expected": "3 to 256 corners [x, y], in fractions of the frame from 0 to 1"},
    ),
]
Ends = Annotated[
    tuple[tuple[Fraction, Fraction], tuple[Fraction, Fraction]],
    Meta(extra={"expected": "two points [[x, y], [x, y]], in fractions of the frame from 0 to 1"}),
]
Models = Annotated[
    Text | Annotated[tuple[Text, ...], Meta(min_length=1, max_length=MAX_MODELS)],
    Meta(extra={"expected": f'a name or file in quotes, or a list of 1 to {MAX_MODELS}, such as ["person", "face"]'}),
]
Megabytes = Annotated[float, Meta(gt=0, le=1e7)]


class DeviceTable(Table, frozen=True, kw_only=True):
    name: Text = msgspec.field(default_factory=socket.gethostname)
    id: Id | None = None

    @property
    def plain_id(self) -> str:
        return self.id or device_id(self.name)

    @property
    def full_id(self) -> str:
        return self.plain_id


class AssignedDevice(DeviceTable, frozen=True, kw_only=True):
    """The device of a running service, whose id may have got an ending that keeps it apart from another one's."""

    given: str

    @property
    def full_id(self) -> str:
        return self.given


class ZoneTable(Table, frozen=True, kw_only=True):
    polygon: Polygon
    ignore: bool = False


class LineTable(Table, frozen=True, kw_only=True):
    points: Ends

    def __post_init__(self) -> None:
        if self.points[0] == self.points[1]:
            raise ValueError("the two `points` are the same")


class Camera(Table, frozen=True, kw_only=True):
    source: Text
    model: Models = "face"
    min_size: Pixels | None = None
    max_size: Pixels | None = None
    threshold: Fraction | None = None
    threads: Annotated[int, Meta(ge=1, le=64)] = 1
    motion: bool = True
    fps: Annotated[float, Meta(ge=1, le=240)] | None = None
    width: Pixels | None = None
    height: Pixels | None = None
    rotation: Literal[0, 90, 180, 270] = 0
    exposure: Literal["normal", "sport", "long"] | None = None
    ev: Annotated[float, Meta(ge=-10, le=10)] | None = None
    timeout: Annotated[float, Meta(ge=1, le=600)] = 5.0
    ca_file: Text | None = None
    fingerprint: Text | None = None
    hardware: bool = True
    lifetime: Seconds = LIFETIME
    zones: dict[str, ZoneTable] = msgspec.field(default_factory=dict)
    lines: dict[str, LineTable] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_names("zones", self.zones, MAX_ZONES)
        _check_names("lines", self.lines, MAX_LINES)
        if len(set(self.models)) < len(self.models):
            raise ValueError("`model` names one model twice")

    @property
    def models(self) -> tuple[str, ...]:
        return (self.model,) if isinstance(self.model, str) else self.model


class CommandLineCamera(Camera, frozen=True, kw_only=True):
    """One that no config file holds."""


class Mqtt(Table, frozen=True, kw_only=True):
    host: Host
    port: Port | None = None
    username: Text | None = None
    password: Text | None = None
    tls: bool | None = None
    ca_file: Text | None = None
    cert_file: Text | None = None
    key_file: Text | None = None
    protocol: Literal["5", "3.1.1"] = "5"
    topic_prefix: Prefix = "sparsecade"
    discovery: bool = True
    discovery_prefix: Prefix = "homeassistant"
    max_delay: Seconds = 10.0

    def __post_init__(self) -> None:
        if self.password is not None and self.username is None:
            raise ValueError("`password` needs a `username`")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs a `cert_file`")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("`ca_file` and `cert_file` need `tls = true`")

    @property
    def secure(self) -> bool:
        """Whether to use TLS: as set, or else whenever another key implies it."""
        return bool(self.ca_file or self.cert_file or self.port == 8883) if self.tls is None else self.tls

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.secure else 1883)


class Webhook(Table, frozen=True, kw_only=True):
    url: Text
    headers: dict[str, HeaderValue] = msgspec.field(default_factory=dict)
    ca_file: Text | None = None
    timeout: Seconds = 5.0
    retries: Annotated[int, Meta(ge=0, le=10)] = 3
    max_delay: Seconds = 10.0

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.url)
            sound = url.scheme in ("http", "https") and url.hostname and " " not in url.netloc and url.port != 0
        except ValueError:  # its message may quote a password
            sound = False
        if not sound:
            raise ValueError("`url` must look like http://HOST:PORT/PATH or https://HOST/PATH")
        for name in self.headers:
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
                raise ValueError(f"`headers`: {name!r} cannot be the name of a header")


class Snapshots(Table, frozen=True, kw_only=True):
    folder: Text
    megabytes: Megabytes = 200.0


class UncertainFrames(Table, frozen=True, kw_only=True):
    folder: Text
    megabytes: Megabytes = 50.0


class Preview(Table, frozen=True, kw_only=True):
    host: Host = "127.0.0.1"
    port: Port = 8765
    token: Token | None = None

    def __post_init__(self) -> None:
        if self.token is None and not is_loopback(self.host):
            raise ValueError("a `host` beyond loopback needs a `token`. Make one with: openssl rand -hex 16")


class Recognition(Table, frozen=True, kw_only=True):
    people: Text
    threshold: Fraction | None = None
    print_names: bool = False


class Config(Table, frozen=True, kw_only=True):
    version: Literal[1] = 1
    device: DeviceTable = msgspec.field(default_factory=DeviceTable)
    cameras: dict[str, Camera] = msgspec.field(default_factory=dict)
    mqtt: Mqtt | None = None
    webhook: Webhook | None = None
    snapshots: Snapshots | None = None
    uncertain_frames: UncertainFrames | None = None
    preview: Preview | None = None
    recognition: Recognition | None = None

    def __post_init__(self) -> None:
        _check_names("cameras", self.cameras, MAX_CAMERAS)

    def outputs(self) -> dict[str, Table]:
        """The tables of the outputs that are switched on."""
        return {name: table for name in OUTPUTS if (table := getattr(self, name)) is not None}

    def summary(self) -> str:
        """What is switched on, in one line that holds no secret."""
        outputs = ["stdout", *self.outputs()]
        naming = " Recognition is on." if self.recognition else ""
        return (
            f"Device: {self.device.full_id}. Cameras: {', '.join(self.cameras)}. Outputs: {', '.join(outputs)}.{naming}"
        )


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _check_names(table: str, names: Iterable[str], most: int) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not re.fullmatch(rf"{_PRINTABLE}{{1,64}}", name):
            raise ValueError(f"`{table}`: a name has 1 to 64 characters, on one line; {name[:70]!r} has not")
        if (other := seen.setdefault(slug(name).lower(), name)) != name:
            raise ValueError(f"`{table}`: the names {other!r} and {name!r} are too alike")
        if len(seen) > most:
            raise ValueError(f"`{table}`: more than the limit of {most}")
