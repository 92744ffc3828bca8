"""Calibrating a similarity by how well a face's two halves agree.

Noise, side light and a turned head make the halves disagree, and make the face less like everyone, strangers included.
"""

import math

_USUAL, _MAX = 0.3, 0.6
_ENROLLED_WEIGHT = 1.5


def gain_of_face(symmetry: float | None) -> float:
    """The factor that gives strangers the same similarities in poor pictures as in good ones."""
    return 1 if symmetry is None else math.exp(_USUAL - min(max(symmetry, 0), _MAX))


def gain_of_person(symmetry: float | None) -> float:
    """Takes that gain back for someone enrolled in side light, whose shadows a stranger in the same light shares."""
    return 1 if symmetry is None else math.exp(_ENROLLED_WEIGHT * (min(max(symmetry, 0), _USUAL) - _USUAL))
