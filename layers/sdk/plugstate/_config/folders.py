"""Each folder of plugs as a package of its own, so that importing from it needs no `sys.path`.

The package is named after the folder's path, so two folders can each have a `provider.py`. Its
modules get an `import` statement and an `import_module` that look in their own folder.
"""

import builtins
import importlib.machinery as machinery
import importlib.util
import os
import pkgutil
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from plugstate._config.plain_names import Aliases
from plugstate._plugs.redaction import is_installed

_ROOT = "_plugstate_folders"

_users: Counter[str] = Counter()
_counting = threading.Lock()


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._package = f"{_ROOT}.{_escape(str(path))}"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """When the last block ends, the folder's modules are unloaded, to be read afresh."""
        with _counting:
            _users[self._package] += 1
        try:
            yield
        finally:
            with _counting:
                _users[self._package] -= 1
                if not _users[self._package]:
                    del _users[self._package]
                    self._unload()

    def name_of_file(self, file: Path) -> str:
        found = _find(file.stem, self.path)
        is_plain = found is not None and found.origin == str(file) and "." not in file.stem
        return f"{self._package}.{file.stem if is_plain else _escape(file.name)}"

    def name_of_module(self, name: str, importer: object = None) -> str:
        """The full name of what `import NAME` means in this folder, in the module `importer`."""
        top = name.partition(".")[0]
        ours = _find(top, self.path)
        if ours is None or _ordinary_import_wins(
            ours, is_importer=importer == f"{self._package}.{top}"
        ):
            return name
        return f"{self._package}.{name}"

    def module_names(self) -> list[str]:
        return [module.name for module in pkgutil.iter_modules([str(self.path)])]

    def provides(self, name: str) -> bool:
        """Whether an ordinary import of `name` gives this folder's module."""
        ours, theirs = _find(name, self.path), _find_ordinarily(name)
        return bool(ours and theirs) and _place(ours) == _place(theirs)

    def aliases(self, replacing: Sequence["Folder"] = ()) -> dict[str, str]:
        """The full name of each module whose plain name is free, or is one of `replacing`'s."""
        return {
            name: f"{self._package}.{name}"
            for name in self.module_names()
            if _find_ordinarily(name) is None
            or any(other.path != self.path and other.provides(name) for other in replacing)
        }

    def import_statement(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        """The `__import__` of this folder's modules."""
        full = name if level else self.name_of_module(name, (globals or {}).get("__name__"))
        module = builtins.__import__(full, globals, locals, fromlist, level)
        if module is importlib:
            return _Importlib(self)
        if full == name or fromlist:
            return module
        return sys.modules[f"{self._package}.{name.partition('.')[0]}"]

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        """The `importlib.import_module` of this folder's modules."""
        importer = sys._getframe(1).f_globals.get("__name__")
        full = name if name.startswith(".") else self.name_of_module(name, importer)
        return importlib.import_module(full, package)

    def _unload(self) -> None:
        for name in sys.modules.copy():
            if f"{name}.".startswith(f"{self._package}."):
                sys.modules.pop(name, None)
        if root := sys.modules.get(_ROOT):
            vars(root).pop(self._package.rpartition(".")[2], None)


def _ordinary_import_wins(ours: ModuleSpec, *, is_importer: bool) -> bool:
    theirs = _find_ordinarily(ours.name)
    if theirs is None:
        return False
    if _place(theirs) == _place(ours):  # The program can import it too: make no second copy.
        return True
    is_library = ours.name in sys.stdlib_module_names or is_installed(_place(theirs))
    if ours.origin is None:  # As in Python, a folder without __init__.py hides no real package.
        return is_library or theirs.origin is not None
    # `import redis` in the plug redis.py means the library.
    means_another = is_importer and ours.submodule_search_locations is None
    return means_another or (is_library and ours.name in sys.modules)


def _find_ordinarily(name: str) -> ModuleSpec | None:
    """What `name` is to the rest of the process. An alias of a folder's module does not count."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # It is loaded, and has no spec.
        return None
    is_alias = spec and (isinstance(spec.loader, Aliases) or spec.name.startswith(f"{_ROOT}."))
    return None if is_alias else spec


def _place(spec: ModuleSpec | None) -> str:
    places = [spec.origin, *(spec.submodule_search_locations or [])] if spec else []
    return os.path.realpath(next(filter(None, places), ""))


def _find(name: str, folder: Path | str) -> ModuleSpec | None:
    sources = (_Loader, machinery.SOURCE_SUFFIXES)
    extensions = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
    return machinery.FileFinder(str(folder), extensions, sources).find_spec(name)


def _escape(text: str) -> str:
    return quote(os.fsencode(text)).replace(".", "%2E")


def _unescape(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))


def _folder_of(module: str) -> Path:
    return Path(_unescape(module.removeprefix(f"{_ROOT}.").partition(".")[0]))


class _Builtins(dict[str, Any]):
    """The real builtins as they are at each lookup, except for `__import__`.

    It holds a copy of them too, since parts of CPython read the dictionary without `__getitem__`.
    """

    def __init__(self, folder: Folder) -> None:
        super().__init__(vars(builtins), __import__=folder.import_statement)

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(name) if name == "__import__" else vars(builtins)[name]


class _Importlib(ModuleType):
    """The real `importlib`, except for `import_module`."""

    def __init__(self, folder: Folder) -> None:
        vars(self).update(__name__=importlib.__name__, import_module=folder.import_module)

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib, name)


class _Loader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _Builtins(Folder(_folder_of(self.name)))
        super().exec_module(module)


class _Finder:
    """Answers only for names under `_ROOT`, so no other import is affected."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if parent == _ROOT:
            package = ModuleSpec(name, None, is_package=True)
            package.submodule_search_locations = [str(_folder_of(name))]
            return package
        if not path or not parent.startswith(f"{_ROOT}."):
            return None
        if _unescape(last).endswith(".py"):
            file = str(Path(path[0], _unescape(last)))
            return importlib.util.spec_from_file_location(name, file, loader=_Loader(name, file))
        return next(filter(None, (_find(name, folder) for folder in path)), None)


sys.meta_path.insert(0, _Finder)
