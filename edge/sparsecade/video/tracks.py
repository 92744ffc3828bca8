"""Following objects from frame to frame. All times are in seconds.

A sighting is sure when its score reaches the threshold. Weaker ones only carry on a track that was just seen.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from sparsecade.detect.detections import Box, Detection, Detections

LIFETIME = 2.8  # of a confirmed track that is not seen
WEAK_LIFETIMES = 4  # for which weak sightings alone can keep it
RECENT = 0.25  # a track unseen for longer is hidden; if it is not confirmed, it ends

CONFIRM_HITS = 3
CONFIRM_CREDIT = 0.15  # seconds at a score of 1. A score near the threshold earns less, and a miss costs as much.
_MIN_RATE = 0.05
_SHORTEST_FRAME, _LONGEST_FRAME = 0.01, 0.1  # as far as credit goes

SMOOTHING = 0.3  # the time over which velocity is averaged
COAST = 1.0  # a hidden object is expected to go on for this long in all
# How far a sighting may be from what is expected, as a start and a gain for each second unseen.
REACH, REACH_GAIN, MAX_REACH = 0.6, 3.0, 3.0  # in box widths
FIRST_REACH = 1.5  # before the velocity is known
GROWTH, GROWTH_GAIN = 0.6, 0.3  # in the logarithm of the width
WEAK_COST = 0.6  # the share of those limits that a weak sighting gets
JOLT_FACTOR = 3.0


@dataclass(eq=False, slots=True)
class Track:
    """One object, as it was last seen. `id` is 0 until it is confirmed, and `zones` names those that it is in."""

    box: Box
    score: float
    id: int = 0
    zones: tuple[str, ...] = ()
    label: str | None = None
    name: str | None = None
    seen: float = field(default=0.0, repr=False)
    sure: float = field(default=0.0, repr=False)  # the time of the last sure sighting
    velocity: tuple[float, float] = field(default=(0.0, 0.0), repr=False)  # pixels a second
    age: float = field(default=0.0, repr=False)  # at the last sighting
    hits: int = field(default=0, repr=False)
    credit: float = field(default=0.0, repr=False)

    def expected(self, now: float) -> tuple[float, float, float, float]:
        """Where its box should be."""
        x, y, width, height = self.box
        ahead = min(now - self.seen, COAST)
        return x + self.velocity[0] * ahead, y + self.velocity[1] * ahead, width, height

    def steer(self, box: Box, now: float) -> None:
        """Learn the velocity from a new sighting."""
        if (gap := now - self.seen) > 0:
            (x, y, width, height), (across, down) = self.box, self.velocity
            self.age += gap
            share = gap / min(gap + SMOOTHING, self.age)
            self.velocity = (
                across + share * ((box[0] - x + (box[2] - width) / 2) / gap - across),
                down + share * ((box[1] - y + (box[3] - height) / 2) / gap - down),
            )


class Tracker:
    """`all` has every track, confirmed or not. `entered` and `left` have what the last update changed."""

    def __init__(self, threshold: float, ids: Iterator[int], lifetime: float = LIFETIME) -> None:
        self.all: list[Track] = []
        self.entered: list[Track] = []
        self.left: list[Track] = []
        self._threshold, self._lifetime = threshold, lifetime
        self._ids, self._before = ids, 0.0

    def update(self, sightings: Detections, now: float, jolted: bool = False) -> list[Track]:
        """The track of each detection. After a jolt of the camera, objects are looked for further away."""
        self.entered, self.left = [], []
        detections = sightings.as_list()
        owners = self._match(detections, now, JOLT_FACTOR if jolted else 1.0) if detections else {}
        for index, found in enumerate(detections):
            if (track := owners.get(index)) is None:
                owners[index] = track = Track(found.box, found.score, label=found.label, seen=now)
                self.all.append(track)
            elif not jolted:
                track.steer(found.box, now)
            track.box, track.score, track.seen = found.box, found.score, now
            if found.score >= self._threshold:
                track.sure = now
        alive = []
        for track in self.all:
            if not track.id:
                self._weigh(track, now, track in owners.values())
            if self._is_alive(track, now):
                alive.append(track)
            elif track.id:
                self.left.append(track)
        self.all, self._before = alive, now
        return [owners[index] for index in range(len(detections))]

    def rescale(self, across: float, down: float) -> None:
        """Move the tracks to a frame of another size."""
        for track in self.all:
            x, y, width, height = track.box
            track.box = round(x * across), round(y * down), math.ceil(width * across), math.ceil(height * down)
            track.velocity = track.velocity[0] * across, track.velocity[1] * down

    def finish(self) -> None:
        """End every track."""
        self.entered, self.left, self.all = [], [track for track in self.all if track.id], []

    def _match(self, detections: list[Detection], now: float, leeway: float) -> dict[int, Track]:
        """The track of each detection that has one, by its index."""
        pairs = []
        for track in self.all:
            x, y, size, tall = track.expected(now)
            x, y, gap = x + size / 2, y + tall / 2, now - track.seen
            reach = leeway * size * min((REACH if track.age or track.id else FIRST_REACH) + REACH_GAIN * gap, MAX_REACH)
            growth = GROWTH + GROWTH_GAIN * min(gap, LIFETIME)
            unseen = self._before - track.seen
            for index, found in enumerate(detections):
                u, v, width, height = found.box
                if abs(across := u + width / 2 - x) < reach:
                    distance = math.hypot(across, v + height / 2 - y)
                    cost = math.hypot(distance / reach, math.log(width / size) / growth)
                    sure = found.score >= self._threshold
                    if cost < (1 if sure else WEAK_COST if unseen <= RECENT else 0):
                        pairs.append((_rank(track, cost, unseen, sure), index, track))
        owners: dict[int, Track] = {}
        taken = set()
        for _, index, track in sorted(pairs, key=lambda pair: pair[0]):
            if index not in owners and track not in taken:
                owners[index] = track
                taken.add(track)
        return owners

    def _weigh(self, track: Track, now: float, seen: bool) -> None:
        """Add a frame's evidence to a track that is not confirmed yet."""
        rate = (track.score - self._threshold) / max(1 - self._threshold, 1e-9) if seen else -1.0
        seconds = min(max(now - self._before, _SHORTEST_FRAME), _LONGEST_FRAME)
        track.credit = max(track.credit + seconds * (rate + _MIN_RATE * (rate >= 0)), 0.0)
        track.hits = track.hits + (rate >= 0) if track.credit else 0
        if track.hits >= CONFIRM_HITS and track.credit >= CONFIRM_CREDIT:
            track.id = next(self._ids)
            self.entered.append(track)

    def _is_alive(self, track: Track, now: float) -> bool:
        if not track.id:
            return now - track.seen <= RECENT
        return now - track.seen < self._lifetime and now - track.sure < WEAK_LIFETIMES * self._lifetime


def _rank(track: Track, cost: float, unseen: float, sure: bool) -> float:
    """The lowest pairs first. Being hidden, being unconfirmed and being weak each count like some distance."""
    return cost + 0.5 * min(unseen / RECENT, 1) + 0.6 * (not track.id) + 0.2 * (not sure)
