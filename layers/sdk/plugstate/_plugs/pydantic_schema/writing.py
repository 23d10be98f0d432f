"""Writing a value as JSON, with the parts that pydantic's own dump leaves out."""

import enum
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final

from pydantic import JsonValue, PydanticUserError, TypeAdapter
from pydantic_core import PydanticSerializationError, from_json, to_json

from plugstate._plugs.pydantic_schema import parts


class _Nothing(enum.Enum):
    NOTHING = enum.auto()


NOTHING: Final = _Nothing.NOTHING
"""Stands for a part that could not be written. None cannot, since it is JSON's null."""

Written = JsonValue | _Nothing


def write(adapter: TypeAdapter[Any], value: object, *, by_alias: bool = True) -> Written:
    """pydantic's own dump, which writes only what the declared type knows of."""
    try:
        return _parse(adapter.dump_json(value, by_alias=by_alias, round_trip=True, warnings=False))
    except (PydanticSerializationError, ValueError):
        return NOTHING


def complete(value: Any, written: Written = NOTHING) -> Written:
    """`written`, with a subclass's own fields, and each field under the key that it is read from.

    Where nothing is written yet, this writes what it can, so one bad part does not lose the rest.
    Secrets, and what a model excludes or keeps private, stay out.
    """
    if isinstance(value, parts.SECRETS):
        return NOTHING
    if parts.is_root_model(value):
        return complete(value.root, written)
    if parts.has_fields(value) and (written is NOTHING or isinstance(written, dict)):
        return _complete_fields(value, written)
    if isinstance(value, Mapping):
        if written is NOTHING:
            return _present({write_key(key): complete(each) for key, each in value.items()})
        if isinstance(written, dict) and list(written) == list(map(write_key, value)):
            children = map(complete, value.values(), written.values())
            return _present(dict(zip(written, children, strict=True)))
    if isinstance(value, parts.SEQUENCES + parts.SETS):
        items = [NOTHING] * len(value) if written is NOTHING else written
        if isinstance(items, list) and len(items) == len(value):
            return [None if each is NOTHING else each for each in map(complete, value, items)]
    return write_leaf(value) if written is NOTHING else written


def write_leaf(value: object) -> Written:
    try:
        return _parse(to_json(value, inf_nan_mode="null"))
    except (PydanticSerializationError, ValueError):
        return NOTHING


def _complete_fields(model: Any, written: dict[str, JsonValue] | _Nothing) -> JsonValue:
    adapter = _own_adapter(model.__class__)
    own = NOTHING if adapter is None else write(adapter, model)
    found: dict[str, Written] = {}
    if isinstance(own, dict) and (written is NOTHING or _is_written_as_a_base(model, written)):
        found |= own
    if written is not NOTHING:
        found |= written
    moved = {}
    for name, field in parts.fields_of(model).items():
        key = parts.key_written(name, field)
        if key in found or (own is NOTHING and not field.exclude):
            child = complete(getattr(model, name), found.pop(key, NOTHING))
            moved[parts.key_read(name, field)] = child
    for key, extra in parts.extras_of(model).items():
        found[key] = complete(extra, found.get(key, NOTHING))
    return _present(found | moved)


def _is_written_as_a_base(model: object, written: Mapping[str, object]) -> bool:
    """If not, a field that `written` lacks was left out on purpose, by a serializer."""
    fields = parts.fields_of(model)
    names = {name for name, field in fields.items() if parts.key_written(name, field) in written}
    return any(
        names <= {*getattr(base, "__pydantic_fields__", getattr(base, "__dataclass_fields__", ()))}
        for base in type(model).__mro__[1:]
    )


@lru_cache(maxsize=256)
def _own_adapter(kind: Any) -> TypeAdapter[Any] | None:
    try:
        return parts.adapter_of(kind)
    except (PydanticUserError, NameError):  # A dataclass that no schema names may hold any type.
        return None


def write_key(key: object) -> str | _Nothing:
    written = write_leaf({key: None})
    return next(iter(written)) if isinstance(written, dict) else NOTHING


def _present(children: Mapping[Any, Written]) -> JsonValue:
    return {
        key: each for key, each in children.items() if key is not NOTHING and each is not NOTHING
    }


def _parse(text: bytes) -> JsonValue:
    # A model may write NaN and Infinity bare, which is not JSON. It reads them as strings too.
    parsed: JsonValue = from_json(to_json(from_json(text), inf_nan_mode="strings"))
    return parsed
