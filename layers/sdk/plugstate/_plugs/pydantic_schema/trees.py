"""Comparing stored JSON with what its loaded value writes back."""

from collections.abc import Container, Iterator

from pydantic import JsonValue
from pydantic_core import to_json

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a part of a value."""


def walk(tree: JsonValue, place: Place = ()) -> Iterator[tuple[Place, JsonValue]]:
    yield place, tree
    if isinstance(tree, (dict, list)):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from walk(child, (*place, key))


def keys(tree: JsonValue) -> set[str]:
    return {key for _, part in walk(tree) if isinstance(part, dict) for key in part}


def leaves(tree: JsonValue) -> set[bytes]:
    return {to_json(part) for _, part in walk(tree) if not isinstance(part, (dict, list))}


def dropped(stored: JsonValue, again: JsonValue, place: Place = ()) -> dict[Place, JsonValue]:
    """What `stored` has under keys that `again` lacks."""
    found: dict[Place, JsonValue] = {}
    if isinstance(stored, dict) and isinstance(again, dict):
        for key, child in stored.items():
            here = (*place, key)
            found |= dropped(child, again[key], here) if key in again else {here: child}
    elif isinstance(stored, list) and isinstance(again, list):
        for index, pair in enumerate(zip(stored, again, strict=False)):
            found |= dropped(*pair, (*place, index))
    return found


def agree(stored: JsonValue, again: JsonValue) -> bool:
    """Whether they are equal under the keys that both have. A set's order does not count."""
    if isinstance(stored, dict) and isinstance(again, dict):
        return all(agree(child, again[key]) for key, child in stored.items() if key in again)
    if isinstance(stored, list) and isinstance(again, list):
        return len(stored) == len(again) and (
            all(map(agree, stored, again))
            or all(map(agree, sorted(stored, key=to_json), sorted(again, key=to_json)))
        )
    return stored == again and isinstance(stored, bool) == isinstance(again, bool)


def adopt(stored: JsonValue, again: JsonValue, wanted: Container[str]) -> JsonValue:
    """`stored`, with the `wanted` keys that only `again` has. Empty ones are left out."""
    if isinstance(stored, dict) and isinstance(again, dict):
        kept = {key: adopt(child, again.get(key), wanted) for key, child in stored.items()}
        added = (key for key in again if key in wanted and key not in stored)
        return kept | {key: again[key] for key in added if again[key] not in ([], {})}
    if isinstance(stored, list) and isinstance(again, list) and len(stored) == len(again):
        return [adopt(*pair, wanted) for pair in zip(stored, again, strict=True)]
    return stored
