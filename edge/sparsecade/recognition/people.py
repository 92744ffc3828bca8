"""The people file: each person's descriptors, and the describer that made them. It holds no pictures."""

import contextlib
import functools
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
import numpy as np
from msgspec import Meta

from sparsecade.errors import InputError
from sparsecade.io.files import drafts_in, locked, make_folder, read_limited, write_atomically
from sparsecade.model.schema import Record
from sparsecade.recognition.describer import Describer, default_describer
from sparsecade.recognition.products import quantise, unit

VERSION = 2
MAX_PEOPLE = 10_000
MAX_FACES = 100  # of one person
MAX_NAME_LENGTH = 255
MAX_MEGABYTES = 800
_FORMAT = b"sparsecade-people"  # stands in the first bytes of every people file


def name_key(name: str) -> str:
    """Names with the same key are one person: letter case, outer spaces and the encoding of accents do not count."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def clean_name(name: str) -> str:
    """The name as it is stored; InputError if it could not be shown on one line."""
    name = unicodedata.normalize("NFC", name).strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH or any(unicodedata.category(c) in {"Cc", "Cs", "Zl", "Zp"} for c in name):
        raise InputError(f"{name[:40]!r} is not a usable name: it needs 1 to {MAX_NAME_LENGTH} printable characters")
    return name


def as_stored(descriptors: np.ndarray) -> list[bytes]:
    """Each row in the file's form. The same picture gives the same bytes."""
    return list(map(bytes, quantise(descriptors)[0]))


class Person(Record, frozen=True, kw_only=True):
    name: str
    descriptors: bytes  # int8, (faces, dimensions); only a row's direction counts


class People(Record, frozen=True, kw_only=True, dict=True):
    """The content of a people file. Changes return a new one."""

    format: Literal["sparsecade-people"]
    version: Literal[1, 2]
    describer: Describer
    people: Annotated[list[Person], Meta(max_length=MAX_PEOPLE)]

    def __post_init__(self) -> None:
        if len(self.people) > MAX_PEOPLE:
            raise InputError(f"a people file holds at most {MAX_PEOPLE:,} people")
        if len({name_key(clean_name(name)) for name in self.names}) < len(self.people):
            raise InputError("two people have the same name")
        for index, person in enumerate(self.people):
            faces, rest = divmod(len(person.descriptors), self.describer.dimensions)
            if rest or not 1 <= faces <= MAX_FACES:
                raise InputError(f"`people[{index}].descriptors` must hold 1 to {MAX_FACES} whole descriptors")

    @classmethod
    def empty(cls, describer: Describer | None = None) -> Self:
        describer = describer or default_describer()
        return cls(format="sparsecade-people", version=2 if describer.band else 1, describer=describer, people=[])

    @property
    def names(self) -> list[str]:
        return [person.name for person in self.people]

    def descriptors(self, person: Person) -> np.ndarray:
        """A person's descriptors: (faces, dimensions), each of length 1."""
        return unit(self._rows(person.descriptors))

    def faces_of(self, name: str) -> list[bytes]:
        """The stored descriptors under a name: none if it is not enrolled."""
        person = self._by_key.get(name_key(name))
        return list(map(bytes, self._rows(person.descriptors))) if person else []

    def adding(self, descriptors: Mapping[str, np.ndarray]) -> "People":
        """With these faces too. A known name gains the faces that it lacks; past MAX_FACES, some are dropped."""
        people = dict(self._by_key)
        for name, added in descriptors.items():
            person = people.get(name_key(name)) or Person(name=clean_name(name), descriptors=b"")
            rows = list(dict.fromkeys([*map(bytes, self._rows(person.descriptors)), *as_stored(added)]))
            kept = np.linspace(0, len(rows) - 1, min(len(rows), MAX_FACES)).round().astype(int)
            people[name_key(name)] = Person(name=person.name, descriptors=b"".join(rows[index] for index in kept))
        return self._with(list(people.values()))

    def without(self, names: Iterable[str]) -> "People":
        """With nothing left of these people; InputError if one is not enrolled."""
        leaving = {name_key(name): name for name in names}
        if unknown := sorted(leaving.keys() - map(name_key, self.names)):
            raise InputError(f"nobody named {leaving[unknown[0]]!r} is enrolled")
        return self._with([person for person in self.people if name_key(person.name) not in leaving])

    @functools.cached_property
    def _by_key(self) -> dict[str, Person]:
        return {name_key(person.name): person for person in self.people}

    def _rows(self, descriptors: bytes) -> np.ndarray:
        return np.frombuffer(descriptors, np.int8).reshape(-1, self.describer.dimensions)

    def _with(self, people: list[Person]) -> "People":
        return People(format=self.format, version=self.version, describer=self.describer, people=people)


class _PeopleHeader(msgspec.Struct):
    format: Literal["sparsecade-people"]
    version: int


def read_people(path: str | Path) -> People:
    """The file's content; InputError, naming the cause, if it is not a sound people file."""
    data = read_limited(Path(path), MAX_MEGABYTES)
    try:
        version = msgspec.msgpack.decode(data, type=_PeopleHeader).version
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a people file, or one cut short. `sparsecade enroll` makes one") from error
    if version > VERSION:
        raise InputError(f"{path}: its version is {version}, and this release reads {VERSION}: upgrade sparsecade")
    try:
        return msgspec.msgpack.decode(data, type=People)
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: a damaged people file: {error}") from error


def write_people(path: str | Path, people: People) -> None:
    """Replace the file in one step, readable by its owner alone. A link is followed, so that no old copy stays."""
    update_people(path, lambda: people)


def update_people(path: str | Path, content: Callable[[], People]) -> People:
    """Write what `content` returns. It may read the file: other writers wait meanwhile, so no change is lost."""
    target = Path(path).resolve()
    make_folder(target.parent)
    with locked(target.parent):
        _delete_leftovers(target.parent)
        data = msgspec.msgpack.encode(people := content())
        if len(data) > MAX_MEGABYTES * 1_000_000:
            raise InputError(f"{path}: would be larger than the limit of {MAX_MEGABYTES} MB")
        write_atomically(target, data, private=True)
    return people


def _delete_leftovers(folder: Path) -> None:
    """A killed write leaves its draft, with everyone's data. Under the lock, no people file is being written."""
    for draft in drafts_in(folder):
        with contextlib.suppress(FileNotFoundError, PermissionError):  # another kind of draft, or another user's
            with draft.open("rb") as file:
                holds_people = _FORMAT in file.read(32)
            if holds_people:
                draft.unlink()
