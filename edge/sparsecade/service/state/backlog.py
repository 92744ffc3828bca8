"""Undelivered events in SQLite. The file exists only while an output is behind."""

import sqlite3
from collections.abc import Container, Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sparsecade.service.events import Envelope, Event

_SETUP = """
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -500;
    CREATE TABLE IF NOT EXISTS events (number INTEGER PRIMARY KEY, made REAL NOT NULL, body BLOB NOT NULL, name TEXT);
    CREATE INDEX IF NOT EXISTS names ON events (name) WHERE name IS NOT NULL;
"""
FAULTS = (OSError, sqlite3.Error, msgspec.DecodeError)


class Backlog:
    """For one thread at a time. Any method may raise one of `FAULTS`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "outbox.sqlite"
        self._connection: sqlite3.Connection | None = None

    def newest(self) -> int:
        """The highest number of an envelope, or 0."""
        if not self.path.exists():
            return 0
        return self._open().execute("SELECT coalesce(max(number), 0) FROM events").fetchone()[0]

    def add(self, envelopes: Iterable[Envelope], forget_up_to: int) -> None:
        """Store envelopes so that they survive a power cut, and delete those that nobody needs."""
        rows = [
            (each.number, each.made, each.event.keeping(()).encode(), each.event.name or None) for each in envelopes
        ]
        with self._open() as database:
            database.execute("DELETE FROM events WHERE number <= ?", (forget_up_to,))
            database.executemany("INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?)", rows)

    def read(self, after: int, limit: int) -> list[Envelope]:
        rows = self._open().execute("SELECT * FROM events WHERE number > ? ORDER BY number LIMIT ?", (after, limit))
        return [
            Envelope(number, replace(msgspec.json.decode(body, type=Event), name=name or msgspec.UNSET), made)
            for number, made, body, name in rows.fetchall()
        ]

    def keep_names(self, names: Container[object]) -> None:
        """Wipe all other names from the file."""
        with self._open() as database:
            held = database.execute("SELECT DISTINCT name FROM events WHERE name IS NOT NULL").fetchall()
            database.executemany("UPDATE events SET name = NULL WHERE name = ?", (r for r in held if r[0] not in names))

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def remove(self) -> None:
        self.close()
        self.path.unlink(missing_ok=True)

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            self.path.touch(0o600)
            connection = sqlite3.connect(self.path, check_same_thread=False)
            try:
                connection.executescript(_SETUP)
            except sqlite3.Error:
                connection.close()
                raise
            self._connection = connection
        return self._connection


def is_damage(error: Exception) -> bool:
    """Whether the fault lies in the file's content, so that trying again cannot help."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, msgspec.DecodeError) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
