"""A JPEG for each `enter`, under a quota."""

import errno
import re
import shutil
from collections import deque
from pathlib import Path

import cv2

from sparsecade.detect.detections import Detection
from sparsecade.drawing import draw
from sparsecade.io.files import write_atomically
from sparsecade.service.config import Snapshots
from sparsecade.service.events import Parcel
from sparsecade.service.names import slug
from sparsecade.service.outputs.base import Output

SPARE_BYTES = 100_000_000  # of the disk, left to the system whatever the quota
_BLOCK = 4096
_OURS = re.compile(r"\d{8}T\d{9}Z-[\w-]+-[0-9a-f]{32}\.jpg")


class SnapshotOutput(Output):
    """Makes room by deleting its oldest snapshots, and touches no other file."""

    name = "snapshots"
    capacity = 8  # each holds a frame

    def __init__(self, settings: Snapshots) -> None:
        super().__init__()
        self._folder = Path(settings.folder)
        self._quota = settings.megabytes * 1e6
        self._files: deque[tuple[str, int]] | None = None  # oldest first
        self._used = 0

    def put(self, parcel: Parcel) -> None:
        if parcel.image is not None:
            super().put(parcel)

    def deliver(self, parcel: Parcel) -> None:
        event = parcel.event
        assert parcel.image is not None and event.box is not None and event.score is not None
        picture = draw(parcel.image, [Detection(event.box, event.score, event.track)])
        data = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
        if (size := _on_disk(len(data))) > self._quota:
            raise OSError(errno.EDQUOT, "one snapshot is larger than the whole quota")
        files = self._make_room(size)
        if shutil.disk_usage(self._folder).free < SPARE_BYTES:
            raise OSError(errno.ENOSPC, f"under {SPARE_BYTES // 10**6} MB are free in {self._folder}")
        name = f"{re.sub('[-:.]', '', event.time)}-{slug(event.camera)}-{event.id}.jpg"
        write_atomically(self._folder / name, data, private=True)
        files.append((name, size))
        self._used += size
        self.sent += 1
        self._recover()

    def _make_room(self, size: int) -> deque[tuple[str, int]]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._files is None:
            ours = sorted(path for path in self._folder.iterdir() if _OURS.fullmatch(path.name))
            self._files = deque((path.name, _on_disk(path.stat().st_size)) for path in ours)
            self._used = sum(size for _, size in self._files)
        while self._used + size > self._quota:
            (self._folder / self._files[0][0]).unlink(missing_ok=True)
            self._used -= self._files.popleft()[1]
        return self._files


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
