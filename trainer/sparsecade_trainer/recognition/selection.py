"""Selecting the LBP groups that tell people apart."""

import numpy as np

from sparsecade.recognition.lbp import BINS
from sparsecade_trainer.recognition.dictionary import dictionary, histogram_matrix
from sparsecade_trainer.recognition.mc_group_lasso import MCGroupLasso


def select_groups(faces: np.ndarray, count: int) -> np.ndarray:
    """The `count` groups that MC-GrpLASSO keeps, heaviest first, for aligned `faces` (people, pictures, side, side)."""
    groups = dictionary()
    people = np.repeat(np.arange(faces.shape[0]), faces.shape[1])
    selector = MCGroupLasso(BINS, n_groups=count, tol=0.05).fit(histogram_matrix(np.concatenate(faces), groups), people)
    return groups[selector.groups_]
