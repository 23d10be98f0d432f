"""What differs between the value given to `set` and the one that the next run loads."""

from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any

from plugstate._plugs.pydantic_schema import parts, trees
from plugstate._plugs.pydantic_schema.writing import NOTHING, complete, write_key, write_leaf
from plugstate._plugs.redaction import is_field_name
from plugstate._plugs.schema import Shaped

_Path = tuple[str, ...]
_Found = Iterator[tuple[_Path, str]]

_NOT_STORED = "is not stored"


def find_losses(given: object, shaped: Shaped[Any], field_keys: Container[str]) -> list[str]:
    """Each as `vms.*.vm_id is not stored`, where `*` is an index or a key that may be data."""
    found = _Comparison(trees.keys(shaped.stored), field_keys).compare(given, shaped.value, ())
    return list(dict.fromkeys(f"{_name(path)} {loss}" for path, loss in found))


def find_unwritable(given: object, field_keys: Container[str]) -> list[str]:
    """The parts that JSON has no spelling for."""
    return list(dict.fromkeys(map(_name, _unwritable(given, (), field_keys))))


class _Comparison:
    def __init__(self, stored_keys: set[str], field_keys: Container[str]) -> None:
        self._field_keys = field_keys
        self._stored_keys = stored_keys

    def compare(self, given: Any, loaded: Any, path: _Path) -> _Found:
        if parts.is_root_model(loaded):
            root = given.root if parts.is_root_model(given) else given
            yield from self.compare(root, loaded.root, path)
        elif parts.is_root_model(given):
            yield path, _becomes(given, loaded)
        elif _has_keys(given) and _has_keys(loaded):
            yield from self._compare_keys(given, loaded, path)
        elif isinstance(given, parts.SEQUENCES) and isinstance(loaded, parts.SEQUENCES):
            if len(given) != len(loaded):
                yield path, "loads with another length"
            for pair in zip(given, loaded, strict=False):
                yield from self.compare(*pair, (*path, "*"))
        elif isinstance(given, (list, *parts.SETS)) and isinstance(loaded, parts.SETS):
            if len(given) < len(loaded):
                yield path, "loads with another length"
            for item in given:
                yield from self._compare_closest(item, loaded, (*path, "*"))
        elif not _same(given, loaded):
            yield path, _becomes(given, loaded)

    def _compare_keys(self, given: Any, loaded: Any, path: _Path) -> _Found:
        if parts.has_fields(given) and type(given) is not type(loaded):
            yield path, _becomes(given, loaded)
        kept = {key: child for _, keys, child in _children(loaded) for key in keys}
        # A key that the type lacks is named, so that it can be added. A dict's own keys are data.
        shown = self._field_keys if isinstance(loaded, Mapping) else None
        for name, keys, child in _children(given):
            step = name if shown is None or name in shown or name not in kept else "*"
            is_stored = not self._stored_keys.isdisjoint(keys)
            # A given 1 must not find a loaded "1", so only the loaded side goes by every key.
            sought = keys if parts.has_fields(given) else keys[:1]
            if (key := next((key for key in sought if key in kept), NOTHING)) is NOTHING:
                yield (*path, step), "is stored, but not loaded" if is_stored else _NOT_STORED
            elif is_stored:
                yield from self.compare(child, kept[key], (*path, step))
            elif any(self.compare(child, kept[key], ())):
                yield (*path, step), _NOT_STORED

    def _compare_closest(self, item: object, loaded: Any, path: _Path) -> _Found:
        with suppress(TypeError):  # A list's item need not be hashable.
            if item in loaded and not parts.has_fields(item):
                return
        closest = [(path, "does not load")]
        for index, other in enumerate(loaded):
            found = list(self.compare(item, other, path))
            if not found:
                return
            if not index or len(found) < len(closest):
                closest = found
        yield from closest


def _has_keys(value: object) -> bool:
    return isinstance(value, Mapping) or parts.has_fields(value)


def _children(value: Any) -> Iterator[tuple[str, list[object], object]]:
    """Each child's name in a message, the keys that it may go by, and the child."""
    if parts.has_fields(value):
        for name, field in parts.fields_of(value).items():
            keys = [name, parts.key_read(name, field), parts.key_written(name, field)]
            yield name, [*keys], getattr(value, name)
        for name, child in (getattr(value, "__pydantic_private__", None) or {}).items():
            yield name, [name], child
        value = parts.extras_of(value)
    for key, child in value.items():
        name = key if isinstance(key, str) and is_field_name(key) else "*"
        yield name, [key, write_key(key)], child


def _same(given: object, loaded: object) -> bool:
    if type(given) is str and given == write_leaf(loaded):
        return True  # A date or an id may be given as its text, as a migration has it.
    kind: Any = type(given)
    if kind is type(loaded) and kind.__eq__ is object.__eq__ and not isinstance(given, Enum):
        return True  # A lock or a client, which equals nothing but itself.
    with suppress(Exception):  # An array's == gives no bool.
        return bool(given == loaded or (given != given and loaded != loaded))
    return False


def _becomes(given: object, loaded: object) -> str:
    if complete(given) is NOTHING:
        return _NOT_STORED
    if loaded is None:
        return "loads as None"
    if type(given) is type(loaded):
        return "loads as another value"
    return f"loads as {type(loaded).__name__}, not {type(given).__name__}"


def _unwritable(value: Any, path: _Path, field_keys: Container[str]) -> Iterator[_Path]:
    if parts.is_root_model(value):
        yield from _unwritable(value.root, path, field_keys)
    elif _has_keys(value):
        for name, _, child in _children(value):
            if not name.startswith("_"):
                step = name if parts.has_fields(value) or name in field_keys else "*"
                yield from _unwritable(child, (*path, step), field_keys)
    elif isinstance(value, parts.SEQUENCES + parts.SETS):
        for child in value:
            yield from _unwritable(child, (*path, "*"), field_keys)
    elif complete(value) is NOTHING or (isinstance(value, float) and write_leaf(value) is None):
        yield path


def _name(path: _Path) -> str:
    return ".".join(path) or "the value"
