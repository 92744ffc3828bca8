"""Histograms of gradient direction around a face's landmarks: what the regression looks at."""

import numpy as np

from sparsecade.jit import inline, kernel

CELLS = 5  # each way, around one landmark
CELL = 4  # samples between the centres of two cells
DIRECTIONS = 8
LENGTH = CELLS * CELLS * DIRECTIONS  # values for one landmark
_SAMPLES = CELLS * CELL
_PITCH = _SAMPLES + 2  # of a patch, which has a border for the gradients
_ROWS, _COLUMNS = np.indices((_PITCH, _PITCH), np.float32).reshape(2, -1)
_SHARES = np.maximum(1 - abs((np.arange(_SAMPLES) + 0.5) / CELL - 0.5 - np.c_[:CELLS]), 0).astype(np.float32)


@kernel
def gradient_cells(grey: np.ndarray, points: np.ndarray, span: complex, out: np.ndarray) -> None:
    """Fill `out` with LENGTH values for each point. `span` is the top edge, as a vector, of the square around it."""
    patch, work = np.zeros(_PITCH * _PITCH + 2, np.float32), np.empty((6, _PITCH * _PITCH), np.float32)
    parts = np.empty(_SAMPLES * _PITCH * DIRECTIONS, np.float32)
    bands = np.empty(CELLS * _SAMPLES * DIRECTIONS, np.float32)
    step = span / _SAMPLES
    for n in range(len(points)):
        cells = out[n * LENGTH : (n + 1) * LENGTH]
        _sample(grey, points[n] - step * (_SAMPLES + 1) / 2 * (1 + 1j), step, work, patch)
        _split(patch, parts)
        _pool(parts, _PITCH * DIRECTIONS, _SAMPLES * DIRECTIONS, bands)
        for row in range(CELLS):
            _pool(bands[row * _SAMPLES * DIRECTIONS :], DIRECTIONS, DIRECTIONS, cells[row * CELLS * DIRECTIONS :])
        scale = np.float32(1 / (cells.sum() + 100))  # keeps the noise of a flat patch small
        for at in range(LENGTH):
            cells[at] = np.sqrt(cells[at] * scale)


@inline
def _sample(grey: np.ndarray, corner: complex, step: complex, work: np.ndarray, patch: np.ndarray) -> None:
    """Bilinear samples on a turned grid. Those outside the image, or not finite, take its edge."""
    zero, one = np.float32(0), np.uint32(1)
    right, bottom = np.float32(grey.shape[1] - 1.001), np.float32(grey.shape[0] - 1.001)
    xs, ys = work[0], work[1]
    for at in range(_PITCH * _PITCH):
        x = np.float32(corner.real) + _COLUMNS[at] * np.float32(step.real) - _ROWS[at] * np.float32(step.imag)
        y = np.float32(corner.imag) + _COLUMNS[at] * np.float32(step.imag) + _ROWS[at] * np.float32(step.real)
        xs[at], ys[at] = min(x, right) if x > 0 else zero, min(y, bottom) if y > 0 else zero
    for at in range(_PITCH * _PITCH):
        i, j = np.uint32(np.int32(xs[at])), np.uint32(np.int32(ys[at]))
        work[2, at], work[3, at] = grey[j, i], grey[j, i + one]
        work[4, at], work[5, at] = grey[j + one, i], grey[j + one, i + one]
    for at in range(_PITCH * _PITCH):
        u, v = xs[at] - np.floor(xs[at]), ys[at] - np.floor(ys[at])
        upper, lower = work[2, at] + (work[3, at] - work[2, at]) * u, work[4, at] + (work[5, at] - work[4, at]) * u
        patch[at] = upper + (lower - upper) * v


@inline
def _split(patch: np.ndarray, parts: np.ndarray) -> None:
    """Split each gradient between the nearest axis and the nearest diagonal. Its other directions get 0."""
    zero, root = np.float32(0), np.float32(1.414)
    for at in range(_SAMPLES * _PITCH):
        across, down = patch[at + _PITCH + 2] - patch[at + _PITCH], patch[at + 2 * _PITCH + 1] - patch[at + 1]
        first = at * DIRECTIONS
        parts[first] = max(across - abs(down), zero)
        parts[first + 1] = max(-across - abs(down), zero)
        parts[first + 2] = max(down - abs(across), zero)
        parts[first + 3] = max(-down - abs(across), zero)
        parts[first + 4] = root * max(min(across, down), zero)
        parts[first + 5] = root * max(min(-across, down), zero)
        parts[first + 6] = root * max(min(across, -down), zero)
        parts[first + 7] = root * max(min(-across, -down), zero)


@inline
def _pool(source: np.ndarray, pitch: int, length: int, target: np.ndarray) -> None:
    """Share each of _SAMPLES runs of `length` values, `pitch` apart, between the two nearest of CELLS runs."""
    for cell in range(CELLS):
        sums = target[np.uint32(cell * length) :]
        for at in range(length):
            sums[at] = 0
        for sample in range(max(cell * CELL - CELL // 2, 0), min(cell * CELL + 3 * CELL // 2, _SAMPLES)):
            run, share = source[np.uint32(sample * pitch) :], _SHARES[cell, sample]
            for at in range(length):
                sums[at] += share * run[at]
