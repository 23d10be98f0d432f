"""A Node plug's schemas. Node validates each value, and this turns its verdict into messages."""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from plugstate._plugs.redaction import is_field_name
from plugstate._plugs.schema import SECRET, Mismatch, Secret, Shaped

Call = Callable[..., Any]
"""Calls a method in Node, for one plug."""

_Path = list[str | int]
_PROBLEMS_SHOWN = 5
_LARGEST_EXACT = 2**53
_LARGEST_NUMBER = 1e308


class UnsafeInteger(ValueError):
    """This is not a `Mismatch`, since the runner would then give the value to `onMigrate`."""


@dataclass(frozen=True, repr=False)
class Verdict:
    """What a schema made of a value. `typescript/src/values/state.ts` explains the fields."""

    stored: JsonValue
    problems: list[dict[str, Any]]
    ignored: list[_Path]
    altered: list[_Path]
    data_keys: list[str]

    @classmethod
    def from_json(cls, sent: dict[str, Any]) -> Self:
        lists = (sent.get(name, []) for name in ("problems", "ignored", "altered", "dataKeys"))
        return cls(sent.get("stored"), *lists)

    def check(self) -> None:
        if self.problems:
            problems = (f"{self.show([each['path']])}: {each['kind']}" for each in self.problems)
            text = ", ".join(list(problems)[:_PROBLEMS_SHOWN])
            raise Mismatch(text, self.stored, data_keys=self.data_keys)

    def show(self, paths: list[_Path]) -> str:
        return ", ".join(_printable(paths, self.data_keys))

    def shaped(self, stored: JsonValue, warnings: list[str]) -> Shaped[JsonValue]:
        ignored = _printable(self.ignored, self.data_keys)
        return Shaped(stored, stored, warnings, ignored=ignored, data_keys=self.data_keys)


class NodeState:
    """On this side a value is its JSON. Node parses it again for `ctx.persisted.value`."""

    name = "its schema"

    def __init__(self, call: Call) -> None:
        self._call = call

    def load(self, stored: JsonValue) -> Shaped[JsonValue]:
        if rounded := _rounded_integers(stored):
            raise UnsafeInteger(
                f"JavaScript would round the stored integer at {rounded}, which is beyond 2^53. "
                "Store it as a string, with `plugstate export` and `plugstate import`"
            )
        verdict = Verdict.from_json(self._call("judgeStored", stored=stored))
        verdict.check()
        warnings = []
        if verdict.ignored:
            warnings.append(
                "the stored value has parts that its schema ignores "
                f"({verdict.show(verdict.ignored)}), and the next set drops them. If one holds an "
                "id, make the schema keep it, or make the schema refuse it and add an onMigrate."
            )
        # Node writes 1.0 as 1, which is no reason to store the value again.
        return verdict.shaped(stored if verdict.stored == stored else verdict.stored, warnings)

    def dump(self, value: object) -> Shaped[JsonValue]:
        """Node has judged the value already, because JSON could not carry all of it here."""
        assert isinstance(value, Verdict)
        value.check()
        warnings = []
        if value.ignored:
            warnings.append(
                f"the value has parts that its schema ignores ({value.show(value.ignored)}). They "
                "are stored, but will not load. Make the schema keep them."
            )
        if value.altered:
            warnings.append(
                "the value is stored, but will not load as it was given "
                f"({value.show(value.altered)}). Give set what the schema takes, not what a "
                "transform made of it, and use a string for what JSON cannot hold exactly."
            )
        return value.shaped(value.stored, warnings)

    def rescue(self, value: object) -> JsonValue:
        return value.stored if isinstance(value, Verdict) else None


@dataclass(frozen=True, repr=False)
class Inputs:
    given: JsonValue
    """Node parses it again for each run, so that no run sees what another changed."""
    comparable: Mapping[str, JsonValue | Secret]


class OpenInputs(Inputs, dict[str, JsonValue]):
    """Inputs whose names the entry picks. As a mapping, they count a removed name as a change."""


class NodeInputs:
    name = "its schema"

    def __init__(self, call: Call) -> None:
        self._call = call

    def parse_inputs(self, inputs: object) -> Inputs:
        try:
            given = json.loads(json.dumps(inputs, allow_nan=False, default=to_jsonable_python))
        except (TypeError, ValueError):
            raise Mismatch("with: has a value that JSON lacks, such as .nan. Quote it") from None
        if rounded := _rounded_integers(given):
            raise Mismatch(f"{rounded}: JavaScript would round it. Put it in quotes")
        verdict = self._call("judgeInputs", given=given)
        if verdict["problems"]:
            raise Mismatch("; ".join(verdict["problems"]))
        comparable = verdict["comparable"] | dict.fromkeys(verdict.get("secret", ()), SECRET)
        return (OpenInputs if verdict["open"] else Inputs)(given, comparable)

    def comparable(self, inputs: Inputs) -> Mapping[str, JsonValue | Secret]:
        return inputs.comparable


def _rounded_integers(value: JsonValue) -> str:
    """Where `value` has integers that JavaScript would round. Empty if it has none."""
    return ", ".join(_printable(_find_rounded(value)))


def _find_rounded(value: JsonValue) -> Iterator[_Path]:
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from ([key, *path] for path in _find_rounded(child))
    elif isinstance(value, int) and not _survives_javascript(value):
        yield []


def _survives_javascript(number: int) -> bool:
    """A large number that Node itself stored comes back with the same digits, and must load."""
    return abs(number) <= _LARGEST_EXACT or (
        abs(number) < _LARGEST_NUMBER and Decimal(repr(float(number))) == number
    )


def _printable(paths: Iterable[_Path], data_keys: Container[str] = ()) -> list[str]:
    """A key that may be part of the stored data shows as `*`."""

    def show(key: str | int) -> str:
        is_safe = isinstance(key, int) or (is_field_name(key) and key not in data_keys)
        return str(key) if is_safe else "*"

    return list(dict.fromkeys(".".join(map(show, path)) or "the value" for path in paths))
