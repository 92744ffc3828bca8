"""Reading JSON record by record, so that a bad record costs only itself and can be found by its line."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from sparsecade.errors import InputError
from sparsecade_trainer.datasets.formats.text import read_text

Record = TypeVar("Record")


def decode(raw: bytes | str | msgspec.Raw, kind: type[Record]) -> Record:
    """The record, with numbers taken also from strings."""
    return msgspec.json.decode(raw, type=kind, strict=False)


class JsonFile:
    """A file of one format. Its outer structure keeps the records as `msgspec.Raw`."""

    def __init__(self, path: Path, format_name: str) -> None:
        self.path, self._format_name = path, format_name
        self.data = read_text(path).encode()

    def outline(self, kind: type[Record]) -> Record:
        """The outer structure. InputError, with the line where the JSON breaks, if the file does not have it."""
        try:
            return decode(self.data, kind)
        except (msgspec.DecodeError, RecursionError) as error:
            place = ""
            if byte := re.search(r"\(byte (\d+)\)", str(error)):
                at = int(byte[1])
                place = f":{self.data.count(10, 0, at) + 1}: at {self.data[at : at + 16].decode(errors='replace')!r}"
            raise InputError(f"{self.path}{place}: not {self._format_name} file: {error}") from error

    def with_places(self, records: Iterable[msgspec.Raw], key: str) -> Iterator[tuple[str, msgspec.Raw]]:
        """Each record with its file, line and index. The index helps where the whole file is one line."""
        position, line = 0, 1
        for index, raw in enumerate(records):
            start = self.data.find(memoryview(raw), position)
            line += self.data.count(b"\n", position, start)
            position = start + 1
            yield f"{self.path}:{line}: {key}[{index}]", raw
