"""Digests of an entry's inputs, by which a later run tells that they have changed.

The inputs themselves are never stored. They may hold credentials, and whoever wrote the record
could steer an operator's teardown with them.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Self

from pydantic import JsonValue

from plugstate._contract.limits import MAX_ID_BYTES, MAX_INPUTS_BYTES
from plugstate._plugs.schema import SECRET, Secret

_THE_REST = "(other inputs)"
"""Stands for the inputs whose names do not fit in a record."""
_NONE = "(no inputs)"
"""Tells an entry that had no inputs from a record that has no digests."""
_DIGEST_LENGTH = 12


@dataclass(frozen=True)
class InputDigests:
    by_name: Mapping[str, str] = field(default_factory=dict)
    given: frozenset[str] = frozenset()
    """The names that the entry sets itself. The others are defaults."""
    is_open: bool = False
    """Whether the inputs are a mapping, whose names are up to the entry and not to the plug."""
    secret: frozenset[str] = frozenset()
    """The names that get no digest. A record may have one from before the input was secret."""

    @classmethod
    def of(
        cls, inputs: Mapping[str, JsonValue | Secret], *, given: Iterable[str], is_open: bool
    ) -> Self:
        by_name, rest = {}, {}
        plain = {name: value for name, value in inputs.items() if value is not SECRET}
        room = MAX_INPUTS_BYTES - _size(_THE_REST)
        for name, value in sorted(plain.items()):
            if name.isprintable() and 0 < len(name.encode()) <= MAX_ID_BYTES and _size(name) < room:
                by_name[name] = _digest([name, value])
                room -= _size(name)
            else:
                rest[name] = value
        if rest:
            by_name[_THE_REST] = _digest(rest)
        names = frozenset(_THE_REST if name in rest else name for name in given)
        return cls(by_name or {_NONE: "none"}, names, is_open, frozenset(inputs.keys() - plain))

    def changed_since(self, stored: Mapping[str, str]) -> frozenset[str]:
        """An upgrade of the plug that adds a default, or removes an input, changes nothing."""
        if not stored:  # The record is from before digests were kept.
            return frozenset()
        now = self.by_name
        differing = {name for name in now.keys() & stored.keys() if now[name] != stored[name]}
        added = (now.keys() - stored.keys()) & self.given
        removed = stored.keys() - now.keys() if self.is_open else set()
        return frozenset(differing | added | removed) - {_NONE} - self.secret

    def for_teardown(self) -> Self:
        """Here a removed input is a change too: the resource may be where only that input leads."""
        return replace(self, is_open=True)

    def brought_up_to_date(self, stored: Mapping[str, str]) -> Mapping[str, str]:
        """What a session run leaves of a record's digests, when it creates nothing.

        A record without digests takes these. An input that the plug no longer has, or that has
        become secret, loses its digest, so that it does not count against the teardown.
        """
        if not (stored and self.by_name):
            return self.by_name
        names = stored.keys() - self.secret if self.is_open else self.by_name.keys()
        return {name: stored[name] for name in stored if name in names} or {_NONE: "none"}

    def mixed_with(self, stored: Mapping[str, str]) -> dict[str, str]:
        """Digests that differ from both these and `stored`, for resources made under each."""
        changed = self.changed_since(stored)
        base = self.by_name if changed & self.by_name.keys() else stored
        return {name: "mixed" if name in changed else digest for name, digest in base.items()}


def _digest(value: JsonValue) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_DIGEST_LENGTH]


def _size(name: str) -> int:
    return len(json.dumps({name: "x" * _DIGEST_LENGTH}))
