"""Secrets: files in the `secrets` folder beside the config, which systemd hands over as credentials."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from sparsecade.errors import InputError
from sparsecade.io.files import read_utf8

_REFERENCE = re.compile(r"\{secret:([^{}]*)\}")


def secret_path(name: str, folder: Path) -> Path:
    """Where this process can read the secret of the config in `folder`."""
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise InputError("a secret's name is a file name of letters, digits, `_`, `-` and `.`")
    if credentials := os.environ.get("CREDENTIALS_DIRECTORY"):
        path = Path(credentials) / f"secrets_{name}"
        if not path.exists():
            raise InputError(f"no secret `{name}`: put it in {folder / 'secrets'} and restart the service")
        return path
    return folder / "secrets" / name


def fill_secrets(text: str, folder: Path) -> str:
    """`text` with each `{secret:NAME}` replaced by that file's content, percent-encoded inside a URL."""

    def content(reference: re.Match[str]) -> str:
        path = secret_path(reference[1], folder)
        if not (secret := read_utf8(path, 1).strip("\r\n")):
            raise InputError(f"{path}: the secret is empty")
        return quote(secret, safe="") if "://" in text else secret

    return _REFERENCE.sub(content, text)
