"""Following objects from frame to frame. All times are seconds."""

import math
from dataclasses import dataclass, field

from sparsecade.detection import Box, Detection

CONFIRM_HITS = 3
CONFIRM_SECONDS = 0.15
LIFETIME = 2.8  # of a confirmed track that is not seen
TENTATIVE_LIFETIME = 0.2
SMOOTHING_SECONDS = 0.3  # of the velocity


@dataclass(eq=False, slots=True)
class Track:
    """One object, as it was last seen. `id` is 0 until it is confirmed."""

    box: Box
    score: float
    seen: float
    zones: tuple[str, ...] = ()
    id: int = 0
    velocity: tuple[float, float] = field(default=(0.0, 0.0), repr=False)  # pixels a second
    hits: int = field(default=0, repr=False)  # sure sightings, less the frames without one
    since: float = field(default=0.0, repr=False)  # when `hits` was last 0

    def expected(self, now: float) -> tuple[float, float, float, float]:
        """The centre, the width, and how far off the centre may be."""
        x, y, width, height = self.box
        gap = now - self.seen
        ahead = min(gap, 1.0)
        reach = width * min(0.6 + 2 * gap, 2.0)
        return x + width / 2 + self.velocity[0] * ahead, y + height / 2 + self.velocity[1] * ahead, width, reach

    def see(self, found: Detection, now: float) -> None:
        if (gap := now - self.seen) > 0:
            (x, y, width, height), (u, v, new_width, new_height) = self.box, found.box
            share = gap / (gap + SMOOTHING_SECONDS)
            across, down = (u - x + (new_width - width) / 2) / gap, (v - y + (new_height - height) / 2) / gap
            self.velocity = (
                self.velocity[0] + share * (across - self.velocity[0]),
                self.velocity[1] + share * (down - self.velocity[1]),
            )
        self.box, self.score, self.seen = found.box, found.score, now


class Tracker:
    def __init__(self, threshold: float, lifetime: float = LIFETIME) -> None:
        self.all: list[Track] = []
        self.entered: list[Track] = []
        self.left: list[Track] = []
        self._threshold, self._lifetime, self._last_id = threshold, lifetime, 0

    def update(self, detections: list[Detection], now: float) -> list[Track]:
        """The track of each detection."""
        pairs = []
        for track in self.all:
            x, y, size, reach = track.expected(now)
            for index, found in enumerate(detections):
                u, v, width, height = found.box
                cost = math.hypot(u + width / 2 - x, v + height / 2 - y) / reach + abs(math.log(width / size))
                if cost < 1:
                    pairs.append((cost + (now - track.seen) + (not track.id), index, track))
        owners: dict[int, Track] = {}
        for _, index, track in sorted(pairs, key=lambda pair: pair[0]):
            if index not in owners and track not in owners.values():
                owners[index] = track
        self.entered = []
        for index, found in enumerate(detections):
            if index not in owners:
                owners[index] = Track(found.box, found.score, now, since=now)
                self.all.append(owners[index])
            track = owners[index]
            track.see(found, now)
            track.hits += found.score >= self._threshold
            if not track.id and track.hits >= CONFIRM_HITS and now - track.since >= CONFIRM_SECONDS:
                self._last_id = track.id = self._last_id + 1
                self.entered.append(track)
        self.left = [track for track in self.all if track.id and now - track.seen > self._lifetime]
        self.all = [t for t in self.all if now - t.seen <= (self._lifetime if t.id else TENTATIVE_LIFETIME)]
        return [owners[index] for index in range(len(detections))]

    def finish(self) -> None:
        self.entered, self.left, self.all = [], [track for track in self.all if track.id], []
