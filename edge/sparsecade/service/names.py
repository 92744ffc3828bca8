"""Ids for topics and file names, made from names that may hold anything."""

import contextlib
import hashlib
import re
import uuid
from pathlib import Path

# The board's serial number comes first, because a cloned SD card keeps its machine id.
_IDENTITY_FILES = (Path("/sys/firmware/devicetree/base/serial-number"), Path("/etc/machine-id"))


def slug(name: str) -> str:
    """The name in letters, digits, `_` and `-`. Where more than spaces must change, a hash keeps names apart."""
    spaced = name.replace(" ", "_")
    plain = re.sub(r"[^A-Za-z0-9_-]", "", spaced)[:64]
    return plain if plain == spaced else f"{plain}-{short_hash(name.encode())}".lstrip("-")


def device_id(name: str) -> str:
    """An id that differs between two devices of the same name, and does not change with a restart."""
    return f"{slug(name)}-{short_hash(b'sparsecade' + _identity())}"


def _identity() -> bytes:
    for path in _IDENTITY_FILES:
        with contextlib.suppress(OSError):
            if identity := path.read_bytes().strip(b"0\0\n"):
                return identity
    return uuid.getnode().to_bytes(8)


def short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:6]
