"""The commands on the pages, pasted into a shell in another folder."""

import json
import os
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from plugstate_cli.local.folder import DataFolder
from plugstate_service.clock import Clock
from tests.dashboard import sessions
from tests.support.cli import PLUGSTATE, Project
from tests.support.service import Service

pytestmark = pytest.mark.slow

SESSION = "--it's $HOME\xa0!"
ID = "-a b"
PLUG = "acme/db-branch"
LABEL = "-repo=`a` 'b'=c"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "it's a $project")
    project.edit("blaise.yml", "id: db", f'id: "{ID}"')
    return project


@pytest.fixture
def service(project):
    """On the project's own local store, which the commands open too."""
    folder = DataFolder(project.folder / ".plugstate")
    folder.make_store()
    with closing(folder.open()) as database, Service(database, store="sqlite") as service:
        yield service


@pytest.fixture
def site(serve, project):
    return serve(["--data", str(project.folder / ".plugstate")])


@pytest.fixture
def paste(tmp_path, service):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    # A command must reach the dashboard's stack, and not the one that the shell names.
    env = os.environ | {"PLUGSTATE_URL": "http://127.0.0.1:1"}
    env["PATH"] = f"{Path(PLUGSTATE).parent}:{env['PATH']}"

    def paste(command, answer="y", status=0):
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=elsewhere,
            env=env,
            input=f"{answer}\n",
            text=True,
            capture_output=True,
            check=False,
        )
        assert done.returncode == status, done.stderr
        assert list(elsewhere.iterdir()) == []
        return done.stdout

    return paste


def run(project, session=SESSION):
    project.run("run", f"--session={session}", f"--label={LABEL}")


def test_the_commands_for_leaks_clean_the_session_up(service, site, paste):
    sessions.with_set_aside_value(service, SESSION, "restored", "-p")
    sessions.with_set_aside_value(service, SESSION, "dropped", "-p")
    sessions.with_interrupted_create(service, SESSION, "kept", "-p")
    sessions.with_interrupted_create(service, SESSION, "never made", "-p")
    sessions.with_orphan(service, SESSION, ID, "-p")
    service.start(SESSION, runId="-r")
    command = site.session(SESSION).command

    paste(command("runs cancel"))
    assert "stored-value" in paste(command("orphans show", ID))
    assert "set-aside-secret" in paste(command("orphans show", "dropped"))
    paste(command("orphans forget", ID))
    paste(command(" import ", "kept").replace("<JSON>", '{"a": 1}'))
    paste(command("orphans forget", "never made"))
    paste(command("plugstate restore", "restored"))
    paste(command("orphans forget", "dropped"))

    assert site.get().reasons == {SESSION: ""}
    assert [row[0] for row in site.session(SESSION).rows("records")] == ["kept", "restored"]


def test_a_question_holds_no_run_and_a_no_leaves_no_failed_one(service, project, site):
    sessions.with_orphan(service, "s")
    command = site.session().command("orphans forget").partition("plugstate ")[2]

    with project.spawn(command) as forget:
        said = ""
        while "Forget it?" not in said:
            said += forget.stderr.read(1) or pytest.fail(said)
        service.seed("s")
        forget.communicate("n\n")

    assert {row[2] for row in site.session().rows("runs")} == {"succeeded"}
    assert site.get().reasons == {"s": "1 orphan"}


def test_a_sessions_commands_reach_its_plug_and_its_resource(service, project, site, paste):
    run(project)
    [branch] = project.branches()
    mistake = service.start(SESSION, kind="maintenance")
    mistake.set(ID, {"branch_id": "br_wrong"}, PLUG).ok()
    mistake.finish().ok()
    command = site.session(SESSION).command

    [line] = (each for each in paste(command("history")).splitlines() if branch in each)
    paste(command("plugstate restore").replace("<N>", line.split()[0]))
    assert branch in paste(command("export"))
    assert PLUG in paste(command("plugstate check"))
    paste(command("--only"))

    assert project.branches() == []


@pytest.mark.parametrize("flag", ["", "--keep-going"])
def test_a_failed_teardown_is_repeated(service, project, site, paste, flag):
    run(project)
    service.clock.ms = Clock().now()
    sessions.failed(service, SESSION, "teardown", stage="on_teardown", id=ID, plug=PLUG)

    paste(site.session(SESSION).command("plugstate teardown", flag))

    assert (project.branches(), site.get().reasons) == ([], {SESSION: ""})


def test_an_orphans_plug_deletes_its_resource_once_the_entry_is_back(project, site, paste):
    run(project)
    project.write("empty.yml", "version: 1")
    project.run("teardown -f empty.yml", f"--session={SESSION}")

    paste(site.session(SESSION).commands[0])

    assert (project.branches(), site.get().reasons) == ([], {SESSION: ""})


def test_the_lists_commands_reach_the_labelled_sessions_alone(service, project, site, paste):
    run(project)
    name, _, value = LABEL.partition("=")
    for id, labels in [("idle", {name: value}), ("foreign", {name: "other"})]:
        with sessions.ago(service, 30 * sessions.DAY):
            service.start(id, labels=labels).finish().ok()
    command = site.get(site.get().links[LABEL]).command

    assert json.loads(paste(command("export")))["sessionId"] == SESSION
    assert PLUG in paste(command("plugstate check"))
    paste(command("plugstate audit"))
    paste(command("reap --idle") + " --yes")  # There is no terminal to ask on.
    assert site.get(state="torn_down").ids == ["idle"]
    paste(command("reap --only").replace("--only '<ID>'", f"'--only={ID}'") + " --yes")

    assert project.branches() == []


def test_the_first_command_makes_the_first_session(site, paste):
    paste(site.get().commands[0])

    assert site.get().ids == ["demo"]


def test_a_command_reaches_the_api_at_its_url(service, serve, paste):
    sessions.with_orphan(service, SESSION)

    with service.served() as url:
        shown = paste(serve(["--url", url]).session(SESSION).command("orphans show"))

    assert "stored-value" in shown
