"""Reading label files as text."""

import math
import re
from collections.abc import Callable
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.io.files import read_utf8

MAX_MEGABYTES = 1000  # for a list of a whole set
MAX_MEGABYTES_FOR_AN_IMAGE = 10


def read_text(path: Path, megabytes: int = MAX_MEGABYTES) -> str:
    """The text of a label file."""
    return read_utf8(path, megabytes)


def read_lines(path: Path, is_record: Callable[[str], object], megabytes: int = MAX_MEGABYTES) -> list[tuple[str, str]]:
    """`file:line` and the text of each line, but for empty ones, comments, and titles above the first record."""
    stripped = (line.strip().strip(",;\t ") for line in read_text(path, megabytes).splitlines())
    lines = [(f"{path}:{number}", text) for number, text in enumerate(stripped, 1) if text and text[0] != "#"]
    return lines[next((index for index, (_, text) in enumerate(lines) if is_record(text)), 0) :]


def fields(text: str) -> list[str]:
    """The values of a line. Commas part them only where nothing else does; otherwise they are decimal commas."""
    parts = [part.strip(",\"'") for part in re.split(r"[\s;|]+", text)]
    parts = [part for part in parts if part]
    return parts if len(parts) > 1 else [part.strip("\"'") for part in text.split(",") if part]


def number(text: str) -> float:
    """The finite number that `text` spells."""
    try:
        if math.isfinite(value := float(text.replace(",", "."))):
            return value
    except ValueError:
        pass
    raise InputError(f"{text[:40]!r} is not a number")


def is_set(text: str | None) -> bool:
    """Whether a flag is on, however it is spelled."""
    return (text or "").strip().lower() in ("1", "1.0", "true", "yes")
