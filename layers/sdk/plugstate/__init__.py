"""State for the plugs that prepare an agent session's environment.

The public API is the names that `__init__.pyi` lists, and those of `plugstate.testing`. Each loads
on first use, so that a Lambda handler or a harness test pays only for what it touches.
"""

from functools import cache
from importlib import import_module


@cache
def _modules_by_name() -> dict[str, str]:
    import ast  # Not at the top: the service imports this package, and asks for no name.
    import pkgutil

    stub = ast.parse(pkgutil.get_data(__name__, "__init__.pyi") or b"")
    imports = [each for each in stub.body if isinstance(each, ast.ImportFrom)]
    return {alias.name: str(each.module) for each in imports for alias in each.names}


def __getattr__(name: str) -> object:
    if name == "__all__":
        return __dir__()
    if module := _modules_by_name().get(name):
        return getattr(import_module(module), name)
    raise AttributeError(f"module 'plugstate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_modules_by_name())
