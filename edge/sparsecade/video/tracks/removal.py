"""Whether an object that is no longer detected has been taken away, or is only covered or turned.

The part of the picture that has changed since it was last seen has an outline. If the edges along that outline have
vanished, the background shows again. If they are new or as strong as before, something is still there.
"""

from typing import NamedTuple

import cv2
import numpy as np

from sparsecade.detect.detections import Box

MIN_CHANGE = 14  # grey levels
MIN_CHANGED_SHARE = 0.5  # of the box
MIN_EDGE_RATIO = 2.0  # of the outline's old strength to its new one
_SURROUNDINGS = 2  # box sizes on each side, within which the outline is looked for
_SAMPLES = 12  # along the box's shorter side


class Snapshot(NamedTuple):
    """Every `step`-th pixel of a frame that showed the object at `box`."""

    pixels: np.ndarray
    step: int
    box: Box


def thinned(frame: np.ndarray, step: int) -> np.ndarray:
    """A view of every `step`-th pixel, in green if the frame has colour."""
    return frame[::step, ::step] if frame.ndim == 2 else frame[::step, ::step, 1]


def snapshot_step(boxes: list[Box]) -> int:
    """A step that serves all of these boxes."""
    return min(max(min(min(box[2:]) for box in boxes) // _SAMPLES, 3), 8)


def is_removed(before: Snapshot, frame: np.ndarray) -> bool:
    x, y, width, height = (value // before.step for value in before.box)
    left, top = max(x - _SURROUNDINGS * width, 0), max(y - _SURROUNDINGS * height, 0)
    near = np.s_[top : y + (_SURROUNDINGS + 1) * height + 1, left : x + (_SURROUNDINGS + 1) * width + 1]
    inside = np.s_[y - top : y - top + height + 1, x - left : x - left + width + 1]
    old, new = before.pixels[near].astype(np.int16), thinned(frame, before.step)[near].astype(np.int16)
    changed = (np.abs(new - old) > MIN_CHANGE).view(np.uint8)
    if changed[inside].sum() <= MIN_CHANGED_SHARE * changed[inside].size:
        return False
    patches = cv2.connectedComponents(cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)))[1]
    patch = patches == np.bincount(patches[inside].ravel())[1:].argmax() + 1
    return _outline_strength(old, patch) > MIN_EDGE_RATIO * _outline_strength(new, patch)


def _outline_strength(pixels: np.ndarray, patch: np.ndarray) -> int:
    return sum(int(np.abs(np.diff(pixels, axis=axis))[np.diff(patch, axis=axis)].sum()) for axis in (0, 1))
