"""From overlapping hits to one box and score for each object."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsecade.detect.grouping import JOIN_OVERLAP, NESTED_SHARE
from sparsecade.model.schema import Model
from sparsecade_export.graph.builder import Value, arange, concat, constant, in_blocks, only_if, op, vector

BOXES_AT_ONCE = 256


class _Boxes(NamedTuple):
    left: Value
    top: Value
    right: Value
    bottom: Value
    area: Value

    @classmethod
    def of(cls, rows: Value) -> "_Boxes":
        x, y, width, height = rows.cast(np.float32).columns(4)
        return cls(x, y, x + width, y + height, width * height)

    def at(self, indices: Value) -> "_Boxes":
        return _Boxes(*(part.take(indices) for part in self))


def _first_match(name: str, boxes: _Boxes, others: _Boxes, matches: Callable[[Value, Value, Value], Value]) -> Value:
    """For each box, the first of `others` for which `matches(shared area, own area, other's area)`. There must be one.

    Boxes are taken in strips from the top down, and each strip meets only the others that reach into it.
    """
    downwards = boxes.top.argsort()

    def match_strip(strip: slice) -> Value:
        own = _Boxes(*(part.unsqueeze(1) for part in boxes.at(downwards[strip])))
        top, bottom = op("ReduceMin", own.top, keepdims=0), op("ReduceMax", own.bottom, keepdims=0)
        candidates = ((others.bottom > top) & (others.top < bottom)).nonzero()
        near = others.at(candidates)
        across = (own.right.at_most(near.right) - own.left.at_least(near.left)).at_least(0)
        down = (own.bottom.at_most(near.bottom) - own.top.at_least(near.top)).at_least(0)
        found = matches(across * down, own.area, near.area).cast(np.float32)
        return candidates.take(op("ArgMax", found, dtype=np.int64, axis=1, keepdims=0))

    firsts = in_blocks(name, downwards.size(), BOXES_AT_ONCE, match_strip, constant([], np.int64))
    return firsts.take(downwards.argsort())


def _best_first(hits: Value) -> Value:
    """By falling margin, then by rising size, y and x."""
    x, y, width = hits.cast(np.int64).columns(3)
    hits = hits[((width * 2**24 + y) * 2**24 + x).argsort()]
    return hits[hits.along(1, 4).argsort(descending=True)]


def _leaders(boxes: _Boxes) -> Value:
    """The indices of the boxes that overlap no earlier leader."""
    count = boxes.area.size()
    corners = concat(*(side.reshape(1, -1, 1) for side in (boxes.top, boxes.left, boxes.bottom, boxes.right)), axis=2)
    ranks = (count - arange(count)).cast(np.float32).reshape(1, 1, -1)
    limits = vector(count), constant([JOIN_OVERLAP], np.float32)
    return op("NonMaxSuppression", corners, ranks, *limits, dtype=np.int64).along(1, 2)


def _totals(rows: Value, labels: Value) -> Value:
    """The sum of the rows of each label, by rising label."""
    order = labels.argsort()
    labels = labels.take(order)
    ends = (concat(labels[1:], vector(2**62)) > labels).nonzero()
    running = rows[order].cumsum(0)[ends]
    return running - concat(running[:1] * 0, running[:-1])


def _rounded(values: Value) -> Value:
    """Halves go up. Older runtimes have no `Floor` for doubles, so this truncates numbers that were made positive."""
    return (values + (2**16 + 0.5)).cast(np.int32) - 2**16


def _merge(hits: Value, image: Value, min_hits: int) -> Value:
    """Rows of x, y, width, height and evidence, for the groups that have enough members."""
    hits = _best_first(hits)
    boxes = _Boxes.of(hits)
    leader = _first_match(
        "members", boxes, boxes.at(_leaders(boxes)), lambda shared, a, b: shared / (a + b - shared) > JOIN_OVERLAP
    )
    hits = hits.cast(np.float64)
    margin = hits[:, 4:]
    totals = _totals(concat(hits[:, :4] * margin, margin, margin / margin, axis=1), leader)
    totals = totals[(totals.along(1, 5) >= min_hits).nonzero()]
    evidence = totals[:, 4:5]
    means = _rounded(totals[:, :4] / evidence)
    sides = op("Shape", image, dtype=np.int64)[[1, 0]].cast(np.int32)
    low, high = means[:, :2].at_least(0), (means[:, :2] + means[:, 2:]).at_most(sides)
    return concat(low.cast(np.float64), (high - low).cast(np.float64), evidence, axis=1)


def _without_rivals(groups: Value) -> Value:
    """Strongest first. A group matches itself, so it stays if that is its first match."""
    groups = groups[groups.along(1, 4).argsort(descending=True)]
    boxes = _Boxes.of(groups)
    first = _first_match("rivals", boxes, boxes, lambda shared, a, b: shared > a.at_most(b) * NESTED_SHARE)
    return groups[first.equals(arange(first.size())).nonzero()]


def group(hits: Value, image: Value, model: Model, threshold: float) -> tuple[Value, Value]:
    """The boxes and scores that reach the threshold, surest first."""
    merged = only_if("merge", hits.size() > 0, lambda: _merge(hits, image, model.min_hits), hits.cast(np.float64))
    groups = only_if("suppress", merged.size() > 0, lambda: _without_rivals(merged), merged)
    evidence = groups.along(1, 4)
    scores = evidence / (evidence + model.halfway)
    kept = (scores >= threshold).nonzero()
    return groups[kept][:, :4].cast(np.float32), scores[kept].cast(np.float32)
