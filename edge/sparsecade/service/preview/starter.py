"""The start of a config file, for a camera that only the command line has given."""

import json
import re
from pathlib import Path

import msgspec

from sparsecade.service import config
from sparsecade.video.sources import is_live, public_name


def starter_config(camera: config.Camera) -> str:
    """The camera's keys that differ from the defaults, as lines of TOML. A stream's secrets are left out."""
    if is_live(camera.source):
        source = re.sub(r"(?s)(://[^/?#;]*/?).*", r"\1", public_name(camera.source))  # a path may hold a key too
        reminder = "" if source == camera.source else "  # complete this: a login and a path are never shown here"
    else:
        source, reminder = str(Path(camera.source).absolute()), ""
    defaults = msgspec.structs.asdict(config.Camera(source=camera.source))
    changed = {key: value for key, value in msgspec.structs.asdict(camera).items() if value != defaults[key]}
    lines = [f"source = {_toml(source)}{reminder}", *(f"{key} = {_toml(value)}" for key, value in changed.items())]
    return "\n".join(lines).encode(errors="replace").decode()


def _toml(value: object) -> str:
    """TOML spells text, numbers and lists of them as JSON does."""
    return json.dumps(value, ensure_ascii=False)
