"""Active learning's selection: varied frames and, where room is short, those that the model is least sure of."""

import contextlib
import hashlib
import math
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from sparsecade.detect.detector import Detector
from sparsecade.errors import InputError
from sparsecade.io.arrays import as_grey, checked_pixels
from sparsecade.io.images import read_image
from sparsecade.labelling.folder import IMAGES, FrameFolder
from sparsecade.labelling.formats import SavedBox, SavedFrame

MIN_SECONDS_APART = 1.0  # between two frames of a video that are looked at
MAX_COMPARED = 1000  # of the newest kept frames, which a new one must differ from
JPEG_QUALITY = 95

_CELLS = 48, 36  # across and down a thumbnail
_CELL_CHANGE = 0.15  # of its brightness, after the change of the whole picture's
_SCENE_CHANGE, _BOX_CHANGE = 0.02, 0.4  # shares of the cells, in the picture or under one box, that make a frame new
_DOUBT_REACH = 0.8  # of the way from the threshold to a score of 0 or 1, where no doubt is left
_WORK_PER_SAVE = 20  # times as long as the last save took, so that saving stays a small share of a long run


class FrameCollector:
    """Keeps frames with the detectors' boxes in a folder, going on from those that are there. For one thread.

    With `max_frames` or `max_megabytes`, a frame takes the place of those that the model was surer of. `private`
    files are readable by their owner alone. Trouble with the disk raises OSError, and leaves the folder usable.
    """

    def __init__(
        self,
        folder: str | Path,
        detectors: Sequence[Detector],
        *,
        max_frames: int | None = None,
        max_megabytes: float | None = None,
        private: bool = False,
    ) -> None:
        self._root, self._detectors, self._private = Path(folder), tuple(detectors), private
        self._max_frames = math.inf if max_frames is None else max_frames
        self._max_bytes = math.inf if max_megabytes is None else max_megabytes * 1e6
        self._frames: dict[str, SavedFrame] = {}
        self._unsaved: dict[str, bytes] = {}
        self._thumbnails: dict[str, np.ndarray] = {}
        self._last_seconds, self._save_due = -math.inf, -math.inf
        self._open()

    def __len__(self) -> int:
        return len(self._frames)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def folder(self) -> Path:
        """Where frames go: the folder that was named or, if a person has worked in that, a new batch inside it."""
        return self._folder.path

    def offer(self, image: np.ndarray, name: str, seconds: float | None = None) -> bool:
        """Scan a grey or BGR image, and say whether it is kept. Its file's name will start with `name`.

        Give a video's frames with their `seconds`: those within a second of the last one then cost nothing.
        """
        if seconds is not None:
            if 0 <= seconds - self._last_seconds < MIN_SECONDS_APART:
                return False
            self._last_seconds = seconds
        if not self._folder.path.joinpath(IMAGES).is_dir() and self._folder.frames:  # taken away to be labelled
            self._reopen()
        kept = self._consider(checked_pixels(image), name)
        if time.monotonic() >= self._save_due:
            self.save()
        return kept

    def save(self) -> None:
        """Write the frames that were kept since the last time. `offer` and `close` do this by themselves."""
        if not self._unsaved:
            return
        start = time.monotonic()
        if not self._folder.is_untouched():
            self._reopen()
        classes = [label for detector in self._detectors for label in detector.classes]
        try:
            self._folder.write(list(self._frames.values()), self._unsaved, classes)
        finally:
            self._frames, self._unsaved = {frame.file_name: frame for frame in self._folder.frames}, {}
            self._thumbnails = {name: cells for name, cells in self._thumbnails.items() if name in self._frames}
        self._save_due = start + _WORK_PER_SAVE * (time.monotonic() - start)

    def close(self) -> None:
        """Save, and let other writers have the folder."""
        try:
            self.save()
        finally:
            self._folder.close()

    def _open(self) -> None:
        self._folder = FrameFolder.open(self._root, private=self._private)
        self._frames, self._thumbnails = {}, {}
        for index, frame in enumerate(self._folder.frames, -len(self._folder.frames)):
            if (path := self.folder / IMAGES / frame.file_name).is_file():
                self._frames[frame.file_name] = frame
                if index >= -MAX_COMPARED:
                    with contextlib.suppress(InputError):
                        self._thumbnails[frame.file_name] = _thumbnail(read_image(path, colour=False))

    def _reopen(self) -> None:
        """Go on in a free folder, with the frames that are not saved yet."""
        frames = {name: self._frames[name] for name in self._unsaved}
        thumbnails = {name: cells for name, cells in self._thumbnails.items() if name in frames}
        self._folder.close()
        self._open()
        self._frames |= frames
        self._thumbnails |= thumbnails

    def _consider(self, image: np.ndarray, name: str) -> bool:
        boxes, candidates, uncertainty = self._scan(image)
        cells = _thumbnail(image)
        if self._thumbnails and _has_twin(cells, np.array(list(self._thumbnails.values())), candidates):
            return False
        if self._displaced(uncertainty, size=0) is None:
            return False
        data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
        stem = re.sub(r"[^A-Za-z0-9_]+", "-", name)[-80:].strip("-") or "frame"
        file_name = f"{stem}-{hashlib.sha256(data).hexdigest()[:12]}.jpg"
        if file_name in self._frames or (displaced := self._displaced(uncertainty, len(data))) is None:
            return False

        for old in displaced:
            del self._frames[old]
            self._unsaved.pop(old, None)
            self._thumbnails.pop(old, None)
        self._frames[file_name] = SavedFrame(file_name, image.shape[1], image.shape[0], len(data), uncertainty, boxes)
        self._unsaved[file_name], self._thumbnails[file_name] = data, cells
        if len(self._thumbnails) > MAX_COMPARED:
            del self._thumbnails[next(iter(self._thumbnails))]
        return True

    def _scan(self, image: np.ndarray) -> tuple[tuple[SavedBox, ...], np.ndarray, float]:
        """The detections, the boxes of these and of the near misses in fractions of the image, and the uncertainty.

        A score at the threshold adds 1 to the uncertainty, and one that is far above or below it adds nothing.
        """
        boxes, candidates, uncertainty = [], [], 0.0
        for detector in self._detectors:
            threshold = detector.threshold
            found = detector.find(image, threshold=threshold * (1 - _DOUBT_REACH))
            room = np.where(found.scores < threshold, threshold, 1 - threshold) * _DOUBT_REACH
            uncertainty += float(np.maximum(1 - np.abs(found.scores - threshold) / np.maximum(room, 1e-6), 0).sum())
            candidates.append(found.boxes / (image.shape[1::-1] * 2))
            sure = found[found.scores >= threshold].as_list()
            boxes += [SavedBox(each.box, round(each.score, 4), str(each.label)) for each in sure]
        return tuple(boxes), np.concatenate(candidates), round(uncertainty, 4)

    def _displaced(self, uncertainty: float, size: int) -> list[str] | None:
        """The frames that must go to make room for a new one; None if one of them is worth as much as it."""
        if self._max_frames == self._max_bytes == math.inf:
            return []
        count, total = len(self._frames) + 1, sum(frame.size for frame in self._frames.values()) + size
        surest_last = sorted(self._frames.values(), key=lambda frame: -frame.uncertainty)
        displaced = []
        while count > self._max_frames or total > self._max_bytes:
            if not surest_last or (frame := surest_last.pop()).uncertainty >= uncertainty:
                return None
            displaced.append(frame.file_name)
            count, total = count - 1, total - frame.size
        return displaced


