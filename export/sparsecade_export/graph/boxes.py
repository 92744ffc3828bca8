"""What grouping and the verifier share: the order of hits, overlaps, and non-maximum suppression."""

from typing import NamedTuple

import numpy as np

from sparsecade_export.graph.builder import Value, arange, concat, constant, op, vector


class Edges(NamedTuple):
    """Boxes, as a vector for each edge and one of their areas."""

    left: Value
    top: Value
    right: Value
    bottom: Value
    area: Value

    @classmethod
    def from_corners(cls, rows: Value) -> "Edges":
        """From rows that start with x, y, width and height."""
        x, y, width, height = rows.cast(np.float32).columns(4)
        return cls(x, y, x + width, y + height, width * height)

    @classmethod
    def from_centres(cls, rows: Value) -> "Edges":
        """From rows that start with a centre and a size."""
        x, y, width, height = rows.columns(4)
        across, down = width * 0.5, height * 0.5
        return cls(x - across, y - down, x + across, y + down, width * height)

    def at(self, indices: Value) -> "Edges":
        """Those at a vector of indices."""
        return Edges(*(part.take(indices) for part in self))

    def intersection(self, others: "Edges") -> Value:
        """The area that each box shares with its counterpart. The two are broadcast."""
        across = (self.right.at_most(others.right) - self.left.at_least(others.left)).at_least(0)
        return across * (self.bottom.at_most(others.bottom) - self.top.at_least(others.top)).at_least(0)


def ranked_hits(hits: Value) -> Value:
    """Rows of x, y, width, height and margin: by falling margin, then by rising scale, y and x."""
    x, y, *_, scale = hits.cast(np.int64).columns(6)
    hits = hits[((scale * 2**24 + y) * 2**24 + x).argsort()]
    return hits[hits.along(1, 4).argsort(descending=True)][:, :5]


def non_maximum_suppression(boxes: Edges, overlap: float, count: Value | int) -> Value:
    """The indices of the first `count` boxes that overlap no earlier kept one by more than `overlap`."""
    total = boxes.area.size()
    corners = concat(*(edge.unsqueeze(0, 2) for edge in (boxes.top, boxes.left, boxes.bottom, boxes.right)), axis=2)
    ranks = (total - arange(total)).cast(np.float32).unsqueeze(0, 1)
    limits = vector(count), constant([overlap], np.float32)
    return op("NonMaxSuppression", corners, ranks, *limits, dtype=np.int64).along(1, 2)
