"""The present state, for the next start after a crash.

It is overwritten in place and, unless an output is behind, left to the kernel to flush. That survives a kill at once,
and costs an SD card a page or two every half minute at most, however many events there are.
"""

import contextlib
import errno
import io
import os
import zlib
from pathlib import Path

import msgspec

from sparsecade.service.events import Envelope, Event
from sparsecade.service.state.ledger import Totals


class ServiceCheckpoint(msgspec.Struct, kw_only=True):
    version: int = 1
    serial: int = 0
    time: float = 0.0  # on the wall clock
    last: int = 0  # the number of the newest envelope
    stored: int = 0  # that of the newest one in the backlog
    delivered: dict[str, int] = {}  # that of the newest one that each output has delivered
    under_way: list[Envelope] = []
    entered: list[Event] = []
    totals: Totals = {}
    lost: list[str] = []  # cameras
    paused: list[str] = []


class CheckpointFiles:
    """Two files, written in turn, so that one is whole whenever the other is torn. Each starts with a checksum."""

    def __init__(self, folder: Path) -> None:
        self._paths = folder / "checkpoint.0", folder / "checkpoint.1"
        self._serial = 0
        self._open: dict[int, tuple[io.FileIO, int]] = {}  # each with its size

    def read(self) -> ServiceCheckpoint:
        """The newer whole checkpoint, or an empty one."""
        whole = [ServiceCheckpoint()]
        for path in self._paths:
            with contextlib.suppress(OSError, msgspec.DecodeError):
                checksum, _, body = path.read_bytes().rstrip().partition(b" ")
                if checksum == b"%08x" % zlib.crc32(body):
                    whole.append(msgspec.json.decode(body, type=ServiceCheckpoint))
        newest = max(whole, key=lambda checkpoint: checkpoint.serial)
        self._serial = newest.serial
        return newest

    def write(self, checkpoint: ServiceCheckpoint) -> None:
        checkpoint.serial = self._serial + 1
        body = msgspec.json.encode(checkpoint)
        file, size = self._file(slot := checkpoint.serial % 2)
        # Padded, since a file system flushes a file that was truncated or replaced.
        content = (b"%08x %s" % (zlib.crc32(body), body)).ljust(size)
        self._open[slot] = file, len(content)
        if _overwrite(file, content) < len(content):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._serial = checkpoint.serial

    def flush(self) -> None:
        """Force both files to the disk."""
        for file, _ in list(self._open.values()):
            os.fsync(file.fileno())

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][0].close()

    def remove(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)

    def _file(self, slot: int) -> tuple[io.FileIO, int]:
        if slot not in self._open:
            file = io.FileIO(
                self._paths[slot], "r+", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o600)
            )
            self._open[slot] = file, os.fstat(file.fileno()).st_size
        return self._open[slot]


def _overwrite(file: io.FileIO, content: bytes) -> int:
    """In one system call where there is one, since the cameras wait for it."""
    if hasattr(os, "pwrite"):
        return os.pwrite(file.fileno(), content, 0)
    file.seek(0)
    return file.write(content)
