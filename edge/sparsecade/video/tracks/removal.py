"""Whether an object that went undetected for a while was taken away, or was only covered or turned.

The part of the picture that changed after it was last seen has an outline. If the edges along that outline vanished,
the background showed again. If they are new or as strong as before, something was still there.
"""

import cv2
import numpy as np

from sparsecade.detect.detections import Box

MIN_CHANGE = 14  # grey levels
MIN_CHANGED_SHARE = 0.5  # of the box
MIN_EDGE_RATIO = 2.0  # of the outline's old strength to its new one
MAX_SNAPSHOTS = 16  # that are kept of one absence: the latest
_SURROUNDINGS = 2  # box sizes on each side, within which the outline is looked for
_SAMPLES = 12  # along the box's shorter side, at least, where the snapshot has as many
_ROWS, _MAX_STEP = 120, 6  # of a snapshot, and the pixels between its samples


class Snapshot:
    """Every few pixels of a frame, in green if it has colour."""

    __slots__ = ("pixels", "step")

    def __init__(self, frame: np.ndarray) -> None:
        self.step = step = min(max(len(frame) // _ROWS, 1), _MAX_STEP)
        self.pixels = (frame[::step, ::step] if frame.ndim == 2 else frame[::step, ::step, 1]).copy()


class Absence:
    """A snapshot that shows an object at `box`, and those taken while it was unseen. They are compared on demand."""

    __slots__ = ("_before", "_box", "_later", "removed")

    def __init__(self, before: Snapshot, box: Box) -> None:
        self.removed = False  # as far as `check` has looked
        self._before, self._box = before, box
        self._later: list[Snapshot] = []

    def add(self, snapshot: Snapshot) -> None:
        self._later = [*self._later, snapshot][-MAX_SNAPSHOTS:]

    def check(self) -> bool:
        """Whether the object's place has been seen empty."""
        while self._later and not self.removed:
            self.removed = _is_empty(self._before, self._later.pop(), self._box)
        return self.removed


def _is_empty(before: Snapshot, after: Snapshot, box: Box) -> bool:
    skip = max(min(box[2:]) // before.step // _SAMPLES, 1)
    x, y, width, height = (value // (before.step * skip) for value in box)
    left, top = max(x - _SURROUNDINGS * width, 0), max(y - _SURROUNDINGS * height, 0)
    near = np.s_[top : y + (_SURROUNDINGS + 1) * height + 1, left : x + (_SURROUNDINGS + 1) * width + 1]
    inside = np.s_[y - top : y - top + height + 1, x - left : x - left + width + 1]
    old, new = (each.pixels[::skip, ::skip][near].astype(np.int16) for each in (before, after))
    changed = (np.abs(new - old) > MIN_CHANGE).view(np.uint8)
    if changed[inside].sum() <= MIN_CHANGED_SHARE * changed[inside].size:
        return False
    patches = cv2.connectedComponents(cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)))[1]
    patch = patches == np.bincount(patches[inside].ravel())[1:].argmax() + 1
    return _outline_strength(old, patch) > MIN_EDGE_RATIO * _outline_strength(new, patch)


def _outline_strength(pixels: np.ndarray, patch: np.ndarray) -> int:
    return sum(int(np.abs(np.diff(pixels, axis=axis))[np.diff(patch, axis=axis)].sum()) for axis in (0, 1))
