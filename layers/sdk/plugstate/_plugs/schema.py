"""What the runner needs of a plug's schemas, whichever library or language they are written in."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Generic, Protocol, TypeVar

from pydantic import JsonValue

_T = TypeVar("_T")


class Secret(enum.Enum):
    """The type of `SECRET`."""

    SECRET = enum.auto()


SECRET: Final = Secret.SECRET
"""Stands for an input that gets no digest, so that rotating it is not a change."""


class Mismatch(Exception):
    """A value does not fit a schema. The text says where and how, and holds none of the value."""

    def __init__(
        self, problem: str, stored: JsonValue = None, *, data_keys: Sequence[str] = ()
    ) -> None:
        super().__init__(problem)
        self.stored = stored
        """From `dump`: as much of the value as JSON can hold, so that an id in it can be saved."""
        self.data_keys = data_keys
        """As in `Shaped`."""


@dataclass(frozen=True)
class Shaped(Generic[_T]):
    """One value, both as the JSON that is stored and as what the plug works with."""

    stored: JsonValue = field(repr=False)
    value: _T = field(repr=False)
    """What a run loads from `stored`."""
    warnings: Sequence[str] = ()
    """What is lost between the forms, by field. Each continues `Plug "x" (id "y"): `."""
    ignored: Sequence[str] = ()
    """The paths of the parts of `stored` that `value` lacks, or holds a replacement for."""
    data_keys: Sequence[str] = field(default=(), repr=False)
    """The keys in `stored` that are not the schema's fields. Errors hide them like values."""


class StateSchema(Protocol[_T]):
    name: str

    def load(self, stored: JsonValue) -> Shaped[_T]:
        """Raises `Mismatch`. A result whose `stored` differs from the argument is written back."""

    def dump(self, value: object) -> Shaped[_T]:
        """Raises `Mismatch` if the next run could not load what this would store."""

    def rescue(self, value: object) -> JsonValue:
        """As much as can be saved of a value whose `dump` raised. None if there is nothing."""


class InputSchema(Protocol[_T]):
    name: str

    def parse_inputs(self, inputs: object) -> _T:
        """Raises `Mismatch`."""

    def comparable(self, inputs: _T) -> Mapping[str, JsonValue | Secret]:
        """Each input by name, spelled alike in every process."""
