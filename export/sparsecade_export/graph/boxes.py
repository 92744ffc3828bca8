"""What grouping and the verifier share: the order of hits, overlaps, and non-maximum suppression."""

from typing import NamedTuple

import numpy as np

from sparsecade_export.graph.builder import Value, constant, op, vector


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


def non_maximum_suppression(rows: Value, overlap: float, count: Value | int) -> Value:
    """The indices of the first `count` boxes that overlap no earlier kept one by more than `overlap`.

    The rows start with a centre and a size.
    """
    ranks = op("Range", rows.size().cast(np.float32), constant(0, np.float32), constant(-1, np.float32))
    inputs = rows[:, :4].unsqueeze(0), ranks.unsqueeze(0, 1), vector(count), constant([overlap], np.float32)
    return op("NonMaxSuppression", *inputs, center_point_box=1, dtype=np.int64).along(1, 2)
