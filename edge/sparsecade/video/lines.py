"""Counting lines: each track that crosses one is counted once, with its direction."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sparsecade.detect.detections import Point
from sparsecade.errors import InputError
from sparsecade.video.tracks import Track
from sparsecade.video.zones import anchor, fractions

MARGIN = 0.3  # of its box's shorter side: an object must get this far past a line, so that lingering counts nothing


@dataclass(frozen=True)
class Line:
    """A line between two points (x, y), in fractions of the frame. A person crosses it with the feet."""

    name: str
    points: Sequence[Sequence[float]]

    def __post_init__(self) -> None:
        points = fractions(self.points)
        if len(points) != 2:
            raise InputError(f"line {self.name!r} needs 2 points (x, y), in fractions of the frame from 0 to 1")
        if math.dist(*points) < 1e-3:
            raise InputError(f"line {self.name!r} has no length: its two points are the same")
        object.__setattr__(self, "points", points)

    @property
    def directions(self) -> tuple[str, str]:
        """The two ways to cross it, as the picture shows them."""
        (x, y), (u, v) = self.points
        return ("left", "right") if abs(v - y) >= abs(u - x) else ("up", "down")

    def ends(self, width: int, height: int) -> tuple[Point, Point]:
        """In pixels, and in the order that puts the second direction on the left of one who walks along it."""
        ends = [(x * width, y * height) for x, y in self.points]
        first, second = sorted(ends, key=lambda end: end[1] if self.directions[0] == "left" else -end[0])
        return first, second


class Crossing(NamedTuple):
    line: str
    direction: str
    track: Track


@dataclass(slots=True)
class _Passage:
    """One track beside one line. Places are in pixels, along the line from its first end and across it."""

    along: float
    across: float
    side: bool  # on which it started, or was last counted
    clear: bool = False  # it has been beyond the margin
    through: bool = False  # it last changed sides between the line's ends, and not around them


class LineCounter:
    """`crossings` has those of the last update, and `counts` the totals by line, direction and label."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self.lines = tuple(lines)
        if len({line.name for line in self.lines}) < len(self.lines):
            raise InputError("each line needs a name of its own")
        self.crossings: list[Crossing] = []
        self.counts: Counter[tuple[str, str, str | None]] = Counter()
        self._passages: list[dict[Track, _Passage]] = [{} for _ in self.lines]

    def update(self, tracks: Sequence[Track], left: Sequence[Track], width: int, height: int) -> None:
        """Follow all tracks, since one may cross before it is confirmed. `left` have just ended."""
        self.crossings = []
        for index, line in enumerate(self.lines):
            ends, known = line.ends(width, height), self._passages[index]
            self._passages[index] = {track: self._follow(line, ends, track, known.get(track)) for track in tracks}
            for track in left:
                if (passage := known.get(track)) and passage.clear:  # it may have left the picture within the margin
                    self._settle(line, track, passage)

    def _follow(self, line: Line, ends: tuple[Point, Point], track: Track, passage: _Passage | None) -> _Passage:
        ((left, top), (right, bottom)), (x, y) = ends, anchor(track.box, track.label)
        length = math.dist(*ends)
        along = ((x - left) * (right - left) + (y - top) * (bottom - top)) / length
        across = ((x - left) * (bottom - top) - (y - top) * (right - left)) / length
        passage = passage or _Passage(along, across, across > 0)
        if (across > 0) != (passage.across > 0):
            met = passage.along + (along - passage.along) * passage.across / (passage.across - across)
            passage.through = -1 <= met <= length + 1  # feet on the frame's edge meet a line that ends there
        passage.along, passage.across = along, across
        if abs(across) > MARGIN * min(track.box[2:]):
            passage.clear = True
            if track.id:
                self._settle(line, track, passage)
        return passage

    def _settle(self, line: Line, track: Track, passage: _Passage) -> None:
        side = passage.across > 0
        if side != passage.side and passage.through:
            self.crossings.append(Crossing(line.name, line.directions[side], track))
            self.counts[line.name, line.directions[side], track.label] += 1
        passage.side = side
