"""Putting names to faces. docs/recognition.md describes the method and the people file."""

from sparsecade.recognition.people import People, read_people, update_people, write_people
from sparsecade.recognition.recogniser import Match, Recogniser
from sparsecade.recognition.tracks import TrackNamer

__all__ = ["Match", "People", "Recogniser", "TrackNamer", "read_people", "update_people", "write_people"]
