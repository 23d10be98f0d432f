"""Finding the parts of a stored value that a type's validators replace or leave out.

A stored part can differ from the loaded one without any loss, as when a date is spelled in another
way or a prefix is added. So a part counts as ignored only if changing it loads the same value.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from copy import deepcopy
from typing import Any

from pydantic import JsonValue

from plugstate._plugs.pydantic_schema import trees


def find_replaced(
    stored: JsonValue,
    again: JsonValue,
    reload: Callable[[JsonValue], JsonValue],
    field_keys: Container[str],
) -> list[trees.Place]:
    """`reload` loads JSON and writes the loaded value back. `again` is its result for `stored`."""

    def loads_the_same(variant: JsonValue) -> bool:
        try:
            return reload(variant) == again
        except Exception:  # The type refuses the change, so it does read this part.
            return False

    absent_leaves = _count_leaves(stored) - _count_leaves(again)
    absent_keys = trees.keys(stored) - trees.keys(again)
    found: list[trees.Place] = []
    for place, part in trees.walk(stored):
        if found and place[: len(found[-1])] == found[-1]:
            continue
        variants: list[JsonValue] = []
        if _is_text_or_number(part) and part in absent_leaves:
            variants += [_changed(stored, place, other) for other in _near(part)]
        if place and place[-1] in absent_keys and str(place[-1]) not in field_keys:
            variants.append(_changed(stored, place, _REMOVE))
        if any(map(loads_the_same, variants)):
            found.append(place)
    return found


_REMOVE = object()


def _is_text_or_number(part: JsonValue) -> bool:
    return isinstance(part, str | int | float) and not isinstance(part, bool)


def _count_leaves(tree: JsonValue) -> Counter[JsonValue]:
    return Counter(part for _, part in trees.walk(tree) if _is_text_or_number(part))


def _near(leaf: Any) -> Iterator[JsonValue]:
    """A text is changed at each end in turn, since a validator may cut off either."""
    if isinstance(leaf, str):
        yield from (f"x{leaf}", f"{leaf}x")
    else:
        yield leaf + 1


def _changed(tree: JsonValue, place: trees.Place, part: Any) -> JsonValue:
    root: list[JsonValue] = [deepcopy(tree)]
    parent: Any = root
    *above, last = (0, *place)
    for key in above:
        parent = parent[key]
    if part is _REMOVE:
        del parent[last]
    else:
        parent[last] = part
    return root[0]
