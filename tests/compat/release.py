"""Each release's own code, from an archive, since a checkout may have no history.

An archive never changes. With 0f61cfb for release 1.0 and 193eed6 for 1.1, it is the output of:

    git archive --format=tar.gz -9 COMMIT cli functions/plugstate_functions layers/sdk/plugstate \
        layers/sdk/plugstate_service template.yaml docs/openapi.json examples/db-branch
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest

from tests.support.cli import Project

HERE = Path(__file__).parent
# By version, the package that has the release's wire models.
VERSIONS = {"1.0": "plugstate.wire", "1.1": "plugstate._contract.wire"}

_LAUNCHER = """\
#!/bin/sh
exec "$RELEASE_PYTHON" -P -c 'from plugstate_cli.main import main; main()' "$@"
"""


def only_release(version):
    """Marks a test whose `release` fixture is this one alone."""
    return pytest.mark.parametrize("release", [version], indirect=True)


class Release:
    def __init__(self, folder, version="1.0"):
        with tarfile.open(HERE / f"release-{version}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        self.version = version
        self.folder = folder
        packages = [str(folder / each) for each in ("cli", "functions", "layers/sdk")]
        self.env = {"PYTHONPATH": os.pathsep.join(packages), "RELEASE_PYTHON": sys.executable}
        """Puts the release's packages ahead of today's, in a subprocess."""
        self.program = folder / "plugstate"
        self.program.write_text(_LAUNCHER)
        self.program.chmod(0o755)
        self.openapi = json.loads((folder / "docs/openapi.json").read_bytes())
        self._replies = _reply_models(folder / "layers/sdk", VERSIONS[version])

    def parse(self, model, text):
        """Read a reply as the release's clients do, with the model of that name."""
        return self._replies[model].model_validate_json(text, strict=True, by_name=False)

    def project(self, folder, *, released, **env):
        """The release's example, under its own `plugstate` command or under today's."""
        if released:
            project = Project(folder, str(self.program), **self.env, **env)
        else:
            project = Project(folder, **env)
        shutil.rmtree(folder)
        shutil.copytree(self.folder / "examples/db-branch", folder)
        return project


def run_script(name, *arguments, **env):
    """The standard output of a script of this folder, which must succeed."""
    command = [sys.executable, HERE / name, *arguments]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _reply_models(sdk, wire):
    with _imported_from(sdk):
        for family in ("keys", "runs", "sessions", "state"):
            import_module(f"{wire}.{family}")
        models = import_module(f"{wire}.base").Reply.__subclasses__()
        for model in models:
            models += model.__subclasses__()
            model.model_rebuild()
    return {model.__name__: model for model in models}


@contextmanager
def _imported_from(sdk):
    """Inside, `plugstate` is the package in that folder."""

    def unload():
        names = [name for name in sys.modules if name.partition(".")[0] == "plugstate"]
        return {name: sys.modules.pop(name) for name in names}

    todays = unload()
    sys.path.insert(0, str(sdk))
    try:
        yield
    finally:
        sys.path.remove(str(sdk))
        unload()
        sys.modules.update(todays)
