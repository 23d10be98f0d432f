"""Letting a library import a folder's modules by their plain names, as it would a settings module.

A plug's own imports need none of this. A library's do not pass through `Folder`, and Python keeps
one module for each plain name, so a name is given to one folder at a time.
"""

import importlib
import sys
from collections import ChainMap
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

_full_names: ChainMap[str, str] = ChainMap()


@contextmanager
def aliased(full_names: dict[str, str]) -> Iterator[None]:
    """Until the block ends, importing a key, or a module under it, gives its value's module."""
    earlier = _unload(full_names)
    _full_names.maps.insert(0, full_names)
    try:
        yield
    finally:
        _full_names.maps = [each for each in _full_names.maps if each is not full_names]
        _unload(full_names)
        sys.modules.update(earlier)


def is_aliased(name: str) -> bool:
    return name in _full_names


class Aliases(Loader):
    """Both the finder and the loader of the plain names."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top, dot, rest = name.partition(".")
        full_name = _full_names.get(top)
        return ModuleSpec(name, self, loader_state=full_name + dot + rest) if full_name else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


def _unload(tops: Container[str]) -> dict[str, ModuleType]:
    names = [name for name in sys.modules.copy() if name.partition(".")[0] in tops]
    return {name: sys.modules.pop(name) for name in names}


sys.meta_path.insert(0, Aliases())
