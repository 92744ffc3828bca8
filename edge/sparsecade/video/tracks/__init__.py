"""Following objects from frame to frame, by place, size and appearance. All times are in seconds.

A sighting is sure when its score reaches the threshold. Weaker ones only carry on a track that was just seen.
"""

from sparsecade.video.tracks.track import RECENT, Track
from sparsecade.video.tracks.tracker import LIFETIME, Tracker, TrackIds

__all__ = ["LIFETIME", "RECENT", "Track", "TrackIds", "Tracker"]
