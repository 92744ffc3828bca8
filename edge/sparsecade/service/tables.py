"""TOML tables to typed records. msgspec checks them; this module names the key at fault and suggests the right one."""

import difflib
import json
import re
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec.structs import fields

from sparsecade.errors import InputError

Keys = tuple[str, ...]


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the config file."""


Root = TypeVar("Root", bound=Table)


def dotted(keys: Keys) -> str:
    """A path of keys as TOML spells it."""
    return ".".join(
        key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False) for key in keys
    )


def read_tables(document: dict[str, Any], root: type[Root]) -> Root:
    """The record; InputError that starts with the offending key otherwise."""
    try:
        return msgspec.convert(document, root, strict=False)
    except msgspec.ValidationError as error:
        keys, cause = _find_fault(document, root, (), root) or ((), str(error))
        raise InputError(f"{dotted(keys)}: {cause}" if keys else cause) from error


def all_tables(kind: Any, keys: Keys = ()) -> Iterator[tuple[Keys, type[Table]]]:
    """Every table of a schema, with its heading."""
    kind = _without_none(kind)
    if get_origin(kind) is dict:
        yield from all_tables(get_args(kind)[1], (*keys, "NAME"))
    elif _is_table(kind):
        yield keys, kind
        for field in fields(kind):
            yield from all_tables(field.type, (*keys, field.name))


def _find_fault(value: Any, kind: Any, keys: Keys, root: type[Table]) -> tuple[Keys, str] | None:
    """The innermost key that msgspec refuses, and why. Its own messages leave out the names of cameras and zones."""
    kind = _without_none(kind)
    try:
        msgspec.convert(value, kind, strict=False)
        return None
    except msgspec.ValidationError as error:
        refusal = str(error)
    named = get_origin(kind) is dict
    if not (named or _is_table(kind)):
        return keys, _expectation(kind) or refusal
    if not isinstance(value, dict):
        return keys, f"must be a table, headed [{dotted((*keys, 'NAME') if named else keys)}]"
    kinds = dict.fromkeys(value, get_args(kind)[1]) if named else {field.name: field.type for field in fields(kind)}
    for key, entry in value.items():
        if key not in kinds:
            return (*keys, key), f"unknown key. {_suggest(key, list(kinds), root)}"
        if named and _is_table(kinds[key]) and not isinstance(entry, dict):
            return (*keys, key), f"must stand in a table headed [{dotted((*keys, 'NAME'))}]"
        if fault := _find_fault(entry, kinds[key], (*keys, key), root):
            return fault
    if missing := [field.name for field in fields(kind) if field.required and field.name not in value]:
        return (*keys, missing[0]), "this key is required"
    return keys, refusal


def _suggest(key: str, known: list[str], root: type[Table]) -> str:
    homes = [dotted(keys) for keys, table in all_tables(root) if key in table.__struct_fields__]
    if close := difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8 if homes else 0.6):
        return f"Did you mean `{close[0]}`?"
    places = " or ".join(f"under [{home}]" if home else "at the top of the file" for home in homes)
    return (f"It belongs {places}. " if homes else "") + f"The keys here are: {', '.join(known)}"


def _expectation(kind: Any) -> str | None:
    """What a value of this kind must be, where msgspec would quote the value or a regular expression."""
    info = msgspec.inspect.type_info(kind)
    if isinstance(info, msgspec.inspect.LiteralType):
        return f"must be one of {', '.join(map(json.dumps, info.values))}"
    if isinstance(info, msgspec.inspect.Metadata) and info.extra:
        return f"must be {info.extra['expected']}"
    return None


def _without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType) and NoneType in get_args(kind):
        return get_args(kind)[0]
    return kind


def _is_table(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Table)
