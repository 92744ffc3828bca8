"""From overlapping hits to one box and score for each object."""

from collections.abc import Callable

import numpy as np

from sparsecade.detect.grouping import JOIN_OVERLAP, NESTED_SHARE
from sparsecade.model.schema import Model
from sparsecade_export.graph.boxes import Edges, non_maximum_suppression, ranked_hits
from sparsecade_export.graph.builder import Value, arange, concat, constant, in_blocks, only_if, op, vector

BOXES_AT_ONCE = 256


def _first_match(name: str, boxes: Edges, others: Edges, matches: Callable[[Value, Value, Value], Value]) -> Value:
    """For each box, the first of `others` for which `matches(shared area, own area, other's area)`. There must be one.

    Boxes are taken in strips from the top down, and each strip meets only the others that reach into it.
    """
    downwards = boxes.top.argsort()

    def match_strip(strip: slice) -> Value:
        own = Edges(*(part.unsqueeze(1) for part in boxes.at(downwards[strip])))
        top, bottom = op("ReduceMin", own.top, keepdims=0), op("ReduceMax", own.bottom, keepdims=0)
        candidates = ((others.bottom > top) & (others.top < bottom)).nonzero()
        near = others.at(candidates)
        found = matches(own.intersection(near), own.area, near.area).cast(np.float32)
        return candidates.take(op("ArgMax", found, dtype=np.int64, axis=1, keepdims=0))

    firsts = in_blocks(name, downwards.size(), BOXES_AT_ONCE, match_strip, constant([], np.int64))
    return firsts.take(downwards.argsort())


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


def _merge(hits: Value, image_size: Value, min_hits: int) -> Value:
    """Rows of x, y, width, height and evidence, for the groups that have enough members."""
    hits = ranked_hits(hits)
    boxes, sizes = Edges.from_corners(hits), hits[:, 2:4]
    centred = concat(hits[:, :2] + sizes * 0.5, sizes, axis=1)
    leaders = boxes.at(non_maximum_suppression(centred, JOIN_OVERLAP, hits.size()))
    leader = _first_match("members", boxes, leaders, lambda shared, a, b: shared / (a + b - shared) > JOIN_OVERLAP)
    hits = hits.cast(np.float64)
    margin = hits[:, 4:]
    totals = _totals(concat(hits[:, :4] * margin, margin, margin / margin, axis=1), leader)
    totals = totals[(totals.along(1, 5) >= min_hits).nonzero()]
    evidence = totals[:, 4:5]
    means = _rounded(totals[:, :4] / evidence)
    low, high = means[:, :2].at_least(0), (means[:, :2] + means[:, 2:]).at_most(image_size)
    return concat(low.cast(np.float64), (high - low).cast(np.float64), evidence, axis=1)


def _suppress_overlaps(groups: Value) -> Value:
    """Strongest first. A group matches itself, so it stays if that is its first match."""
    groups = groups[groups.along(1, 4).argsort(descending=True)]
    boxes = Edges.from_corners(groups)
    first = _first_match("overlaps", boxes, boxes, lambda shared, a, b: shared > a.at_most(b) * NESTED_SHARE)
    return groups[first.equals(arange(first.size())).nonzero()]


def group(hits: Value, image_size: Value, model: Model) -> Value:
    """Rows of x, y, width, height, score and class, surest first. There must be a hit."""
    merged = _merge(hits, image_size, model.min_hits)
    groups = only_if("suppress", merged.size() > 0, lambda: _suppress_overlaps(merged), merged)
    evidence = groups[:, 4:]
    return concat(groups[:, :4], evidence / (evidence + model.halfway), evidence * 0, axis=1)
