"""A plug's state: all of it that can be stored is, and nothing is lost without a warning."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Generic, TypeVar

from pydantic import JsonValue, TypeAdapter

from plugstate._plugs.pydantic_schema import parts
from plugstate._plugs.pydantic_schema.losses import find_losses, find_unwritable
from plugstate._plugs.pydantic_schema.reading import Reader
from plugstate._plugs.pydantic_schema.rescuing import list_leaves
from plugstate._plugs.pydantic_schema.writing import NOTHING, complete, write
from plugstate._plugs.schema import Mismatch, Shaped

_T = TypeVar("_T")


class PydanticState(Generic[_T]):
    def __init__(self, declared: Any) -> None:
        self._adapter: TypeAdapter[_T] = parts.adapter_of(declared)
        self._reader = Reader(self._adapter)
        self.name: str = self._adapter.validator.title
        nodes = parts.schema_nodes(self._adapter.core_schema)
        self.holds_secret = any(_is_secret(value) for node in nodes for value in node.values())

    def load(self, stored: JsonValue) -> Shaped[_T]:
        loaded = self._reader.read(stored)
        if not loaded.ignored:
            return loaded
        warning = (
            f"the stored value has parts that {self.name} ignores ({', '.join(loaded.ignored)}), "
            "and the next set drops them. If one holds an id, make the new field required and add "
            "an on_migrate."
        )
        return replace(loaded, warnings=[warning])

    def dump(self, value: Any) -> Shaped[_T]:
        """Tries three ways to write it, and prefers one that loads as the value was given."""
        declared = write(self._adapter, value)
        whole = complete(value, declared)
        if whole is NOTHING:
            raise Mismatch("it cannot be written as JSON")
        by_name = write(self._adapter, value, by_alias=False)
        loadable, refusals = [], []
        for way in (each for each in (whole, declared, by_name) if each is not NOTHING):
            try:
                shaped = self._reader.read(way)
            except Exception as refusal:  # A validator may raise for one way and accept the next.
                refusals.append(refusal)
                continue
            losses = find_losses(value, shaped, self._reader.field_keys)
            if not losses and not shaped.ignored:
                return shaped
            loadable.append(replace(shaped, warnings=_warnings(losses)))
        if not loadable:
            raise _explain(refusals[0], find_unwritable(value, self._reader.field_keys), whole)
        return min(loadable, key=lambda each: bool(each.warnings))

    def rescue(self, value: Any) -> JsonValue:
        with suppress(BaseException):  # Whatever ended `dump` may end this too.
            if (whole := complete(value, write(self._adapter, value))) is not NOTHING:
                return whole
        return list_leaves(value) or None


def _warnings(losses: list[str]) -> list[str]:
    warning = (
        f"its value is stored, but will not load as it was given: {'; '.join(losses)}. If a "
        "delete needs any of that, change the plug's persisted type to hold it."
    )
    return [warning] if losses else []


def _explain(refusal: Exception, unwritable: list[str], whole: JsonValue) -> Exception:
    if not isinstance(refusal, Mismatch):
        return refusal
    if unwritable:
        return Mismatch(f"{refusal}; JSON cannot hold what is in {', '.join(unwritable)}", whole)
    return Mismatch(str(refusal), whole)


def _is_secret(part: object) -> bool:
    """SecretStr, SecretBytes and Secret[T] each leave a class or function so named in a schema."""
    from_pydantic = getattr(part, "__module__", "") == "pydantic.types"
    return from_pydantic and "secret" in getattr(part, "__qualname__", "").lower()
