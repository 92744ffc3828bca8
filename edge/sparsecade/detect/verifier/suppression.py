"""Non-maximum suppression (NMS) between the verifier's looks, and after the last.

A candidate is a row: its box's centre and size, its logit, and a logit for each class.
"""

import numpy as np

from sparsecade.detect.verifier.pyramid import HEIGHT, WIDTH
from sparsecade.jit import inline, kernel
from sparsecade.jit.sorting import falling_order

LOGIT = 4
MAX_SHIFT = 1.0  # of a box in one look: in its own sizes for the centre, and as a logarithm for the size
MIN_SIDE = 2.0
MIN_LOGIT = -30.0  # so that every box has some weight in an average
AVERAGED_OVERLAP = 0.6  # boxes that overlap a kept one by more have a say in its place
NESTED_SHARE = 0.85  # of the smaller of two boxes of one class: with more of it in the other, they are one object...
NESTED_AREA = 3.0  # ...unless the weaker has this many times the area: a far object does not hide a near one
_LEFT, _TOP, _RIGHT, _BOTTOM, _AREA = range(5)


@inline
def _set_corners(corners: np.ndarray, index: int, box: np.ndarray) -> None:
    half = np.float32(0.5)
    corners[_LEFT, index], corners[_RIGHT, index] = box[0] - box[2] * half, box[0] + box[2] * half
    corners[_TOP, index], corners[_BOTTOM, index] = box[1] - box[3] * half, box[1] + box[3] * half
    corners[_AREA, index] = box[2] * box[3]


@inline
def _shared(corners: np.ndarray, i: int | np.uint64, j: int) -> np.float32:
    across = min(corners[_RIGHT, i], corners[_RIGHT, j]) - max(corners[_LEFT, i], corners[_LEFT, j])
    down = min(corners[_BOTTOM, i], corners[_BOTTOM, j]) - max(corners[_TOP, i], corners[_TOP, j])
    return max(across, np.float32(0)) * max(down, np.float32(0))


@inline
def _overlaps(corners: np.ndarray, i: int | np.uint64, j: int, overlap: np.float32) -> bool:
    """Whether the intersection over union is above `overlap`."""
    shared = _shared(corners, i, j)
    return shared > overlap * (corners[_AREA, i] + corners[_AREA, j] - shared)


@inline
def _copy_row(source: np.ndarray, target: np.ndarray) -> None:
    for column in range(len(source)):
        target[column] = source[column]


@kernel
def best_first(candidates: np.ndarray) -> np.ndarray:
    """The rows by falling logit. Equal ones keep their order."""
    order, rows = falling_order(candidates[:, LOGIT]), np.empty_like(candidates)
    for at in range(len(order)):
        _copy_row(candidates[order[at]], rows[at])
    return rows


@inline
def _overlaps_any(corners: np.ndarray, count: int, overlap: float) -> bool:
    """Whether the box after the first `count` overlaps one of them."""
    found = np.int32(0)
    for other in range(np.uint64(count)):
        found |= np.int32(_overlaps(corners, np.uint64(count), other, np.float32(overlap)))
    return found != 0


@kernel
def clear_of(candidates: np.ndarray, known: np.ndarray, overlap: float) -> np.ndarray:
    """The candidates that overlap none of the known ones by more than `overlap`."""
    corners, kept, found = np.empty((5, len(known) + 1), np.float32), np.empty_like(candidates), 0
    for index in range(len(known)):
        _set_corners(corners, index, known[index])
    for candidate in candidates:
        _set_corners(corners, len(known), candidate)
        _copy_row(candidate, kept[found])
        found += not _overlaps_any(corners, len(known), overlap)
    return kept[:found]


@kernel
def keep_apart(candidates: np.ndarray, floor: float, overlap: float, count: int) -> np.ndarray:
    """The first `count` candidates that reach `floor` and overlap no earlier kept one by more than `overlap`."""
    count = min(count, len(candidates))
    corners, kept = np.empty((5, count), np.float32), np.empty((count, candidates.shape[1]), np.float32)
    found = 0
    for candidate in candidates:
        if found == count or candidate[LOGIT] < floor:
            break
        _set_corners(corners, found, candidate)
        if overlap >= 1 or not _overlaps_any(corners, found, overlap):
            _copy_row(candidate, kept[found])
            found += 1
    return kept[:found]


@inline
def move(candidates: np.ndarray, outputs: np.ndarray, carry: float, level: np.ndarray, moved: np.ndarray) -> None:
    """Fill `moved` with the candidates after a look that gave these outputs. Centres stay in the `level`."""
    for i in range(len(candidates)):
        for axis, side in enumerate((level[WIDTH], level[HEIGHT])):
            shift = min(max(outputs[i, 1 + axis], -MAX_SHIFT), MAX_SHIFT)
            growth = min(max(outputs[i, 3 + axis], -MAX_SHIFT), MAX_SHIFT)
            moved[i, axis] = min(max(candidates[i, axis] + shift * candidates[i, 2 + axis], 0), side)
            moved[i, 2 + axis] = max(candidates[i, 2 + axis] * np.exp(growth), MIN_SIDE)
        for column in range(LOGIT, moved.shape[1]):
            before = candidates[i, column] if column < candidates.shape[1] else 0.0
            moved[i, column] = carry * before + (1 - carry) * outputs[i, 0 if column == LOGIT else column]


@inline
def _best_class(candidate: np.ndarray) -> tuple[int, float]:
    """The likeliest class, and its probability."""
    best, total = LOGIT + 1, 0.0
    for column in range(LOGIT + 2, len(candidate)):
        best = column if candidate[column] > candidate[best] else best
    for column in range(LOGIT + 1, len(candidate)):
        total += np.exp(candidate[column] - candidate[best])
    return best - LOGIT - 1, 1 / total


@kernel
def settle(candidates: np.ndarray, overlap: float, odds: np.ndarray) -> np.ndarray:
    """One row for each object, from candidates sorted by logit: centre, size, score and class.

    Boxes are averaged by their probabilities. Confidence is the probability of an object times that of its class,
    and the score is that with its odds divided by the class's entry in `odds`.
    """
    total = len(candidates)
    corners, objects = np.empty((5, total), np.float32), np.zeros((total, 6))
    kept, classes, found = np.empty(total, np.int64), np.empty(total, np.int64), 0
    weights = np.zeros(total)
    for i in range(total):
        _set_corners(corners, i, candidates[i])
        classes[i], certainty = _best_class(candidates[i])
        probability = 1 / (1 + np.exp(-max(np.float64(candidates[i, LOGIT]), MIN_LOGIT)))
        leader = 0
        while leader < found:
            j = kept[leader]
            nested = _shared(corners, i, j) > NESTED_SHARE * min(corners[_AREA, i], corners[_AREA, j])
            nested &= corners[_AREA, i] < NESTED_AREA * corners[_AREA, j]
            if _overlaps(corners, i, j, np.float32(overlap)) or (nested and classes[i] == classes[j]):
                break
            leader += 1
        if leader == found:
            confidence = probability * certainty
            score = confidence / (confidence + (1 - confidence) * odds[classes[i]])
            kept[found], objects[found, 4], objects[found, 5] = i, score, classes[i]
            found += 1
        if _overlaps(corners, i, kept[leader], np.float32(AVERAGED_OVERLAP)) or kept[leader] == i:
            weights[leader] += probability
            for column in range(4):
                objects[leader, column] += (
                    (candidates[i, column] - objects[leader, column]) * probability / weights[leader]
                )
    return objects[:found]
