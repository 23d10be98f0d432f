"""Finding the ids in a value that cannot be written as JSON at all, so that they can be saved."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import JsonValue

from plugstate._plugs.pydantic_schema import parts
from plugstate._plugs.pydantic_schema.writing import NOTHING, write_leaf
from plugstate._plugs.redaction import is_field_name


def list_leaves(value: object) -> list[JsonValue]:
    """Its texts and numbers, without secrets. It calls no serializer, and does not recurse."""
    leaves: list[JsonValue] = []
    waiting, seen = [value], {}
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, parts.SECRETS):
            continue
        seen[id(part)] = part
        if (children := _children(part)) is not None:
            waiting += reversed(list(children))
        elif (leaf := write_leaf(part)) is NOTHING:
            waiting += _plain_attributes(part)
        elif leaf is not None:
            leaves.append(leaf)
    return leaves


def _children(value: Any) -> Iterable[object] | None:
    if parts.has_fields(value):
        names = (name for name, field in parts.fields_of(value).items() if not field.exclude)
        return [*(getattr(value, name) for name in names), parts.extras_of(value)]
    if isinstance(value, Mapping):
        return [*(key for key in value if not is_field_name(str(key))), *value.values()]
    return value if isinstance(value, parts.SEQUENCES + parts.SETS) else None


def _plain_attributes(value: object) -> list[object]:
    """A provider's object holds its id like this. What lies deeper may be its client."""
    attributes = getattr(value, "__dict__", {}).items()
    return [each for name, each in attributes if name[0] != "_" and isinstance(each, str | int)]
