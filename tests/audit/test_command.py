"""The real command, in a copy of the example."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.cli import PLUGSTATE, Project

pytestmark = pytest.mark.slow

ODD_ID = "-x'\"$(touch made) `touch made` !! \\ \n\x1b[2Jé"
PLUG = """
from pathlib import Path
from plugstate import Plug

plug = Plug("acme/files", persisted=dict[str, str])
HOME = Path(__file__).parent / "files"
HOME.mkdir(exist_ok=True)

@plug.on_session
def attach(ctx, call_next):
    (HOME / "in-use").touch()
    ctx.persisted.set({"name": "in-use"})
    call_next()

@plug.on_teardown
def remove(ctx, call_next):
    call_next()
    (HOME / ctx.persisted.value["name"]).unlink()

@plug.on_list
def existing(inputs):
    return [each.name for each in HOME.iterdir()]
"""
HANGS_IN_A_POOL = """async def existing(inputs):
    import asyncio, threading
    await asyncio.to_thread(threading.Event().wait)"""


def impatient_audit(project, *, status, seconds=1):
    """The real command, which gives up on a hook sooner."""
    project.program = sys.executable
    code = (
        f"from plugstate._audit import providers; providers.SILENCE_SECONDS = {seconds}\n"
        "from plugstate_cli.main import main; main()"
    )
    return project.run("-c", code, "audit", "--json", status=status)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "my project")
    project.write("files.py", PLUG)
    project.write("blaise.yml", "version: 1\nsetup: [{id: f, use: ./files.py}]")
    return project


@pytest.mark.parametrize("where", ["local", "scope"])
def test_the_suggested_commands_delete_the_leak_when_pasted(project, service, tmp_path, where):
    with service.served() as url:
        if where == "scope":
            project.env["PLUGSTATE_URL"] = f"{url}/scopes/shop"
        project.run("run --session shop/s -- true")
        (project.folder / "files" / ODD_ID).touch()

        said = project.run("audit", status=1).err
        [line] = [each for each in said.splitlines() if "plugstate import" in each]
        path = f"{Path(PLUGSTATE).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "PLUGSTATE_URL": "http://127.0.0.1:1"}
        subprocess.run(["bash", "-c", line], cwd=tmp_path, env=env, check=True)

    assert [each.name for each in (project.folder / "files").iterdir()] == ["in-use"]
    assert list(tmp_path.rglob("made")) == []


def test_the_command_ends_although_a_hook_hangs_in_a_thread_pool(project):
    project.run("run --session s -- true")
    project.edit("files.py", "def existing(inputs):", HANGS_IN_A_POOL)

    assert "on_list gave no id" in impatient_audit(project, status=3).err


def test_a_terminal_gets_progress_which_is_erased_before_the_result(project):
    project.run("run --session s -- true")
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm"}

    subprocess.run([PLUGSTATE, "audit"], cwd=project.folder, env=env, stderr=theirs, check=True)

    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while more := terminal.read(4096):
            shown += more
    progress, _, result = shown.decode().rpartition("\r\x1b[K")
    assert "reading sessions: 1" in progress
    assert result.startswith(f"plugstate: audited the local stack in {project.folder}")
