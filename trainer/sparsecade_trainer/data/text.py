"""Reading label files as text."""

from collections.abc import Iterator
from pathlib import Path

from sparsecade.errors import InputError
from sparsecade.files import read_limited

MOST_MEGABYTES = 1000


def read_text(path: Path, megabytes: int = MOST_MEGABYTES) -> str:
    """The text of a UTF-8 file."""
    try:
        return read_limited(path, megabytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8") from error


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """`file:line` and the text of each line that is neither empty nor a comment."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if (text := line.strip()).strip(",; \t") and not text.startswith("#"):
            yield f"{path}:{number}", text
