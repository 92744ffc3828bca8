"""Secrets: files in the `secrets` folder beside the config, which systemd hands over as credentials.

Every secret that has been read is remembered, so that `redact` can take it out of any message.
"""

import os
import re
from pathlib import Path
from urllib.parse import quote

from sparsecade.errors import InputError
from sparsecade.io.files import read_utf8
from sparsecade.service.names import short_hash

MIN_PIECE = 6  # characters of a part of a secret, such as the key in a URL, from which it is hidden by itself

_REFERENCE = re.compile(r"\{secret:([^{}]*)\}")
_hidden: list[str] = []  # in lower case, as a URL parser gives a host; the longest first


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


def fill_secrets(text: str, folder: Path, published: bool = False) -> str:
    """`text` with each `{secret:NAME}` replaced by that file's content, percent-encoded inside a URL.

    A text that is `published`, as the device's name is, gets a hash of the content in its place.
    """

    def content(reference: re.Match[str]) -> str:
        path = secret_path(reference[1], folder)
        if not (secret := read_utf8(path, 1).strip("\r\n")):
            raise InputError(f"{path}: the secret is empty")
        _remember(secret)
        if published:
            return short_hash(secret.encode())
        return quote(secret, safe="") if "://" in text else secret

    return _REFERENCE.sub(content, text)


def redact(text: str) -> str:
    """The text with `***` for each secret."""
    lower = text.lower()
    for secret in _hidden:
        if secret in lower:
            text = re.sub(re.escape(secret), "***", text, flags=re.IGNORECASE)
    return text


def _remember(secret: str) -> None:
    global _hidden
    hostless = re.sub(r"^\w+://(.*@)?[^/?#]*", r"\1", secret)  # of a whole URL, messages may name the host
    pieces = [piece for piece in re.split(r"[/?=;#@:&\s]", hostless) if len(piece) >= MIN_PIECE]
    spellings = (form for text in (secret, *pieces) for form in (text, quote(text, safe=""), repr(text)[1:-1]))
    _hidden = sorted({*_hidden, *(form.lower() for form in spellings)}, key=len, reverse=True)
