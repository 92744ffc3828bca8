"""Augmentation of crops: kernels that turn an object's crop into a patch under another pose, focus and light."""

from typing import Any

import numpy as np

from sparsecade.jit import inline, kernel

# `to_crop` maps a patch's x and y, from its centre, to the crop's. `focus` is the weight of each neighbour in two
# passes of a blur. `light` holds the change of brightness from the centre to the right and to the bottom edge.
LOOK = np.dtype(
    [("crop", "i8"), ("to_crop", "f4", (2, 3)), ("light", "f4", 2), ("grain_start", "i8"), ("visible", "i8", 4)]
    + [("cover", "i8", 4)]
    + [(name, "f4") for name in ("focus", "curve", "contrast", "haze", "noise", "cover_level")]
)


@inline
def _reflect(position: Any, last: int) -> Any:
    position = abs(position)
    return max(min(position, np.float32(2 * last - 0.002) - position), np.float32(0))


@inline
def _sample(crop: np.ndarray, x: Any, y: Any) -> np.float32:
    x, y = _reflect(x, crop.shape[1] - 1), _reflect(y, crop.shape[0] - 1)
    column, row = np.uint32(x), np.uint32(y)
    across, down, one = x - np.float32(column), y - np.float32(row), np.uint32(1)
    a, b = np.float32(crop[row, column]), np.float32(crop[row, column + one])
    c, d = np.float32(crop[row + one, column]), np.float32(crop[row + one, column + one])
    upper, lower = a + (b - a) * across, c + (d - c) * across
    return upper + (lower - upper) * down


@inline
def _warp(crop: np.ndarray, to_crop: np.ndarray, canvas: np.ndarray) -> None:
    """Each pixel is the mean of two samples, which stand in for the rest of its area."""
    height, width = canvas.shape
    apart = np.float32(max(np.hypot(to_crop[0, 0], to_crop[1, 0]) - 1.2, 0.0) * 0.4)
    for row in range(height):
        v = np.float32(row - (height - 1) / 2)
        for column in range(width):
            u = np.float32(column) - np.float32((width - 1) / 2)
            x = to_crop[0, 0] * u + to_crop[0, 1] * v + to_crop[0, 2]
            y = to_crop[1, 0] * u + to_crop[1, 1] * v + to_crop[1, 2]
            total = _sample(crop, x - apart, y - apart) + _sample(crop, x + apart, y + apart)
            canvas[row, column] = total * np.float32(0.5)


@inline
def _blur_rows(canvas: np.ndarray, weight: float) -> None:
    for row in range(canvas.shape[0]):
        before = canvas[row, 0]
        for column in range(canvas.shape[1]):
            here, after = canvas[row, column], canvas[row, min(column + 1, canvas.shape[1] - 1)]
            canvas[row, column], before = here + weight * (before + after - here - here), here


@inline
def _cover(canvas: np.ndarray, cover: np.ndarray, level: float) -> None:
    """Hide a rectangle behind something plain."""
    for row in range(max(cover[1], 0), min(cover[3], canvas.shape[0])):
        for column in range(max(cover[0], 0), min(cover[2], canvas.shape[1])):
            canvas[row, column] = level


@inline
def _cut_off(canvas: np.ndarray, visible: np.ndarray) -> None:
    """Repeat the edge of the visible rectangle beyond it, as the scan does at the edge of an image."""
    for row in range(canvas.shape[0]):
        source = canvas[min(max(row, visible[1]), visible[3])]
        for column in range(canvas.shape[1]):
            canvas[row, column] = source[min(max(column, visible[0]), visible[2])]


@inline
def _develop(canvas: np.ndarray, look: Any, grain: np.ndarray, patch: np.ndarray) -> None:
    height, width = canvas.shape
    slope, curve = look.light[0] * np.float32(2 / width), look.curve / np.float32(255)
    for row in range(height):
        left = np.float32(1 - look.light[0] + look.light[1] * (2 * row / height - 1))
        line, specks, target = canvas[row], grain[look.grain_start + row * width :], patch[row]
        for column in range(width):
            value = line[column] + curve * line[column] * (np.float32(255) - line[column])
            value = value * (left + slope * np.float32(column)) * look.contrast + look.haze
            value += look.noise * specks[column] + np.float32(0.5)
            target[column] = np.int32(min(max(value, np.float32(0)), np.float32(255)))


@kernel
def render(crops: np.ndarray, looks: np.ndarray, grain: np.ndarray, patches: np.ndarray) -> None:
    """Fill each patch from its look. `grain` is unit noise, a patch's area longer than any `grain_start`."""
    canvas = np.empty(patches.shape[1:], np.float32)
    for i in range(len(looks)):
        look = looks[i]
        _warp(crops[look.crop], look.to_crop, canvas)
        _cover(canvas, look.cover, look.cover_level)
        for _ in range(2 if look.focus > 0 else 0):
            _blur_rows(canvas, look.focus)
            _blur_rows(canvas.T, look.focus)
        _develop(canvas, look, grain, patches[i])
        _cut_off(patches[i], look.visible)
