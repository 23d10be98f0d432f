import os
import pty
import re
import signal
import subprocess
import sys

import pytest

from tests.support.cli import PLUGSTATE, Project
from tests.support.plugs import stored

REAP = "reap --idle 7d --yes"
STOPPING_PLUG = """
import os, signal
from plugstate import Plug

plug = Plug("acme/stop")

@plug.on_teardown
def stop(ctx, call_next):
    if os.environ.get("STOP") == ctx.session.id:
        signal.raise_signal(signal.SIGTERM)
    call_next()
"""


@pytest.fixture
def abandoned(cli, service):
    """Sessions a, b and c, with a database and a cache each, last run eight days ago."""
    cli.set_up(db="db", cache="cache")
    service.clock.advance(-8 * 86_400)
    for session in "abc":
        cli(f"run --session {session} --label repo={'other' if session == 'c' else 'shop'}")
    service.clock.advance(8 * 86_400)


def alive(provider):
    return "".join(sorted({name.partition("-")[2] for name in provider.live}))


def test_only_idle_sessions_with_the_label_are_torn_down(cli, abandoned, provider):
    cli("run --session d --label repo=shop")

    plan = cli("reap --idle 7d --label repo=shop --dry-run").out
    assert alive(provider) == "abcd"
    done = cli(f"{REAP} --label repo=shop")

    assert plan.splitlines() == [
        f"{each} (idle 8d, 2 records, repo=shop): to be torn down" for each in "ab"
    ]
    assert done.out == f"{plan}[1/2] a: torn down\n[2/2] b: torn down\n"
    assert alive(provider) == "cd"


def test_without_a_terminal_reap_needs_yes(cli, abandoned, provider):
    assert "no terminal" in cli("reap --idle 7d", input="y\n", status=1).err
    cli("reap --yes", status=2)
    cli(f"{REAP} --label repo=shop --label repo=other", status=2)
    assert alive(provider) == "abc"


@pytest.mark.parametrize("options", ["", "--force", "--only db"])
def test_a_session_that_is_used_after_the_plan_is_left_alone(
    cli, abandoned, service, provider, options
):
    def use_the_others(session):
        if session == "a":
            service.seed("b")
            service.start("c", supersede=True)

    provider.before_delete = use_the_others

    done = cli(f"{REAP} {options}")

    assert "b: left alone: it was used" in done.out
    assert "c: left alone: it is busy" in done.out
    assert {"db-a", "db-b", "db-c"} & provider.live == {"db-b", "db-c"}


def test_a_failure_stops_no_other_and_is_found_by_the_next_reap(cli, abandoned, provider):
    provider.before_delete = lambda session: 1 / (session != "a")

    done = cli(REAP, status=1)
    listed, view = cli("sessions list --state open").out, cli("sessions show a").out
    provider.before_delete = lambda session: None

    assert "a: failed: " in done.out
    assert "3 sessions: 2 torn down, 1 failed" in done.err
    assert "8d ago    teardown failed" in listed
    assert 'on_teardown failed in plug "acme/cache" (id "cache"): ZeroDivisionError' in view
    assert "1 torn down" in cli(REAP).err
    assert alive(provider) == ""


@pytest.mark.parametrize(
    ("setup", "why"),
    [
        ({"db": "db"}, "would become an orphan (removed)"),
        ({"db": "db", "cache": "cache", "region": "west"}, "other inputs (region)"),
    ],
)
def test_a_wrong_checkout_does_no_harm_without_force(cli, abandoned, service, provider, setup, why):
    cli.set_up(**setup)

    assert [why in line for line in cli(REAP, status=1).out.splitlines()] == [True] * 3
    assert (len(provider.live), len(stored(service, "a"))) == (6, 2)
    assert service.view("a")["orphans"] == []
    assert "3 torn down" in cli(f"{REAP} --force").err


def test_a_value_that_would_be_dropped_after_the_plan_is_still_caught(
    cli, abandoned, service, provider
):
    def spoil_b(session):
        if session == "a":
            run = service.start("b", kind="maintenance")
            run.set("db", "drop", "acme/db").ok()
            run.finish().ok()

    provider.before_delete = spoil_b

    assert "[2/3] b: skipped: its migration would drop" in cli(REAP, status=1).out
    assert alive(provider) == "b"


def test_a_value_that_would_not_load_is_named_in_the_plan(cli, service):
    service.seed(plug="acme/db", db={})

    plan = cli("reap --only db --dry-run", status=1).out

    assert re.search("failed: .*on_migrate raised KeyError", plan)


