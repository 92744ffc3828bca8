"""Kernels for augmentation in whole photos: a crop under another pose, colour and focus, and what it shows."""

from typing import Any

import numpy as np

from sparsecade.detect.verifier.crops import normalise
from sparsecade.detect.verifier.pyramid import level_for
from sparsecade.jit import inline, kernel
from sparsecade.jit.lanes import LANES

# A box at `centre` in `photo`. `axes` turns and mirrors the box's own x and y into the photo's, and `size` is along
# them. Rectangles are left, top, right and bottom, in the box's sizes from its centre. Beyond `visible` the edge is
# repeated, as at the edge of an image. Inside `cover` and outside `kept`, the photo `other` shows.
CUT = np.dtype(
    [("photo", "i8"), ("other", "i8"), ("grain_start", "i8"), ("axes", "f4", (2, 2)), ("colours", "f4", (3, 3))]
    + [(name, "f4", 2) for name in ("centre", "size", "other_centre", "light")]
    + [(name, "f4", 4) for name in ("visible", "cover", "kept")]
    + [(name, "f4") for name in ("blur", "curve", "noise")]
)
OVERLAP, CLASS, IGNORED = 0, 5, 6  # columns of `targets`; between the first two stand the box's four corrections
_F = np.float32


@inline
def _warp_row(
    pixels: np.ndarray, level: np.ndarray, xs: np.ndarray, ys: np.ndarray, channels: int, row: np.ndarray
) -> None:
    """Bilinear samples at these places of a level."""
    width, height, pixels = level[1], level[2], pixels[np.uint64(level[0]) :]
    step, pitch = np.uint32(channels), np.uint32(width * channels)
    for i in range(len(xs)):
        x, y = min(max(xs[i], _F(0)), _F(width - 1)), min(max(ys[i], _F(0)), _F(height - 1))
        column, line = np.int32(x), np.int32(y)
        across, down = x - _F(column), y - _F(line)
        at = np.uint64(np.uint32(line) * pitch + np.uint32(column) * step)
        below = np.uint64(pitch if line + 1 < height else 0)
        for channel in range(np.uint64(channels)):
            a, b = _F(pixels[at + channel]), _F(pixels[at + channel + step])
            c, d = _F(pixels[at + below + channel]), _F(pixels[at + below + channel + step])
            upper, lower = a + (b - a) * across, c + (d - c) * across
            row[np.uint64(i * channels) + channel] = upper + (lower - upper) * down


@inline
def _paint(
    pixels: np.ndarray,
    level: np.ndarray,
    unit: float,
    cut: Any,
    centre: np.ndarray,
    us: np.ndarray,
    v: float,
    places: np.ndarray,
    row: np.ndarray,
) -> None:
    """Fill a part of a row, whose pixels lie at `us` and `v` in the box."""
    xs, ys, down = places[0, : len(us)], places[1, : len(us)], _F(v * cut.size[1])
    x, y = _F((centre[0] + cut.axes[0, 1] * down) * unit - 0.5), _F((centre[1] + cut.axes[1, 1] * down) * unit - 0.5)
    dx, dy = _F(cut.axes[0, 0] * cut.size[0] * unit), _F(cut.axes[1, 0] * cut.size[0] * unit)
    for i in range(len(us)):
        xs[i], ys[i] = x + dx * us[i], y + dy * us[i]
    if len(row) == len(us):
        _warp_row(pixels, level, xs, ys, 1, row)
    else:
        _warp_row(pixels, level, xs, ys, 3, row)


@inline
def _develop(cut: Any, us: np.ndarray, v: float, grain: np.ndarray, row: np.ndarray) -> None:
    """Another light, camera and sensor."""
    level, slope, curve = _F(1 + cut.light[1] * v), cut.light[0], _F(cut.curve / 255)
    for i in range(len(row)):
        row[i] += curve * row[i] * (_F(255) - row[i])
    mix = cut.colours
    if len(row) == len(us):
        for i in range(len(us)):
            row[i] *= (level + slope * us[i]) * (mix[1, 0] + mix[1, 1] + mix[1, 2])
    else:
        for i in range(len(us)):
            gain = level + slope * us[i]
            b, g, r = row[3 * i] * gain, row[3 * i + 1] * gain, row[3 * i + 2] * gain
            for channel in range(3):
                row[3 * i + channel] = mix[channel, 0] * b + mix[channel, 1] * g + mix[channel, 2] * r
    for i in range(len(row)):
        row[i] = min(max(row[i] + cut.noise * grain[i], _F(0)), _F(255))


