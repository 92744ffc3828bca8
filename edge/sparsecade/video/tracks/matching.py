"""Data association: which sighting continues which track.

A pair's cost is a negative log-likelihood. Its tails are heavy (Student's t), since boxes jump now and then.
"""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsecade.detect.detections import Box
from sparsecade.video.tracks.appearance import look_distance
from sparsecade.video.tracks.assignment import assign
from sparsecade.video.tracks.kalman import SIZE_NOISE, centre_and_size
from sparsecade.video.tracks.track import RECENT, Track

NEW_OBJECT_COST = 12.0  # a pair that costs more is two objects
LOOK_COST, LOOK_NOISE = 6.0, 0.03  # the weight of appearance, and the squared distance that one object's looks reach
MOVED_NOISE = 0.01  # that a long move adds to it
SAME_LIGHT = 0.7  # sizes: after a move this long, the relative half of a look counts as much as the absolute one
WEAK_COST, UNCONFIRMED_COST, HIDDEN_COST, OTHER_LABEL_COST = 5.0, 3.5, 1.0, 2.0
DEPARTED_COST = 3.0  # of a track that left the picture: who comes in there is more often someone else
EDGE = 0.1  # sizes from the frame's edge, within which a box touches it
MAX_DEVIATIONS, MIN_REACH, MAX_REACH = 5.0, 1.5, 6.0  # how far a sighting may be; the last two in sizes
OVERLAP = 0.75  # of the distance at which two boxes touch: nearer, one shows a part of the other
MIN_SPEED = 0.3  # sizes a second, under which an object stands


class Sighting(NamedTuple):
    box: Box
    score: float
    label: str | None
    sure: bool


class Matches(NamedTuple):
    """Sightings by their index."""

    owners: dict[int, Track]
    overlapped: set[int]  # those that lie on two confirmed tracks or more, and so may show the wrong object


def match(
    tracks: Sequence[Track],
    sightings: Sequence[Sighting],
    looks: np.ndarray,
    shape: tuple[int, ...],
    before: float,
    now: float,
    jolted: bool,
) -> Matches:
    """The track of each sighting that has one. After a jolt, places count less and looks not at all."""
    places = sorted((*centre_and_size(each.box), index) for index, each in enumerate(sightings))
    costs: dict[int, dict[int, float]] = {}
    touched: set[int] = set()
    overlapped: set[int] = set()
    for row, track in enumerate(tracks):
        (x, y), size, (_, _, width, height) = track.filter.centre(now), track.filter.expected_size(now), track.box
        variance, size_variance = track.filter.variances(now, jolted)
        reach = size * min(max(MAX_DEVIATIONS * math.sqrt(variance), MIN_REACH), MAX_REACH)
        hidden, tallness = before - track.seen > RECENT, math.sqrt(max(height, 1) / max(width, 1))
        base = math.log(variance) + math.log(size_variance / SIZE_NOISE**2) / 2 - NEW_OBJECT_COST
        base += HIDDEN_COST * hidden if track.id else UNCONFIRMED_COST * max(1 - track.credit, 0)
        base += DEPARTED_COST * (hidden and _walked_out(track, shape))
        for u, v, seen_size, index in places[bisect.bisect(places, (x - reach,)) : bisect.bisect(places, (x + reach,))]:
            box, _, label, sure = sightings[index]
            across, down = abs(u - x), abs(v - y)
            if track.id and 2 * across < OVERLAP * (width + box[2]) and 2 * down < OVERLAP * (height + box[3]):
                (overlapped if index in touched else touched).add(index)
            if down > reach or (hidden and not sure):
                continue
            cost = base + WEAK_COST * (not sure) + OTHER_LABEL_COST * (label != track.label)
            cost += 3 * math.log1p((across**2 * tallness + down**2 / tallness) / (4 * variance * size * seen_size))
            cost += 4.5 * math.log1p(math.log(seen_size / size) ** 2 / (8 * size_variance))
            if cost < 0 and not jolted:
                moved = math.hypot(u - track.filter.x, v - track.filter.y) / size
                relative = moved / (moved + SAME_LIGHT)
                distance = look_distance(looks[index], track.look, relative)
                cost += LOOK_COST * math.log1p(distance / (LOOK_NOISE + relative * MOVED_NOISE))
            if cost < 0 and not (track.absence and track.absence.check() and not _went_on(track, u, v)):
                costs.setdefault(row, {})[index] = cost
    return Matches({index: tracks[row] for index, row in assign(costs).items()}, overlapped)


def _walked_out(track: Track, shape: tuple[int, ...]) -> bool:
    """Whether it was last seen at an edge of the frame, and moving towards that."""
    (x, y, width, height), last = track.box, track.filter
    edges = (x, -last.across), (y, -last.down), (shape[1] - x - width, last.across), (shape[0] - y - height, last.down)
    return any(gap <= EDGE * last.size and speed >= MIN_SPEED * last.size for gap, speed in edges)


def _went_on(track: Track, x: float, y: float) -> bool:
    """Whether a centre lies ahead of the track's last place, as when it has passed behind a pillar."""
    last = track.filter
    ahead = (x - last.x) * last.across + (y - last.y) * last.down
    return last.speed >= MIN_SPEED and ahead > 0.5 * last.speed * last.size**2