def test_a_value_that_this_plug_knows_only_in_part_is_skipped(cli, service):
    service.clock.advance(-60)
    service.seed(plug="acme/db", db={"name": "vm-1", "disk": "disk-1"})

    for mode in ("--dry-run", "--yes"):
        assert re.search("skipped: .*disk", cli(f"reap --idle 0s {mode}", status=1).out)
    assert len(stored(service)) == 1


def test_an_interrupted_create_of_a_plug_that_the_file_lacks_is_skipped(cli, service):
    service.clock.advance(-60)
    run = service.start()
    run.state("markCreating", id="vm", plug="acme/vm").ok()
    run.finish("failed").ok()

    assert re.search("skipped: .*interrupted create", cli("reap --idle 0s --yes", status=1).out)


def test_a_warning_that_holds_for_many_sessions_is_said_once(cli, abandoned):
    cli.set_up(db="db")

    err = cli(f"{REAP} --force").err

    assert err.count("its id is no longer in blaise.yml") == 1
    assert '2 more sessions: "b", "c"' in err


def test_a_hook_that_exits_stops_no_other_session(cli, abandoned, provider):
    provider.before_delete = lambda session: session == "a" and sys.exit(0)

    assert "2 torn down, 1 failed" in cli(REAP, status=1).err


def test_an_orphan_that_a_session_had_already_is_no_obstacle(cli, service, provider):
    service.clock.advance(-60)
    cli.set_up(db="db", cache="cache")
    cli("run --session s")
    cli.set_up(db="db")
    cli("run --session s")

    assert "s: torn down: 1 orphan kept" in cli("reap --idle 0s --yes").out
    assert provider.live == {"cache-s"}


def test_only_retires_a_plug_wherever_it_has_a_record(cli, abandoned, service, provider):
    cli.set_up(db="db")
    cli("teardown --session a")
    cli("run --session never-had-one")
    cli.set_up(db="db", cache="cache")

    done = cli("reap --only cache --yes")

    assert '[3/3] c: "cache" torn down' in done.out
    assert provider.live == {"db-b", "db-c", "db-never-had-one"}
    assert (service.view("a")["orphans"], service.view("b")["state"]) == ([], "open")
    assert 'No entry has the id "typo"' in cli("reap --only typo --yes", status=1).err


@pytest.mark.slow
def test_on_a_terminal_reap_asks(tmp_path):
    project = Project(tmp_path / "project")
    project.run("run --session s")

    for answer, status, left in ((b"n\n", 1, 1), (b"y\n", 0, 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        done = subprocess.run(
            [PLUGSTATE, "reap", "--idle", "0s"],
            cwd=project.folder,
            stdin=terminal,
            capture_output=True,
            text=True,
            timeout=120,
        )
        os.close(keyboard)
        os.close(terminal)
        assert "Tear down 1 session?" in done.stderr
        assert (done.returncode, len(project.branches())) == (status, left)


@pytest.mark.slow
def test_a_signal_stops_reap_with_a_summary_and_it_can_be_run_again(tmp_path):
    project = Project(tmp_path / "project")
    project.write("stop.py", STOPPING_PLUG)
    project.edit("blaise.yml", "setup:\n", "setup:\n  - use: ./stop.py\n")
    for session in "abc":
        project.run(f"run --session {session}")

    stopped = project.run("reap --idle 0s --yes", status=128 + signal.SIGTERM, STOP="b")

    assert "cut short after 1 session: 1 torn down" in stopped.err
    assert 'session "b" may be unfinished' in stopped.err
    assert "2 sessions: 2 torn down" in project.run("reap --idle 0s --yes").err
    assert project.branches() == []


@pytest.mark.parametrize("has_run_without_it", [False, True])
def test_a_session_whose_plug_had_an_input_that_this_one_lacks_is_skipped(
    cli, service, has_run_without_it
):
    plug = cli.folder / "db.py"
    mains = plug.read_text()
    plug.write_text(
        mains.replace("    region: str", "    region: str\n    project: str = 'staging'")
    )
    service.clock.advance(-60)
    cli("run --session s")
    (cli.folder / "main.py").write_text(mains)
    cli.set_up(db="main")
    if has_run_without_it:
        cli("run --session s --strict")

    done = cli("reap --idle 0s --yes", status=0 if has_run_without_it else 1)

    assert ("other inputs (project)" in done.out) != has_run_without_it
