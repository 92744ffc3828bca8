"""A source's name without its secrets."""

import os
import re


def public_name(spec: str) -> str:
    """A URL without its login, its query, or settings in its path. A mistyped URL is treated alike.

    No URL parser is used: people leave `@`, `/` and `#` in passwords unescaped, and a parser would show the rest.
    """
    if os.path.lexists(spec) or not re.search(r"://|:.*[@=]|\?.*=", spec, re.DOTALL):
        return spec
    scheme = found[0] if (found := re.match(r"\s*[A-Za-z][A-Za-z0-9+]*:?//", spec)) else ""
    login, _, address = spec[len(scheme) :].rpartition("@")
    if "=" in login:  # the `@` may be part of a password in the query
        return f"{scheme}***"
    return (scheme or "***@" * bool(login)) + re.sub(r"(?s)([?=;#]).*", r"\1***", address)
