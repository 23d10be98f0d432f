"""Loading stored JSON, so that an outdated value is never coerced and no error quotes a value."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import JsonValue, TypeAdapter, ValidationError
from pydantic_core import to_json

from plugstate._contract.values import encode_value
from plugstate._plugs.pydantic_schema import parts, trees
from plugstate._plugs.pydantic_schema.ignoring import find_replaced
from plugstate._plugs.pydantic_schema.writing import NOTHING, complete, write
from plugstate._plugs.redaction import is_field_name
from plugstate._plugs.schema import Mismatch, Shaped
from plugstate.errors import ApiError

_T = TypeVar("_T")

_PROBLEMS_SHOWN = 5


class _Trial(NamedTuple):
    """What a load in one mode makes of the stored JSON."""

    strict: bool
    again: JsonValue
    """The loaded value, written back."""
    dropped: dict[trees.Place, JsonValue]


class Reader(Generic[_T]):
    def __init__(self, adapter: TypeAdapter[_T]) -> None:
        self._adapter = adapter
        fields = [
            each for node in parts.schema_nodes(adapter.core_schema) for each in _fields(node)
        ]
        self.field_keys = {key for keys, _ in fields for key in keys}
        self._factory_keys = {key for keys, has_factory in fields if has_factory for key in keys}

    def read(self, stored: JsonValue) -> Shaped[_T]:
        """Raises `Mismatch`."""
        trial = self._choose_mode(stored)
        ignored = self._name_ignored(stored, trial)
        # Keep what a `default_factory` made up, or each run would get another value.
        settled = trees.adopt(stored, trial.again, self._factory_keys)
        if settled != stored:
            with suppress(Mismatch, ApiError):  # A value that loads must go on loading.
                encode_value(settled)
                stored, trial = settled, self._choose_mode(settled)
        value = self._validate(stored, trial.strict)
        return Shaped(stored, value, ignored=ignored, data_keys=self.data_keys(stored))

    def data_keys(self, stored: JsonValue) -> list[str]:
        return list(trees.keys(stored) - self.field_keys)

    def _name_ignored(self, stored: JsonValue, trial: _Trial) -> list[str]:
        if trial.again == stored:
            return []
        unknown = self._unknown_keys(stored, trial)
        replaced = find_replaced(
            stored, trial.again, lambda other: self._try(other, trial.strict).again, self.field_keys
        )
        names = (self._name(at, is_unknown=at in unknown) for at in unknown + replaced)
        return list(dict.fromkeys(names))

    def _choose_mode(self, stored: JsonValue) -> _Trial:
        """Use strict mode if it loads everything, or else lax if that loads more without coercing.

        Lax mode alone takes "1" for an int, and so skips a migration. Strict mode alone refuses a
        date or a set behind a `mode="before"` validator, or picks another member of a union.
        """
        trials: list[_Trial] = []
        problems = ""
        for strict in (True, False):
            try:
                trial = self._try(stored, strict)
            except ValidationError as error:
                problems = self._describe(error)
            except Exception:
                if strict:  # Else a validator raised for something that only lax mode passes to it.
                    raise
            else:
                if strict and not trial.dropped:
                    return trial
                if strict or self._coerced_nothing(stored, trial):
                    trials.append(trial)
        if not trials:
            raise Mismatch(problems, data_keys=self.data_keys(stored))
        return min(trials, key=lambda trial: len(trial.dropped))

    def _try(self, stored: JsonValue, strict: bool) -> _Trial:
        # This value is not handed out: writing it back uses up any iterator in it.
        value = self._validate(stored, strict)
        written = complete(value, write(self._adapter, value))
        again = None if written is NOTHING else written
        return _Trial(strict, again, trees.dropped(stored, again))

    def _validate(self, stored: JsonValue, strict: bool) -> _T:
        return self._adapter.validate_json(to_json(stored), strict=strict)

    def _coerced_nothing(self, stored: JsonValue, trial: _Trial) -> bool:
        unknown = self._unknown_keys(stored, trial)
        # A validator or an alias may have moved a part to another key.
        moved = [part for at, part in trial.dropped.items() if at not in unknown]
        return trees.agree(stored, trial.again) and trees.leaves(moved) <= trees.leaves(trial.again)

    def _unknown_keys(self, stored: JsonValue, trial: _Trial) -> list[trees.Place]:
        """Of the keys that were dropped, those that no field or validator takes."""
        try:
            if trial.dropped:
                self._adapter.validate_json(to_json(stored), strict=trial.strict, extra="forbid")
        except ValidationError as error:
            keys = {each["loc"][-1] for each in error.errors() if each["type"] in parts.UNKNOWN_KEY}
            return [at for at in trial.dropped if at[-1] in keys]
        return []

    def _describe(self, error: ValidationError) -> str:
        problems = []
        for each in error.errors()[:_PROBLEMS_SHOWN]:
            name = self._name(each["loc"], is_unknown=each["type"] in parts.UNKNOWN_KEY)
            problems.append(f"{name}: {each['type']}")
        return ", ".join(problems)

    def _name(self, place: trees.Place, *, is_unknown: bool) -> str:
        """A key that is data, not shape, shows as `*`."""
        shown = [str(at) if isinstance(at, int) or at in self.field_keys else "*" for at in place]
        if is_unknown and is_field_name(last := str(place[-1])):
            shown[-1] = last
        return ".".join(shown) or "the value"


def _fields(node: Mapping[str, Any]) -> Iterator[tuple[set[str], bool]]:
    """For each field of a model, TypedDict or dataclass: its keys, and whether it has a factory."""
    if node.get("type") in ("model-fields", "typed-dict"):
        fields = node["fields"].items()
    elif node.get("type") == "dataclass-args":
        fields = [(field["name"], field) for field in node["fields"]]
    else:
        return
    for name, field in fields:
        alias = field.get("validation_alias", name)  # A key, or lists of keys and indexes.
        keys = {part for _, part in trees.walk(alias) if isinstance(part, str)}
        yield {name, *keys}, "default_factory" in field["schema"]
