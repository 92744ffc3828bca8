"""Fit the rounds of ridge regression that move four landmarks onto a face."""

import numpy as np
from scipy import linalg
from tqdm import tqdm

from sparsecade.eyes.chip import FACE, SIDE
from sparsecade.eyes.landmarks import INPUTS, MEAN_SHAPE, OUTPUTS, SPANS, fit_box, observe, refine
from sparsecade_trainer.eyes.degrade import defocus, degrade

RIDGE = 2e-5  # for each sample
FIT_ROUNDS = 2  # the last rounds, which also judge whether the points are on a face
_NEAR = 0.1  # of a box: landmarks this near their labels are on the face


def fit_rounds(
    chips: np.ndarray, points: np.ndarray, clutter: np.ndarray, *, copies: int = 2, seed: int = 0
) -> np.ndarray:
    """The weights for `sparsecade.eyes.landmarks.refine`.

    `chips` is (n, SIDE, SIDE) and `points` is (n, 4), complex. Each face gets `copies` starts, spread like a
    detector's boxes, which go through the rounds. `clutter` holds chips without a face, from which the last rounds
    learn the fit.
    """
    rng = np.random.default_rng(seed)
    faces, truth = _augment(chips, points, copies, rng)
    greys = [*faces, *clutter]
    current = _starts(np.concatenate([truth, truth[rng.integers(len(truth), size=len(clutter))]]), rng)
    weights = np.zeros((len(SPANS), OUTPUTS, INPUTS), np.float32)
    inputs = np.empty((len(greys), INPUTS), np.float32)
    for index, span in enumerate(tqdm(SPANS, "landmark rounds", disable=None)):
        matrix = weights[index]
        edges = np.array([observe(grey, current[n], span, inputs[n]) for n, grey in enumerate(greys)])
        moves = (truth - current[: len(truth)]) / edges[: len(truth), None]
        errors = np.abs(moves).mean(axis=1)
        importance = 1 / (1 + (errors / np.median(errors) / 2) ** 2)  # a lost face or a wrong label counts less
        matrix[:-1] = _ridge(inputs[: len(truth)], moves.view(float), importance)
        current = current + edges[:, None] * (inputs @ matrix[:-1].T).view(np.complex64)
        if index >= len(SPANS) - FIT_ROUNDS:
            placed = np.concatenate([errors < _NEAR, np.zeros(len(clutter))])
            balance = np.where(placed, 1 / placed.mean(), 1 / (1 - placed.mean()))
            matrix[-1] = _ridge(inputs, placed[:, None], balance) / FIT_ROUNDS
    return weights


def relabel(chips: np.ndarray, points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace rough landmarks by refined ones. Faces on which the two disagree about the eyes or mouth are left out."""
    refined = np.array([refine(chip, start, weights).points for chip, start in zip(chips, points, strict=True)])
    agreed = np.abs(refined - points)[:, [0, 1, 3]].max(axis=1) < _NEAR * FACE
    return chips[agreed], refined[agreed]


def _augment(chips: np.ndarray, points: np.ndarray, copies: int, rng: np.random.Generator) -> tuple[list, np.ndarray]:
    """Every other copy is mirrored, and about half are degraded or out of focus."""
    mirrored = (SIDE - 1 - points.conj())[:, [1, 0, 2, 3]]
    faces = [chip[:, ::-1].copy() if copy % 2 else chip for copy in range(copies) for chip in chips]
    truth = np.concatenate([mirrored if copy % 2 else points for copy in range(copies)])
    faces = [defocus(face, rng) if rng.random() < 0.25 else face for face in faces]
    return [degrade(face, rng) if rng.random() < 0.4 else face for face in faces], truth


def _starts(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mean shape in a box that is off by about 7% in place, 10% in size and 11 degrees."""
    centre, edge = np.array([fit_box(points) for points in truth]).T
    shift, stretch = rng.standard_normal((2, len(truth), 2)).view(complex)[..., 0]
    centre = centre + edge * 0.07 * shift
    edge = edge * np.exp(0.1 * stretch.real + 0.19j * stretch.imag)
    return centre[:, None] + edge[:, None] * MEAN_SHAPE


def _ridge(inputs: np.ndarray, targets: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Weighted ridge regression, as (targets, inputs). The last input is the constant, which has no penalty."""
    root = np.sqrt(importance / importance.sum())[:, None].astype(np.float32)
    mean = (root**2).T @ inputs
    mean[0, -1] = 0
    design = (inputs - mean) * root  # centred, so that float32 is enough
    gram = design.T @ design + np.diag([*[RIDGE] * (INPUTS - 1), 0])
    solution = linalg.solve(gram, design.T @ (targets * root).astype(np.float32), assume_a="pos")
    solution[-1] -= mean[0] @ solution
    return solution.T
