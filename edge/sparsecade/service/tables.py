"""TOML tables to typed records, with errors that name the key and suggest the one that was meant."""

import difflib
import json
import re
from collections.abc import Callable, Iterator
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
from msgspec.structs import fields

from sparsecade.errors import InputError

Keys = tuple[str, ...]


class Table(msgspec.Struct, frozen=True, kw_only=True):
    """A table of the config file."""


def dotted(keys: Keys) -> str:
    """A path of keys as TOML spells it."""
    return ".".join(
        key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False) for key in keys
    )


class TableReader:
    """Builds a `root` record. `prepare(value, keys)` may rewrite each value before it is checked."""

    def __init__(self, root: type[Table], prepare: Callable[[object, Keys], object]) -> None:
        self._root, self._prepare = root, prepare

    def read(self, document: dict[str, Any]) -> Any:
        """The record; InputError that starts with the offending key otherwise."""
        return self._table(document, self._root, ())

    def _value(self, value: Any, kind: Any, keys: Keys) -> Any:
        inner = _without_none(kind)
        named = get_origin(inner) is dict
        if (named or _is_table(inner)) and not isinstance(value, dict):
            raise InputError(f"{dotted(keys)}: must be a table, headed [{dotted((*keys, 'NAME') if named else keys)}]")
        if named:
            item = get_args(inner)[1]
            if _is_table(item) and (bare := [name for name in value if not isinstance(value[name], dict)]):
                raise InputError(
                    f"{dotted((*keys, bare[0]))}: must stand in a table headed [{dotted((*keys, 'NAME'))}]"
                )
            return {name: self._value(entry, item, (*keys, name)) for name, entry in value.items()}
        if _is_table(inner):
            return self._table(value, inner, keys)
        try:
            return msgspec.convert(self._prepare(value, keys), inner, strict=False)
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(f"{dotted(keys)}: {_explain(error, inner)}") from error

    def _table(self, table: dict[str, Any], kind: Any, keys: Keys) -> Any:
        known = {field.name: field for field in fields(kind)}
        for key in table:
            if key not in known:
                raise InputError(f"{dotted((*keys, key))}: unknown key. {self._suggest(key, list(known))}")
        values = {key: self._value(value, known[key].type, (*keys, key)) for key, value in table.items()}
        for key, field in known.items():
            if field.required and key not in table:
                raise InputError(f"{dotted((*keys, key))}: this key is required")
        try:
            return kind(**values)
        except ValueError as error:
            raise InputError(f"{dotted(keys)}: {error}" if keys else str(error)) from error

    def _suggest(self, key: str, known: list[str]) -> str:
        homes = [dotted(keys) for keys, table in _tables(self._root, ()) if key in table.__struct_fields__]
        if close := difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8 if homes else 0.6):
            return f"Did you mean `{close[0]}`?"
        places = " or ".join(f"under [{home}]" if home else "at the top of the file" for home in homes)
        return (f"It belongs {places}. " if homes else "") + f"The keys here are: {', '.join(known)}"


def _without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType) and NoneType in get_args(kind):
        return get_args(kind)[0]
    return kind


def _is_table(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Table)


def _tables(kind: Any, keys: Keys) -> Iterator[tuple[Keys, type[Table]]]:
    kind = _without_none(kind)
    if get_origin(kind) is dict:
        yield from _tables(get_args(kind)[1], (*keys, "NAME"))
    elif _is_table(kind):
        yield keys, kind
        for field in fields(kind):
            yield from _tables(field.type, (*keys, field.name))


def _explain(error: Exception, kind: Any) -> str:
    info = msgspec.inspect.type_info(kind)
    if isinstance(info, msgspec.inspect.LiteralType):
        return f"must be one of {', '.join(map(json.dumps, info.values))}"
    if isinstance(info, msgspec.inspect.Metadata) and info.extra and isinstance(error, msgspec.ValidationError):
        return f"must be {info.extra['expected']}"
    return str(error)
