"""All that is known of one object."""

import math
from dataclasses import dataclass, field

import numpy as np

from sparsecade.detect.detections import Box
from sparsecade.video.tracks.kalman import BoxFilter
from sparsecade.video.tracks.removal import Absence

RECENT = 0.25  # a track unseen for longer is hidden
LOOK_MEMORY = 1.0  # seconds over which its appearance is averaged
VOTE_MEMORY = 0.98  # the share of its weight that a vote for a label keeps at each later sighting


@dataclass(eq=False, slots=True)
class Track:
    """One object, as it was last seen.

    `id` is 0 until it is confirmed. `label` is the class with the most votes, `zones` names those that it is in, and
    `duration` is the time from its first sighting to its last.
    """

    box: Box
    score: float
    label: str | None
    filter: BoxFilter = field(repr=False)
    look: np.ndarray = field(repr=False)
    id: int = 0
    zones: tuple[str, ...] = ()
    name: str | None = None
    duration: float = 0.0
    seen: float = field(default=0.0, repr=False)
    first: float = field(default=0.0, repr=False)  # the time at which it came...
    watched: float = field(default=-math.inf, repr=False)  # ...was last seen in a watched place...
    sure: float = field(default=0.0, repr=False)  # ...and had its last sure sighting there
    hits: int = field(default=0, repr=False)
    credit: float = field(default=0.0, repr=False)  # towards confirmation, which takes 1
    votes: dict[str | None, float] = field(default_factory=dict, repr=False)
    zone_times: dict[str | None, float] = field(default_factory=dict, repr=False)  # when it was last in each
    absence: Absence | None = field(default=None, repr=False)

    def expected(self, now: float) -> tuple[float, float, float, float]:
        """Its last box, moved on at its velocity. The filter's own centre would lag behind in a turn."""
        (u, v), (x, y, width, height) = self.filter.centre(now), self.box
        return x + u - self.filter.x, y + v - self.filter.y, width, height

    def learn_look(self, look: np.ndarray, gap: float) -> None:
        """Average in its appearance, `gap` seconds after the last sighting."""
        share = min(max(gap / LOOK_MEMORY, 1 / self.filter.sightings), 0.5)
        self.look = self.look + share * (look - self.look)

    def vote(self, label: str | None, score: float) -> None:
        votes = self.votes
        for each in votes:
            votes[each] *= VOTE_MEMORY
        votes[label] = votes.get(label, 0.0) + score
        if votes[label] > votes.get(self.label, 0.0):
            self.label = label
