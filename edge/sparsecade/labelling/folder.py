"""A folder of saved frames and their label files, which is left alone as soon as a person has worked in it."""

import errno
import itertools
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from sparsecade.io.files import make_folder, write_atomically
from sparsecade.labelling.formats import SavedFrame, decode_coco, encode_coco, encode_setup, encode_tasks, is_unedited

IMAGES, COCO, TASKS, SETUP = "images", "annotations.json", "label-studio.json", "label-studio.xml"
SPARE_BYTES = 100_000_000  # of the disk, left to the system whatever the quota
_FRAME_NAME = re.compile(r"[\w-]+-[0-9a-f]{12}\.jpg")


class FrameFolder:
    """One batch of frames, locked against other writers until `close`."""

    def __init__(self, path: Path, *, private: bool) -> None:
        self.path, self._private = path, private
        self.frames: list[SavedFrame] = []  # as the label files list them
        self._classes: list[str] = []
        self._coco: bytes | None = None
        self._lock: int | None = None

    @classmethod
    def open(cls, root: Path, *, private: bool = False) -> "FrameFolder":
        """The first of `root`, `root/batch-2`, `root/batch-3`... that is not in use, by a person or a program."""
        for number in itertools.count(1):
            folder = cls(root if number == 1 else root / f"batch-{number}", private=private)
            if folder._take():
                break
            folder.close()
        return folder

    def close(self) -> None:
        """Let other writers have the folder."""
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def is_untouched(self) -> bool:
        """Whether the folder is still there, and holds nothing but what was written here."""
        if not self.path.is_dir() or _read(self.path / COCO) != self._coco:
            return False
        if self._lock is not None and not os.path.samestat(os.fstat(self._lock), self.path.stat()):
            return False
        has_corrections = b'"annotations":' in (_read(self.path / TASKS) or b"")
        return (
            not has_corrections
            and _names(self.path) <= {IMAGES, COCO, TASKS, SETUP}
            and all(map(_FRAME_NAME.fullmatch, _names(self.path / IMAGES)))
        )

    def write(self, frames: Sequence[SavedFrame], new_images: Mapping[str, bytes], classes: Sequence[str]) -> None:
        """Make these the folder's frames. Whenever this is stopped, each image that the labels list is there."""
        if shutil.disk_usage(self.path).free < SPARE_BYTES + sum(map(len, new_images.values())):
            raise OSError(errno.ENOSPC, f"under {SPARE_BYTES // 10**6} MB would be left free", str(self.path))
        for name, data in new_images.items():
            self._write(f"{IMAGES}/{name}", data)
        present = _names(self.path / IMAGES)  # people weed out frames by deleting them
        frames = [frame for frame in frames if frame.file_name in present]

        classes = list(dict.fromkeys([*self._classes, *classes]))
        if _read(self.path / SETUP) is None or (
            classes != self._classes and _read(self.path / SETUP) == encode_setup(self._classes)
        ):
            self._write(SETUP, encode_setup(classes))
        self._write(TASKS, encode_tasks(frames, IMAGES))
        self._write(COCO, coco := encode_coco(frames, classes))

        dropped = {frame.file_name for frame in self.frames} - {frame.file_name for frame in frames}
        self.frames, self._classes, self._coco = frames, classes, coco
        for name in dropped & present:
            (self.path / IMAGES / name).unlink(missing_ok=True)

    def _write(self, name: str, data: bytes) -> None:
        write_atomically(self.path / name, data, private=self._private)

    def _take(self) -> bool:
        if self._private and not self.path.exists():
            self.path.mkdir(0o700, parents=True, exist_ok=True)
        make_folder(self.path)
        if not os.access(self.path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(self.path))
        if sys.platform != "win32":
            import fcntl

            self._lock = os.open(self.path, os.O_RDONLY)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        self._coco = _read(self.path / COCO)
        if self._coco is not None:
            if not is_unedited(self._coco):
                return False
            self.frames, self._classes = decode_coco(self._coco)
        return self.is_untouched()


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _names(folder: Path) -> set[str]:
    """What a folder holds, but for hidden files and later batches."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    return {name for name in names if not re.fullmatch(r"\..*|batch-\d+|Thumbs\.db", name)}
