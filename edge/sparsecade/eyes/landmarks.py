"""Four landmarks of a face, refined by rounds of ridge regression: both eyes, the nose and the mouth."""

import functools
from typing import NamedTuple

import numpy as np

from sparsecade.eyes.chip import CENTRE, FACE
from sparsecade.eyes.gradients import LENGTH, gradient_cells
from sparsecade.jit import kernel
from sparsecade.model.loading import SHIPPED

WEIGHTS = SHIPPED / "landmarks.npy"
MEAN_SHAPE = np.array([-0.215 - 0.158j, 0.215 - 0.158j, 0.12j, 0.294j])  # from the centre of a box of side 1
START = CENTRE + FACE * MEAN_SHAPE
SPANS = (0.75, 0.6, 0.45, 0.4, 0.35, 0.3, 0.5, 0.25)  # each round's square around a landmark, in boxes
INPUTS = len(MEAN_SHAPE) * (LENGTH + 2) + 1
OUTPUTS = len(MEAN_SHAPE) * 2 + 1


class Landmarks(NamedTuple):
    points: np.ndarray  # (4,) complex, on the chip
    fit: float  # near 1 where the points sit on a face, near 0 where they do not


@kernel
def fit_box(points: np.ndarray) -> tuple[complex, complex]:
    """The centre and the top edge, as a vector, of the box whose mean shape is nearest. The nose has no say."""
    middle = (points[0] + points[1] + points[3]) / 3
    mean = (MEAN_SHAPE[0] + MEAN_SHAPE[1] + MEAN_SHAPE[3]) / 3
    product, norm = 0j, 0.0
    for n in (0, 1, 3):
        spoke = MEAN_SHAPE[n] - mean
        product += (points[n] - middle) * spoke.conjugate()
        norm += spoke.real**2 + spoke.imag**2
    return middle - product / norm * mean, product / norm


@kernel
def observe(grey: np.ndarray, points: np.ndarray, span: float, inputs: np.ndarray) -> complex:
    """Fill a round's INPUTS: the gradients, the shape and a constant. Return the edge, the unit of its moves."""
    centre, edge = fit_box(points)
    gradient_cells(grey, points, edge * span, inputs)
    inverse = edge.conjugate() / (edge.real**2 + edge.imag**2 + 1e-9)
    for n in range(len(points)):
        offset = 4 * ((points[n] - centre) * inverse - MEAN_SHAPE[n])
        inputs[len(points) * LENGTH + 2 * n] = offset.real
        inputs[len(points) * LENGTH + 2 * n + 1] = offset.imag
    inputs[-1] = 1
    return edge


def refine(grey: np.ndarray, points: np.ndarray, weights: np.ndarray) -> Landmarks:
    """Move `points` onto the face in a chip. `weights` is (rounds, OUTPUTS, INPUTS): moves, then a part of the fit."""
    inputs = np.empty(INPUTS, np.float32)
    fit = 0.0
    for span, matrix in zip(SPANS, weights, strict=True):
        edge = observe(grey, points, span, inputs)
        outputs = matrix @ inputs
        points = points + edge * outputs[:-1].view(np.complex64)
        fit += float(outputs[-1])
    return Landmarks(points, fit)


@functools.cache
def shipped_weights() -> np.ndarray:
    return np.load(WEIGHTS).astype(np.float32)