def _thumbnail(image: np.ndarray) -> np.ndarray:
    """Three planes of cells: the brightness, and the least and the most that another frame may have there.

    Brightness is logarithmic and relative to the median, so exposure does not matter. The bounds take in each cell's
    neighbours, so neither does a sway of the camera or of an object.
    """
    small = as_grey(cv2.resize(image, _CELLS, interpolation=cv2.INTER_AREA))
    cells = np.log(small.astype(np.float32) + 32)  # the offset keeps the noise of dark cells small
    cells -= np.median(cells)
    around = np.ones((3, 3), np.uint8)
    planes = np.array([cells, cv2.erode(cells, around) - _CELL_CHANGE, cv2.dilate(cells, around) + _CELL_CHANGE])
    return (planes * 50).round().astype(np.int8)


def _has_twin(new: np.ndarray, kept: np.ndarray, boxes: np.ndarray) -> bool:
    """Whether a kept thumbnail is like the new one as a whole, and also under each box, however small that is."""
    changed = (new[0] < kept[:, 1]) | (new[0] > kept[:, 2]) | (kept[:, 0] < new[1]) | (kept[:, 0] > new[2])
    changed = changed[changed.mean(axis=(1, 2)) < _SCENE_CHANGE]
    for x, y, width, height in boxes * (_CELLS * 2):
        left, top = min(round(x), _CELLS[0] - 1), min(round(y), _CELLS[1] - 1)
        under = changed[:, top : max(round(y + height), top + 1), left : max(round(x + width), left + 1)]
        changed = changed[under.mean(axis=(1, 2)) < _BOX_CHANGE]
    return len(changed) > 0
