"""The start of a config file, for a camera that only the command line has given."""

import json
from pathlib import Path

import msgspec

from sparsecade.service import config
from sparsecade.video.sources import is_live, public_name


def starter_config(camera: config.Camera) -> str:
    """The camera's keys that differ from the defaults, as lines of TOML. A stream's secrets are left out."""
    source = public_name(camera.source) if is_live(camera.source) else str(Path(camera.source).absolute())
    reminder = "  # complete the address: its secret parts are not shown" * (
        is_live(source) and source != camera.source
    )
    defaults = msgspec.structs.asdict(config.Camera(source=camera.source))
    changed = {key: value for key, value in msgspec.structs.asdict(camera).items() if value != defaults[key]}
    lines = [f"source = {_toml(source)}{reminder}", *(f"{key} = {_toml(value)}" for key, value in changed.items())]
    return "\n".join(lines).encode(errors="replace").decode()


def _toml(value: object) -> str:
    """TOML spells text, numbers and lists of them as JSON does."""
    return json.dumps(value, ensure_ascii=False)
