"""The present state, for the next start after a crash.

It is overwritten in place and, unless an output is behind, left to the kernel to flush. That survives a kill at once,
and costs an SD card a page or two every half minute at most, however many events there are.
"""

import contextlib
import os
import zlib
from pathlib import Path

import msgspec

from sparsecade.service.events import Envelope, Event
from sparsecade.service.state.ledger import Totals


class Checkpoint(msgspec.Struct, kw_only=True):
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

    def read(self) -> Checkpoint:
        """The newer whole checkpoint, or an empty one."""
        whole = [Checkpoint()]
        for path in self._paths:
            with contextlib.suppress(OSError, msgspec.DecodeError):
                checksum, _, body = path.read_bytes().rstrip().partition(b" ")
                if checksum == b"%08x" % zlib.crc32(body):
                    whole.append(msgspec.json.decode(body, type=Checkpoint))
        newest = max(whole, key=lambda checkpoint: checkpoint.serial)
        self._serial = newest.serial
        return newest

    def write(self, checkpoint: Checkpoint) -> None:
        checkpoint.serial = self._serial + 1
        body = msgspec.json.encode(checkpoint)
        with open(self._paths[checkpoint.serial % 2], "r+b", opener=_create_privately) as file:
            # Padded, since a file system flushes a file that was truncated or replaced.
            file.write((b"%08x %s" % (zlib.crc32(body), body)).ljust(os.fstat(file.fileno()).st_size))
        self._serial = checkpoint.serial

    def flush(self) -> None:
        """Force both files to the disk."""
        for path in self._paths:
            with open(path, "r+b", opener=_create_privately) as file:
                os.fsync(file.fileno())

    def remove(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)


def _create_privately(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_CREAT, 0o600)
