"""Reading within a limit, and writing so that a failure never harms an earlier file."""

import contextlib
import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from sparsecade.errors import InputError

_DRAFT_DIGITS = 16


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


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make an OSError in the block name this path. That of a full disk names none by itself."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace `path` with `data` in one step, keeping its owner and mode.

    A private file is readable by its owner alone, unless it replaces one that only its group could read too.
    """
    make_folder(path.parent)
    draft = path.with_name(f".{secrets.token_hex(_DRAFT_DIGITS // 2)}.part")
    with naming(path):
        try:
            earlier = path.stat() if path.exists() else None
            mode = 0o600 if private or earlier else 0o666
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                if earlier and sys.platform != "win32":
                    _inherit_access(file.fileno(), earlier, private)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def drafts_in(folder: Path) -> list[Path]:
    """The hidden files of `write_atomically`: those being written now, and those that a killed process left."""
    return list(folder.glob(f".{'[0-9a-f]' * _DRAFT_DIGITS}.part"))


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for other holders of the folder's lock, and hold it. It needs no file, and ends with its process.

    Renames that were made meanwhile are on the disk when it is released. Windows cannot lock a folder.
    """
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
        with contextlib.suppress(OSError):  # some network file systems cannot
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _inherit_access(descriptor: int, earlier: os.stat_result, private: bool) -> None:
    """Only root can give a file away, only a member can give it to a group, and FAT has no modes."""
    for owner, group in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    mode = stat.S_IMODE(earlier.st_mode) & 0o777
    if os.fstat(descriptor).st_gid != earlier.st_gid:
        mode = (mode & ~stat.S_IRWXG) | (mode & stat.S_IRWXO) << 3  # the new group gets only what everyone had
    if not (private and mode & stat.S_IRWXO):
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, mode)
