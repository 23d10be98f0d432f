"""From an entry's `use` to its plug: a Python file or a module that exports `plug`."""

import importlib
import os
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from plugstate._config.folders import Folder
from plugstate._config.plain_names import aliased, is_aliased
from plugstate._plugs.plug import Plug
from plugstate._plugs.redaction import Redactor
from plugstate.errors import RunFailed

_ISOLATING_INSTALLERS = {"uv-receipt.toml": "uv tool", "pipx_metadata.json": "pipx"}
"""Each installer's name, by the file that it leaves in the environments that it makes."""

_importing = threading.RLock()
_on_path: list[Folder] = []


class PlugImporter:
    """Its plugs' modules stay imported until `cleanup` is closed."""

    def __init__(self, base: Path, cleanup: ExitStack, *, embedded: bool) -> None:
        self._base = base
        self._cleanup = cleanup
        self._embedded = embedded

    def load(self, use: str) -> Plug[Any, Any]:
        is_module = not use.endswith(".py") and all(map(str.isidentifier, use.split(".")))
        path = None if is_module else self._find_file(use)
        plug = getattr(self._import(use, path), "plug", None)
        if not isinstance(plug, Plug):
            raise RunFailed(f'"{use}" exports no `plug`. Add `plug = Plug("its/name", ...)`.')
        return plug

    def _find_file(self, use: str) -> Path:
        path = self._base / os.path.expanduser(use)  # noqa: PTH111 (Path's raises for an unknown user)
        if not os.path.isfile(path):  # noqa: PTH113 (Path's raises for a name that is too long)
            raise RunFailed(
                f'there is no file "{use}". A path is relative to the folder of this file, and is '
                "written with forward slashes."
            )
        if path.suffix != ".py":
            raise RunFailed(f'"{use}" is not a .py file.')
        return path.resolve()

    def _import(self, use: str, path: Path | None) -> ModuleType:
        folder = Folder(path.parent if path else self._base.resolve())
        self._cleanup.enter_context(folder.in_use())
        try:
            with _importing:
                if not self._embedded:
                    self._share_with_libraries(folder)
                name = folder.name_of_file(path) if path else folder.name_of_module(use)
                with aliased(folder.aliases(replacing=_on_path)):
                    return importlib.import_module(name)
        except (Exception, SystemExit) as error:
            advice = _where_to_install() if isinstance(error, ModuleNotFoundError) else ""
            described = Redactor().describe(error)
            raise RunFailed(f'importing "{use}" raised {described}.{advice}') from error

    def _share_with_libraries(self, folder: Folder) -> None:
        """Let a library import the folder's modules by name, after the plug's import too.

        The folder stays off `sys.path` if one of its names is taken, because its other modules
        would then import the wrong one. Its free names become aliases instead.
        """
        free = {name: full for name, full in folder.aliases().items() if not is_aliased(name)}
        if not all(name in free or folder.provides(name) for name in folder.module_names()):
            self._cleanup.enter_context(aliased(free))
        elif str(folder.path) not in sys.path:
            sys.path.append(str(folder.path))
            _on_path.append(folder)


def _where_to_install() -> str:
    for mark, installer in _ISOLATING_INSTALLERS.items():
        if Path(sys.prefix, mark).exists():
            return (
                " Install plugstate into your project's own environment, and run it from there: "
                f"{installer} gave it an environment of its own, without the project's libraries."
            )
    return (
        f" If that is a library, install it into {sys.prefix}, where plugstate runs, or install "
        "plugstate into the environment that has it."
    )
