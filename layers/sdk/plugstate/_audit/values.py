"""Finding a provider's ids in stored values, without the plug's schema."""

import json
from collections.abc import Iterator
from typing import NamedTuple, Self

from pydantic import JsonValue

from plugstate._plugs.redaction import is_field_name

BLANK = "..."
"""Stands where the operator must fill a value in. It is not JSON, so `import` refuses it."""

# JSON text never holds these characters unescaped.
_AS_STRING, _AS_INTEGER = "\0", "\1"


def possible_ids(value: JsonValue, *, with_keys: bool = True) -> Iterator[str]:
    """Each string, key and integer in the value, as text."""
    if isinstance(value, dict):
        if with_keys:
            yield from value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from possible_ids(child, with_keys=with_keys)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


def has_string_or_integer(value: JsonValue) -> bool:
    return next(possible_ids(value, with_keys=False), None) is not None


class ValuePattern(NamedTuple):
    """Where a plug's values hold the id. It keeps one value's field names, and none of its data."""

    text: str = BLANK

    @classmethod
    def of(cls, value: JsonValue, id: str) -> Self:
        return cls(_outline(value, id))

    @property
    def has_blanks(self) -> bool:
        return BLANK in self.text

    def filled_with(self, id: str) -> str:
        """What to give `plugstate import` as the value."""
        string = json.dumps(id)
        integer = id if id.isascii() and id.isdigit() else string
        return self.text.replace(_AS_STRING, string).replace(_AS_INTEGER, integer)


def _outline(value: JsonValue, id: str) -> str:
    if isinstance(value, dict):
        if not all(key == id or is_field_name(key) for key in value):
            return BLANK
        fields = (
            f"{_AS_STRING if key == id else json.dumps(key)}: {_outline(child, id)}"
            for key, child in value.items()
        )
        return f"{{{', '.join(fields)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_outline(child, id) for child in value)}]"
    if value is None:
        return "null"
    if str(value) != id:
        return BLANK
    return _AS_STRING if isinstance(value, str) else _AS_INTEGER
