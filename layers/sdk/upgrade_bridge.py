"""Keeps a function of release 1.0 serving while it is upgraded.

Its zip holds `plugstate_functions`, which hides the layer's copy and imports modules that have
moved since. Lambda gives the function the new layer some seconds before it replaces that zip. The
old package's first import is `plugstate_service.environment`, so the build installs this file
under that name, and it sends the search for the entry points on to the layer.

Later releases put no code in the zip, so only an upgrade straight from 1.0 needs this file. Delete
it, its line in the Makefile and its test in the first release that asks a stack of 1.0 to deploy a
1.x release first. That breaks a promise of 1.x, so it is 2.0 at the earliest.
"""

import sys
from pathlib import Path

sys.modules["plugstate_functions"].__path__ = [
    str(Path(__file__).parents[1] / "plugstate_functions")
]