@inline
def _before(us: np.ndarray, bound: float) -> int:
    count = 0
    for i in range(len(us)):
        count += us[i] < bound
    return count


@kernel
def render_cuts(
    pixels: np.ndarray, levels: np.ndarray, cuts: np.ndarray, context: float, grain: np.ndarray, crops: np.ndarray
) -> None:
    """Fill `crops`, (n, height, width, channels), with levels from 0 to 255, sampled as the runtime samples them."""
    _, height, width, channels = crops.shape
    us, places = np.empty(width, np.float32), np.empty((2, width), np.float32)
    for n in range(len(cuts)):
        cut, rows = cuts[n], crops[n].reshape(height, -1)
        step = context * np.sqrt(cut.size[0] * cut.size[1] / (width * height))
        level = level_for(step * cut.blur, levels.shape[1])
        unit, own, other = 1 / (1 << level), levels[cut.photo, level], levels[cut.other, level]
        for i in range(width):
            us[i] = min(max(((i + 0.5) / width - 0.5) * context, cut.visible[0]), cut.visible[2])
        covered = _before(us, cut.cover[0]), _before(us, cut.cover[2])
        kept = _before(us, cut.kept[0]), _before(us, cut.kept[2])
        for y in range(height):
            v = min(max(((y + 0.5) / height - 0.5) * context, cut.visible[1]), cut.visible[3])
            _paint(pixels, own, unit, cut, cut.centre, us, v, places, rows[y])
            left = (0, kept[0] if cut.kept[1] <= v < cut.kept[3] else kept[1])
            for start, stop in (left, (kept[1], width), covered if cut.cover[1] <= v < cut.cover[3] else (0, 0)):
                if start < stop:
                    part = rows[y, start * channels : stop * channels]
                    _paint(pixels, other, unit, cut, cut.other_centre, us[start:stop], v, places, part)
            _develop(cut, us, v, grain[cut.grain_start + y * width * channels :], rows[y])


@kernel
def normalised(crops: np.ndarray) -> np.ndarray:
    """The levels that the runtime gives to a network."""
    count = crops.size // len(crops)
    levels = np.empty(crops.size + LANES, np.uint8)
    for n in range(len(crops)):
        crop, samples = crops[n].reshape(-1), levels[n * count :]
        for at in range(count):
            samples[at] = np.int32(crop[at] + _F(0.5))
        normalise(samples, count)
    return levels[: crops.size].reshape(crops.shape)


@inline
def _span(centre: float, size: float, cut: Any, axis: int) -> tuple[float, float]:
    """The middle and the length of what a cut shows of a box, along one of its axes and in its own sizes."""
    low = max((centre - size / 2) / cut.size[axis], cut.visible[axis], cut.kept[axis])
    high = min((centre + size / 2) / cut.size[axis], cut.visible[2 + axis], cut.kept[2 + axis])
    return (low + high) / 2, max(high - low, 1e-3)


@inline
def _shared(middle: float, length: float) -> float:
    return max(min(middle + length / 2, 0.5) - max(middle - length / 2, -0.5), 0.0)


@kernel
def find_targets(boxes: np.ndarray, starts: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """For each cut, its greatest intersection over union with an object, the corrections that lead there, the
    object's class, and the greatest share of the cut that lies in a box to ignore.

    A turned object's box is taken to be that of the ellipse which fills its label.
    """
    targets = np.zeros((len(cuts), 7), np.float32)
    for n in range(len(cuts)):
        cut, axes = cuts[n], cuts[n].axes
        for box in boxes[starts[cut.photo] : starts[cut.photo + 1]]:
            dx, dy = box[0] - cut.centre[0], box[1] - cut.centre[1]
            if dx * dx + dy * dy > (max(box[2], box[3]) + max(cut.size[0], cut.size[1])) ** 2 / 2:
                continue
            x, w = _span(axes[0, 0] * dx + axes[1, 0] * dy, np.hypot(axes[0, 0] * box[2], axes[1, 0] * box[3]), cut, 0)
            y, h = _span(axes[0, 1] * dx + axes[1, 1] * dy, np.hypot(axes[0, 1] * box[2], axes[1, 1] * box[3]), cut, 1)
            shared = _shared(x, w) * _shared(y, h)
            overlap = shared / (1 + w * h - shared)
            if box[4] < 0:
                targets[n, IGNORED] = max(targets[n, IGNORED], shared)
            elif overlap > targets[n, OVERLAP]:
                targets[n, OVERLAP], targets[n, 1], targets[n, 2] = overlap, x, y
                targets[n, 3], targets[n, 4], targets[n, CLASS] = np.log(w), np.log(h), box[4]
    return targets
