"""One direction for each person, which a face of theirs has and other people's faces lack."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sparsecade.recognition.products import multiply, quantise, unit

_WEIGHT = 2.0  # of an enrolled face against the background
_INDEPENDENT = 8  # a person's faces count as this many at most, since a clip's frames repeat each other
_BATCH = 50  # people


class Templates(NamedTuple):
    directions: np.ndarray  # int8, (people, dimensions)
    scales: np.ndarray
    baselines: np.ndarray  # the cosine that a stranger is expected to reach with each direction

    def similarities(self, descriptor: np.ndarray) -> np.ndarray:
        """For each person: about 0 for a stranger, and at most about 1."""
        return multiply(self.directions, self.scales, descriptor) - self.baselines


def fit_templates(descriptors: Iterable[np.ndarray], dimensions: int) -> Templates:
    """Linear discriminants from each person's (faces, dimensions).

    The describer has whitened the background faces, so their scatter is the identity. Added to it are the ways in
    which each enrolled person varies, and the people's means.
    """
    scatter, centres, remaining = np.eye(dimensions, dtype=np.float32), [], iter(descriptors)
    while batch := list(itertools.islice(remaining, _BATCH)):
        centres += [faces.mean(axis=0) for faces in batch]
        deviations = [(faces - faces.mean(axis=0)) * min(1, _INDEPENDENT / len(faces)) ** 0.5 for faces in batch]
        rows = np.vstack([*deviations, *centres[-len(batch) :]])
        scatter += _WEIGHT * (rows.T @ rows)
    means = np.reshape(centres, (-1, dimensions))
    directions = unit(np.linalg.solve(scatter, means.T).T)
    return Templates(*quantise(directions), directions @ _typical_stranger(means))


def _typical_stranger(means: np.ndarray) -> np.ndarray:
    """The descriptor that is as like the enrolled people as they are like each other.

    Faces seen by one camera in one light resemble each other, and a stranger there will too. Few people say little
    about how much, and one says nothing, so the resemblance has a floor that is higher for them.
    """
    count, total, own = len(means), means.sum(axis=0), float((means**2).sum())
    if not total.any():
        return total
    measured = (total @ total - own) / max(count * (count - 1), 1)
    floor = (0.06 + 0.1 / count) * own / count
    return max(measured, floor) * count * total / (total @ total)
