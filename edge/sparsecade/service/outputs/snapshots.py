"""A JPEG for each `enter`, under a quota."""

import errno
import re
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2

from sparsecade.detect.detections import Detection
from sparsecade.drawing import draw
from sparsecade.io.files import drafts_in, naming, write_atomically
from sparsecade.service.config import Snapshots
from sparsecade.service.events import Event
from sparsecade.service.logs import fault_log
from sparsecade.service.names import slug
from sparsecade.service.outputs.base import Output
from sparsecade.video.sources import Frame

MAX_WAITING_PIXELS = 50_000_000  # 24 frames of 1080p, or 160 of 640x480. The events of one frame share it.
SPARE_BYTES = 100_000_000  # of the disk, left to the system whatever the quota
_BLOCK = 4096
_DRAFT_SECONDS = 60  # for which another program may still be writing one
_SNAPSHOT_NAME = re.compile(r"\d{8}T\d{9}Z-[\w-]+-[0-9a-f]{32}\.jpg")


class SnapshotOutput(Output):
    """Makes room by deleting its oldest snapshots, and touches no other file. `on_picture` gets each new JPEG."""

    name = "snapshots"
    paces_recordings = True

    def __init__(self, settings: Snapshots, on_picture: Callable[[str, bytes], None]) -> None:
        super().__init__()
        self.sent = self._dropped = 0
        self._folder, self._quota, self._on_picture = Path(settings.folder), settings.megabytes * 1e6, on_picture
        self._queue: deque[tuple[Frame, list[Event]]] = deque()
        self._accepted = 0
        self._lock = threading.Lock()
        self._files: deque[tuple[str, int]] | None = None  # oldest first
        self._used = 0

    def put(self, events: Sequence[Event], frame: Frame | None) -> None:
        if frame is None or not (entered := [event for event in events if event.event == "enter"]):
            return
        with self._lock:
            self._accepted += len(entered)
            while sum(held.size[0] * held.size[1] for held, _ in self._queue) > MAX_WAITING_PIXELS:
                self._dropped += len(self._queue.popleft()[1])
                fault_log.warning("%s: the disk cannot keep up, so the oldest pictures are dropped", self.name)
            self._queue.append((frame, entered))
        self._wake.set()

    @property
    def dropped(self) -> int:
        return self._dropped

    def waiting(self) -> int:
        return self._accepted - self.sent - self.failed - self.dropped

    def health(self) -> dict[str, Any]:
        counts = {"queued": self.waiting(), "sent": self.sent, "failed": self.failed, "late": 0}
        return super().health() | counts | {"dropped": self.dropped}

    def work(self) -> None:
        while not self._abandoned:
            with self._lock:
                job = self._queue.popleft() if self._queue else None
            if job:
                for event in job[1]:
                    self._take_picture(job[0], event)
            elif self._closing.is_set() and not self._queue:
                return
            else:
                self._sleep()

    def _take_picture(self, frame: Frame, event: Event) -> None:
        assert event.box is not None and event.score is not None
        try:
            picture = draw(frame.image, [Detection(event.box, event.score, event.track, label=event.label)])
            jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
            self._on_picture(event.camera, jpeg)
            with naming(self._folder):  # not the file, or each failure would be a new one in the log
                self._write(f"{re.sub('[-:.]', '', event.time)}-{slug(event.camera)}-{event.id}.jpg", jpeg)
        except Exception as error:  # no fault may end the thread
            self._fail(error)
            self.failed += 1
        else:
            self._recover()
            self.sent += 1

    def _write(self, name: str, jpeg: bytes) -> None:
        if (size := _on_disk(len(jpeg))) > self._quota:
            raise OSError(errno.EDQUOT, "one snapshot is larger than the whole quota")
        files = self._make_room(size)
        if shutil.disk_usage(self._folder).free < SPARE_BYTES:
            raise OSError(errno.ENOSPC, f"under {SPARE_BYTES // 10**6} MB are free")
        write_atomically(self._folder / name, jpeg, private=True)
        files.append((name, size))
        self._used += size

    def _make_room(self, size: int) -> deque[tuple[str, int]]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._files is None:
            for draft in drafts_in(self._folder):  # a picture that a kill cut short would escape the quota
                if time.time() - draft.stat().st_mtime > _DRAFT_SECONDS:
                    draft.unlink(missing_ok=True)
            ours = sorted(path for path in self._folder.iterdir() if _SNAPSHOT_NAME.fullmatch(path.name))
            self._files = deque((path.name, _on_disk(path.stat().st_size)) for path in ours)
            self._used = sum(size for _, size in self._files)
        while self._used + size > self._quota:
            (self._folder / self._files[0][0]).unlink(missing_ok=True)
            self._used -= self._files.popleft()[1]
        return self._files


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
