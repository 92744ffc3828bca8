"""The life of tracks: how they start, are confirmed, and end."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sparsecade.detect.detections import Detections
from sparsecade.video.tracks.appearance import describe
from sparsecade.video.tracks.kalman import BoxFilter
from sparsecade.video.tracks.matching import Sighting, match
from sparsecade.video.tracks.removal import Absence, Snapshot
from sparsecade.video.tracks.track import RECENT, Track
from sparsecade.video.zones import ZoneMap

LIFETIME = 2.8  # of a confirmed track that is not seen
WEAK_LIFETIMES = 4  # for which weak sightings alone can keep it

CONFIRM_SECONDS = 0.15  # at the best scores. A miss costs as much as one of them earns.
FULL_RATE, RATE_POWER = 0.85, 3  # of the way from the threshold to 1. Below it, credit falls steeply.
MAX_CREDIT = 0.55  # that a score earns in one frame: a long wait makes a sighting no surer
MIN_CREDIT_RATE = 0.053  # confirms a score just at the threshold within 3 s
LONE_SECONDS, LONE_RATE = 0.75, 0.8  # with frames this far apart, one sighting this far above the threshold is enough
_SHORTEST_FRAME, _LONGEST_FRAME = 0.01, 2.0  # as far as credit and durations go

EMPTY_SECONDS = 0.35  # unseen, after which an empty place means that the object was taken away
SNAPSHOT_SECONDS = 0.2


class TrackIds(Iterator[int]):
    """1, 2, 3 and so on, for the trackers of one camera. Unlike `itertools.count`, it can be pickled."""

    def __init__(self) -> None:
        self._last = 0

    def __next__(self) -> int:
        self._last += 1
        return self._last


class Tracker:
    """`all` has every track, confirmed or not. `entered` and `left` have what the last update changed."""

    def __init__(self, threshold: float, ids: Iterator[int], lifetime: float = LIFETIME) -> None:
        self.all: list[Track] = []
        self.entered: list[Track] = []
        self.left: list[Track] = []
        self._threshold, self._ids, self._lifetime = threshold, ids, lifetime
        self._before = self._snapped = -math.inf

    def update(
        self,
        frame: np.ndarray,
        found: Detections,
        now: float,
        *,
        owners: Sequence[Track] = (),
        resting: Sequence[Track] = (),
        zones: ZoneMap | None = None,
        jolted: bool = False,
    ) -> list[Track]:
        """Take a frame's detections, and return the tracks that have a sure sighting in a watched place.

        `owners`, if known, are the tracks of all detections. `resting` tracks were not scanned for, since nothing moved
        there. After a jolt of the camera or of the light, objects are looked for further away.
        """
        self.entered, self.left = [], []
        period = min(max(now - self._before, _SHORTEST_FRAME), _LONGEST_FRAME) if self._before > -math.inf else 0.0
        for track in resting:
            track.filter.correct(track.box, now)
            track.seen = now
        if owners:
            for track, sighting in zip(owners, self._sightings(found), strict=True):
                track.filter.correct(sighting.box, now)
                _note(track, sighting, now)
        elif found:
            self._take(frame, found, now, jolted)
        shown = []
        for track in self.all:
            in_view = zones.follow(track, now) if zones else track.seen == now
            if in_view:
                track.watched = now
            if not track.id:
                self._weigh(track, now, period, track.watched == now)
            if track.watched == now:
                track.duration = now - track.first + period
                if track.score >= self._threshold:
                    track.sure = now
                    if in_view:
                        shown.append(track)
        if (self.entered or jolted or now - self._snapped >= SNAPSHOT_SECONDS) and any(each.id for each in self.all):
            self._take_snapshot(frame, now, jolted)
        alive = []
        for track in self.all:
            if self._is_alive(track, now):
                alive.append(track)
            elif track.id:
                self.left.append(track)
        self.all, self._before = alive, now
        return shown

    def skip(self, now: float) -> None:
        """Take a frame without detections, while there is no track."""
        self._before = now

    def rescale(self, across: float, down: float) -> None:
        """Move the tracks to a frame of another size."""
        for track in self.all:
            x, y, width, height = track.box
            track.box = round(x * across), round(y * down), math.ceil(width * across), math.ceil(height * down)
            track.filter.rescale(across, down)
            track.absence = None

    def finish(self) -> None:
        """End every track."""
        self.entered, self.left, self.all = [], [track for track in self.all if track.id], []
        self._before = -math.inf

    def _sightings(self, found: Detections) -> list[Sighting]:
        rows = zip(found.boxes.tolist(), found.scores.tolist(), found.labels.tolist(), strict=True)
        return [Sighting(tuple(box), score, label, score >= self._threshold) for box, score, label in rows]

    def _take(self, frame: np.ndarray, found: Detections, now: float, jolted: bool) -> None:
        """Give each sighting to its track, or, if it is sure, to a new one."""
        sightings, looks = self._sightings(found), describe(frame, found)
        unseen = [track for track in self.all if track.seen < now]
        owners, overlapped = match(unseen, sightings, looks, frame.shape, self._before, now, jolted)
        for index, (box, score, label, sure) in enumerate(sightings):
            if (track := owners.get(index)) is None:
                if not sure:
                    continue
                track = Track(box, score, label, BoxFilter(box, now), looks[index], first=now)
                self.all.append(track)
            else:
                track.filter.correct(box, now, jolted)
                if jolted:
                    track.look = looks[index]
                elif not track.id or (sure and index not in overlapped):
                    track.learn_look(looks[index], now - track.seen)
            _note(track, sightings[index], now)

    def _weigh(self, track: Track, now: float, period: float, seen: bool) -> None:
        """Add a frame's evidence to a track that is not confirmed yet."""
        rate = (track.score - self._threshold) / max(1 - self._threshold, 1e-9) if seen else -1.0
        if not track.hits:
            track.first = now
        share = max(period, _SHORTEST_FRAME) / CONFIRM_SECONDS
        if rate >= 0:
            earned = min(rate / FULL_RATE, 1.0) ** RATE_POWER * min(share, MAX_CREDIT) + MIN_CREDIT_RATE * share
        else:
            earned = rate * share
        track.credit = max(track.credit + earned, 0.0)
        track.hits = track.hits + (rate >= 0) if track.credit else 0
        lone = period >= LONE_SECONDS and rate >= LONE_RATE
        if lone or (track.credit >= 1 and track.hits >= (2 if period > RECENT else 3)):
            track.id = next(self._ids)
            self.entered.append(track)

    def _take_snapshot(self, frame: np.ndarray, now: float, jolted: bool) -> None:
        """Keep what it takes to tell later whether an object was taken away."""
        self._snapped, snapshot = now, Snapshot(frame)
        for track in self.all:
            if track.id and track.seen == now:
                track.absence = Absence(snapshot, track.box)
            elif jolted:
                track.absence = None
            elif track.absence and now - track.seen >= EMPTY_SECONDS:
                track.absence.add(snapshot)

    def _is_alive(self, track: Track, now: float) -> bool:
        if not track.id:
            return now - track.seen <= RECENT
        if (
            self.entered
            and track.absence
            and track.absence.removed
            and any(_stands_at(other, track) for other in self.entered)
        ):
            return False
        return now - track.watched < self._lifetime and now - track.sure < WEAK_LIFETIMES * self._lifetime


def _note(track: Track, sighting: Sighting, now: float) -> None:
    if now - track.seen >= EMPTY_SECONDS:
        track.absence = None
    track.box, track.score, track.seen = sighting.box, sighting.score, now
    track.vote(sighting.label, sighting.score)


def _stands_at(track: Track, other: Track) -> bool:
    return math.hypot(track.filter.x - other.filter.x, track.filter.y - other.filter.y) < other.filter.size / 2
