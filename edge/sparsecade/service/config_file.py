"""Reading the config file, and laying the command line over it."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sparsecade.errors import InputError
from sparsecade.io.files import read_limited
from sparsecade.model.loading import shipped_names
from sparsecade.service.config import UNNAMED, VERSION, CommandLineCamera, Config, Preview
from sparsecade.service.logs import log
from sparsecade.service.secrets import fill_secrets, redact, secret_path
from sparsecade.service.tables import Keys, dotted, read_tables
from sparsecade.video.sources import is_live

MAX_KILOBYTES = 256
MAX_DOTS = 1000  # in a line: tomllib's work grows with the square of a dotted key's length
MAX_DEPTH = 5  # of keys, as in cameras.NAME.zones.NAME.polygon
_PATH_KEYS = ("model", "folder", "people", "ca_file", "cert_file", "key_file")


def read_config(path: Path) -> Config:
    """The file's settings, with secrets filled in and paths made absolute; InputError naming the key otherwise."""
    data, folder = read_limited(path, 1), path.absolute().parent
    try:
        document = _parse(data)
        if isinstance(version := document.get("version"), int) and version > VERSION:
            raise InputError(f"version: is {version}, and this release reads {VERSION}: upgrade sparsecade")
        return read_tables(_resolve(document, (), folder), Config)
    except InputError as error:
        raise InputError(redact(f"{path}: {error}")) from None


def assemble(
    path: Path | None, source: str | None, camera_options: Mapping[str, Any], preview: bool = False, send: bool = False
) -> Config:
    """The file's settings, if there is a file, under those of the command line.

    A recording as the `source` is a trial: unless `send` is set, its events must not reach the live automations.
    """
    config = read_config(path) if path else Config()
    if source is not None and not is_live(source) and not send and (config.mqtt or config.webhook):
        log.info("This is a trial on a recording, so nothing goes to MQTT or the webhook. --send changes that.")
        config = replace(config, mqtt=None, webhook=None)
    cameras = config.cameras
    if source is not None:
        if len(cameras) > 1:
            raise InputError(f"{path}: has {len(cameras)} cameras, and a SOURCE can take the place of only one")
        cameras = {name: replace(camera, source=source) for name, camera in cameras.items()}
        cameras = cameras or {UNNAMED: CommandLineCamera(source=source)}
    if not cameras:
        raise InputError(f"{path}: cameras: there is none. Add a table [cameras.NAME] with a `source`")
    cameras = {name: replace(camera, **camera_options) for name, camera in cameras.items()}
    return replace(config, cameras=cameras, preview=config.preview or (Preview() if preview else None))


def _parse(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_KILOBYTES * 1000:
        raise InputError(f"larger than the limit of {MAX_KILOBYTES} kB")
    if any(line.count(b".") > MAX_DOTS for line in data.splitlines()):
        raise InputError(f"a line has more than the limit of {MAX_DOTS} dots")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError("not UTF-8 text. Save it as UTF-8") from error
    except RecursionError as error:
        raise InputError("nested too deeply") from error
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}{_invisible_cause(data, str(error))}") from error


def _invisible_cause(data: bytes, message: str) -> str:
    """Text pasted from a web page can look right and yet be wrong."""
    if not (place := re.search(r"line (\d+), column (\d+)", message)):
        return ""
    line, column = data.decode("utf-8-sig").split("\n")[int(place[1]) - 1], int(place[2])
    character = line[column - 1 : column]
    return "" if character.isascii() else f". There stands a {unicodedata.name(character, 'special character').lower()}"


def _resolve(value: Any, keys: Keys, folder: Path) -> Any:
    """A table, a list of models or a single value, with secrets filled in and paths made absolute."""
    if isinstance(value, dict) and len(keys) < MAX_DEPTH:
        return {key: _resolve(entry, (*keys, key), folder) for key, entry in value.items()}
    try:
        if isinstance(value, list):
            return [_resolve_value(entry, keys, folder) for entry in value]
        return _resolve_value(value, keys, folder)
    except InputError as error:
        raise InputError(f"{dotted(keys)}: {error}") from error


def _resolve_value(value: object, keys: Keys, folder: Path) -> object:
    key = "" if keys[:2] == ("webhook", "headers") else keys[-1]
    if key in ("source", "protocol") and type(value) is int:
        return str(value)
    if not isinstance(value, str) or not value:
        return value
    if key == "key_file" and Path(value).parent == Path("secrets"):
        return str(secret_path(Path(value).name, folder))
    text = fill_secrets(value, folder, published=keys[0] == "device")
    names_a_file = key in _PATH_KEYS or (key == "source" and not is_live(text))
    if names_a_file and not (key == "model" and text in shipped_names()):
        return str(folder / (Path.home() / text[2:] if text.startswith("~/") else text))
    return text
