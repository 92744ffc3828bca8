"""Histograms of gradient direction around a face's landmarks: what the regression looks at."""

import numpy as np

from sparsecade.jit import kernel

CELLS = 5  # each way, around one landmark
CELL = 4  # samples between the centres of two cells
DIRECTIONS = 8
LENGTH = CELLS * CELLS * DIRECTIONS  # values for one landmark
_SAMPLES = CELLS * CELL


@kernel
def gradient_cells(grey: np.ndarray, points: np.ndarray, span: complex, out: np.ndarray) -> None:
    """Fill `out` with LENGTH values for each point. `span` is the top edge, as a vector, of the square around it."""
    patch = np.empty((_SAMPLES + 2, _SAMPLES + 2), np.float32)
    cells = np.empty((CELLS + 2, CELLS + 2, DIRECTIONS), np.float32)
    step = span / _SAMPLES
    for n in range(len(points)):
        _sample(grey, points[n] - step * (_SAMPLES + 1) / 2 * (1 + 1j), step, patch)
        _pool(patch, cells)
        total = 100.0  # keeps the noise of a flat patch small
        for row in range(CELLS):
            for column in range(CELLS):
                for direction in range(DIRECTIONS):
                    total += cells[row + 1, column + 1, direction]
        at, scale = n * LENGTH, np.float32(1 / total)
        for row in range(CELLS):
            for column in range(CELLS):
                for direction in range(DIRECTIONS):
                    out[at] = np.sqrt(cells[row + 1, column + 1, direction] * scale)
                    at += 1


@kernel
def _sample(grey: np.ndarray, corner: complex, step: complex, patch: np.ndarray) -> None:
    """Bilinear samples on a turned grid. Those outside the image, or not finite, take its edge."""
    right, bottom = grey.shape[1] - 1.001, grey.shape[0] - 1.001
    one = np.uint32(1)
    for row in range(patch.shape[0]):
        for column in range(patch.shape[1]):
            x = corner.real + column * step.real - row * step.imag
            y = corner.imag + column * step.imag + row * step.real
            x, y = min(x, right) if x > 0 else 0.0, min(y, bottom) if y > 0 else 0.0
            i, j = np.uint32(x), np.uint32(y)
            u, v = x - i, y - j
            upper = grey[j, i] * (1 - u) + grey[j, i + one] * u
            lower = grey[j + one, i] * (1 - u) + grey[j + one, i + one] * u
            patch[row, column] = upper + (lower - upper) * v


@kernel
def _pool(patch: np.ndarray, cells: np.ndarray) -> None:
    """Split each gradient between the nearest axis and diagonal, and share it among the four nearest cells."""
    cells.fill(0)
    for row in range(_SAMPLES):
        j, v = (row + CELL // 2) // CELL, np.float32(((row + CELL // 2) % CELL + 0.5) / CELL)
        for column in range(_SAMPLES):
            i, u = (column + CELL // 2) // CELL, np.float32(((column + CELL // 2) % CELL + 0.5) / CELL)
            across = patch[row + 1, column + 2] - patch[row + 1, column]
            down = patch[row + 2, column + 1] - patch[row, column + 1]
            leftward, upward = np.uint32(across < 0), np.uint32(down < 0)
            axis = np.uint32(leftward if abs(across) > abs(down) else 2 + upward)
            diagonal = np.uint32(4 + leftward + 2 * upward)
            on_axis, on_diagonal = abs(abs(across) - abs(down)), np.float32(1.414) * min(abs(across), abs(down))
            for dj in range(2):
                for di in range(2):
                    share = (v if dj else np.float32(1) - v) * (u if di else np.float32(1) - u)
                    cells[j + dj, i + di, axis] += share * on_axis
                    cells[j + dj, i + di, diagonal] += share * on_diagonal
