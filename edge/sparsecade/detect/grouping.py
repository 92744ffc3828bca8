"""Non-maximum suppression (NMS) for a cascade with no verifier: from overlapping hits to one box for each object."""

import numpy as np

from sparsecade.jit import inline, kernel

JOIN_OVERLAP = 0.3  # a hit joins a leader above this intersection over union
NESTED_SHARE = 0.5  # two groups are duplicates when they share more than this of the smaller one
_BUCKET = 5  # boxes are filed by their centres in squares of 2 ** 5 pixels, so that each meets only its neighbours


@inline
def _bucket(position: float, count: int) -> int:
    return min(max(int(position) >> _BUCKET, 0), count - 1)


@inline
def _file(boxes: np.ndarray, heads: np.ndarray, following: np.ndarray) -> None:
    """Chain the boxes of each bucket: `heads` has the first, `following` the next, and -1 ends a chain."""
    for row in range(heads.shape[0]):
        for column in range(heads.shape[1]):
            heads[row, column] = -1
    for i in range(len(boxes)):
        row = _bucket(boxes[i, 1] + boxes[i, 3] / 2, heads.shape[0])
        column = _bucket(boxes[i, 0] + boxes[i, 2] / 2, heads.shape[1])
        following[i], heads[row, column] = heads[row, column], i


@inline
def _neighbours(boxes: np.ndarray, i: int, heads: np.ndarray, following: np.ndarray, found: np.ndarray) -> int:
    """List the boxes whose centres may lie in box i or within a quarter of its size from it; return how many."""
    count = 0
    x, y, width, height = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
    rows, columns = heads.shape
    for row in range(_bucket(y - height / 4, rows), _bucket(y + height * 1.25, rows) + 1):
        for column in range(_bucket(x - width / 4, columns), _bucket(x + width * 1.25, columns) + 1):
            j = heads[row, column]
            while j >= 0:
                found[count], count, j = j, count + 1, following[j]
    return count


@inline
def shared_area(one: np.ndarray, other: np.ndarray) -> float:
    """Of two rows that start with x, y, width and height."""
    across = min(one[0] + one[2], other[0] + other[2]) - max(one[0], other[0])
    down = min(one[1] + one[3], other[1] + other[3]) - max(one[1], other[1])
    return max(across, 0.0) * max(down, 0.0)


@inline
def _visible(start: float, length: float, side: int) -> tuple[float, float]:
    """A start and length, each rounded, then cut to the image's side."""
    start, length = np.floor(start + 0.5), np.floor(length + 0.5)
    return max(start, 0.0), min(start + length, side) - max(start, 0.0)


@kernel
def group(hits: np.ndarray, order: np.ndarray, min_hits: int, width: int, height: int) -> np.ndarray:
    """Rows of x, y, width, height and evidence, for hits taken in `order`, best first.

    A hit that has joined no leader becomes one. A group's evidence is the sum of its margins, and its box their
    weighted mean, rounded and cut to the image. Of two duplicates the weaker is dropped.
    """
    total = len(order)
    boxes, groups = np.empty((total, 5)), np.empty((total, 5))
    heads = np.empty(((height >> _BUCKET) + 1, (width >> _BUCKET) + 1), np.int64)
    following, near, free = np.empty(total, np.int64), np.empty(total, np.int64), np.empty(total, np.int64)
    for i in range(total):
        for k in range(4):
            boxes[i, k] = hits[order[i]].box[k]
        boxes[i, 4], free[i] = hits[order[i]].margin, 1

    _file(boxes, heads, following)
    count = 0
    for i in range(total):
        if not free[i]:
            continue
        members, x, y, w, h, evidence = 0, 0.0, 0.0, 0.0, 0.0, 0.0
        for n in range(_neighbours(boxes, i, heads, following, near)):
            j = near[n]
            if free[j]:
                shared = shared_area(boxes[i], boxes[j])
                if shared > JOIN_OVERLAP * (boxes[i, 2] * boxes[i, 3] + boxes[j, 2] * boxes[j, 3] - shared):
                    margin, free[j] = boxes[j, 4], 0
                    x, y = x + margin * boxes[j, 0], y + margin * boxes[j, 1]
                    w, h = w + margin * boxes[j, 2], h + margin * boxes[j, 3]
                    members, evidence = members + 1, evidence + margin
        if members >= min_hits:
            groups[count, 0], groups[count, 2] = _visible(x / evidence, w / evidence, width)
            groups[count, 1], groups[count, 3] = _visible(y / evidence, h / evidence, height)
            groups[count, 4] = evidence
            count += 1

    _file(groups[:count], heads, following)
    for i in range(count):
        free[i] = 1
    for i in range(count):
        for n in range(_neighbours(groups, i, heads, following, near)):
            j = near[n]
            smaller = min(groups[i, 2] * groups[i, 3], groups[j, 2] * groups[j, 3])
            if i != j and shared_area(groups[i], groups[j]) > NESTED_SHARE * smaller:
                free[max(i, j) if groups[i, 4] == groups[j, 4] else i if groups[i, 4] < groups[j, 4] else j] = 0
    kept = 0
    for i in range(count):
        for k in range(5):
            groups[kept, k] = groups[i, k]
        kept += free[i]
    return groups[:kept]


def vote(
    hits: np.ndarray, min_hits: int, halfway: float, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boxes, scores and class numbers that a cascade gives alone, in an image of this shape."""
    groups = group(hits, hits["rank"].argsort(), min_hits, shape[1], shape[0])
    evidence = groups[:, 4]
    return groups[:, :4].astype(np.int64, order="C"), evidence / (evidence + halfway), np.zeros(len(groups), np.int64)
