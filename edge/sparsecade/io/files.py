"""Reading within a limit, and writing so that a failure never harms an earlier file."""

import contextlib
import errno
import os
import secrets
from pathlib import Path

from sparsecade.errors import InputError


def read_limited(path: Path, megabytes: int) -> bytes:
    """The file's bytes; InputError if it is unreadable or larger than the limit."""
    limit = megabytes * 1_000_000
    try:
        with path.open("rb") as file:
            data = b"" if (size := os.fstat(file.fileno()).st_size) > limit else file.read((size or limit) + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if max(size, len(data)) > limit:
        raise InputError(f"{path}: larger than the limit of {megabytes} MB")
    return data


def read_utf8(path: Path, megabytes: int) -> str:
    """The text of a UTF-8 file, without its byte order mark."""
    try:
        return read_limited(path, megabytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8") from error


def make_folder(folder: Path) -> None:
    """Make it and its parents, unless they are there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), error.filename) from error


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace `path` with `data` in one step. A private file is readable by its owner alone."""
    make_folder(path.parent)
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if private else 0o666)) as file:
            if os.name == "posix":
                with contextlib.suppress(FileNotFoundError, PermissionError):  # root keeps a file with its owner
                    earlier = path.stat()
                    os.fchown(file.fileno(), earlier.st_uid, earlier.st_gid)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
