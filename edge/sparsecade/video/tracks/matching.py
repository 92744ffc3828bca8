"""Data association: which sighting continues which track.

A pair's cost is a negative log-likelihood. Its tails are heavy (Student's t), since boxes jump now and then.
"""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsecade.detect.detections import Box
from sparsecade.video.tracks.assignment import assign
from sparsecade.video.tracks.kalman import SIZE_NOISE, centre_and_size
from sparsecade.video.tracks.track import RECENT, Track

NEW_OBJECT_COST = 8.5  # a pair that costs more is two objects
LOOK_COST, LOOK_NOISE = 3.5, 0.03  # the weight of appearance, and the squared distance that one object's looks reach
WEAK_COST, UNCONFIRMED_COST, HIDDEN_COST, OTHER_LABEL_COST = 3.0, 2.5, 1.0, 2.0
MAX_DEVIATIONS, MIN_REACH, MAX_REACH = 5.0, 1.5, 6.0  # how far a sighting may be; the last two in sizes
MIN_SPEED = 0.3  # sizes a second, under which an object stands


class Sighting(NamedTuple):
    box: Box
    score: float
    label: str | None
    sure: bool


def match(
    tracks: Sequence[Track], sightings: Sequence[Sighting], looks: np.ndarray, before: float, now: float, jolted: bool
) -> dict[int, Track]:
    """The track of each sighting that has one, by its index. After a jolt, places count less and looks not at all."""
    places = sorted((*centre_and_size(each.box), index) for index, each in enumerate(sightings))
    costs: dict[int, dict[int, float]] = {}
    for row, track in enumerate(tracks):
        (x, y), size = track.filter.centre(now), track.filter.size
        variance, size_variance = track.filter.variances(now, jolted)
        reach = size * min(max(MAX_DEVIATIONS * math.sqrt(variance), MIN_REACH), MAX_REACH)
        hidden = before - track.seen > RECENT
        base = math.log(variance) + math.log(size_variance / SIZE_NOISE**2) / 2 - NEW_OBJECT_COST
        base += UNCONFIRMED_COST * (0 if track.id else max(1 - track.credit, 0)) + HIDDEN_COST * hidden
        for u, v, seen_size, index in places[bisect.bisect(places, (x - reach,)) : bisect.bisect(places, (x + reach,))]:
            sighting, distance = sightings[index], math.hypot(u - x, v - y)
            if distance > reach or (hidden and not sighting.sure) or (track.removed and not _went_on(track, u, v)):
                continue
            cost = base + WEAK_COST * (not sighting.sure) + OTHER_LABEL_COST * (sighting.label != track.label)
            cost += 3 * math.log1p(distance**2 / (4 * variance * size * seen_size))
            cost += 4.5 * math.log1p(math.log(seen_size / size) ** 2 / (8 * size_variance))
            if cost < 0 and not jolted:
                difference = looks[index] - track.look
                cost += LOOK_COST * math.log1p(float(difference @ difference) / LOOK_NOISE)
            if cost < 0:
                costs.setdefault(row, {})[index] = cost
    return {index: tracks[row] for index, row in assign(costs).items()}


def _went_on(track: Track, x: float, y: float) -> bool:
    """Whether a centre lies ahead of the track's last place, as when it has passed behind a pillar."""
    last = track.filter
    ahead = (x - last.x) * last.across + (y - last.y) * last.down
    return last.speed >= MIN_SPEED and ahead > 0.5 * last.speed * last.size**2
