"""The background statistics: how faces differ between people, and between pictures of one person."""

import numpy as np
from scipy import linalg

from sparsecade.recognition.describer import Describer
from sparsecade.recognition.lbp import BINS
from sparsecade_trainer.recognition.dictionary import BAND, histogram_matrix

DIMENSIONS = 896
HALFWAY = 0.18  # under 1% of strangers pass it, on the enrolment halves of ORL and NRC-IIT
_SHRINKAGE = 0.3
_BATCH = 1000  # people


def fit_describer(
    faces: np.ndarray, groups: np.ndarray, *, dimensions: int = DIMENSIONS, halfway: float = HALFWAY
) -> Describer:
    """Shrinkage LDA on aligned `faces`, (people, pictures, side, side), scaled so that the descriptors are white."""
    people, pictures = faces.shape[:2]
    size = len(groups) * BINS
    within, means = np.zeros((size, size), np.float32), np.empty((people, size), np.float32)
    for start in range(0, people, _BATCH):
        rows = histogram_matrix(np.concatenate(faces[start : start + _BATCH]), groups).reshape(-1, pictures, size)
        means[start : start + _BATCH] = rows.mean(axis=1)
        deviations = (rows - means[start : start + _BATCH, None]).reshape(-1, size)
        within += deviations.T @ deviations / (people * (pictures - 1))
    within[np.diag_indices(size)] += _SHRINKAGE * np.trace(within) / size
    mean = means.mean(axis=0)
    means -= mean
    ratios, directions = linalg.eigh(means.T @ means / people, within)
    projection = (directions / np.sqrt(1 + ratios)).T[::-1][:dimensions]
    return Describer.of(groups, mean, projection, halfway, BAND)
