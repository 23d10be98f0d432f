"""Importing a command's libraries so that the garbage collector never scans them."""

import gc
from importlib import import_module


def load_libraries(*modules: str) -> None:
    """Scanning them, as they load and again at exit, makes a local run about 40% slower.

    Call it before any plug is imported: a frozen object is never finalised, so a file that a plug
    left open would not be flushed.
    """
    gc.disable()
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.enable()
