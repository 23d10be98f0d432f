"""Where a session came from, and `reap --checkout`, with the real command in real repositories."""

import os
import re
import signal
import subprocess

import pytest

from plugstate._contract.wire.runs import Origin
from plugstate.errors import PlugstateError
from plugstate_cli.operations.worktree import Repository
from tests.support.cli import Project

REAP = "reap --idle 0s --yes"

# Its module `helper` differs from commit to commit, and its provider is an untracked folder.
PLUG = """
import os, pathlib, time
import helper
from plugstate import Plug

plug = Plug(f"acme/{helper.KIND}", persisted=str)

@plug.on_session
def create(ctx, call_next):
    ctx.persisted.set(f"{helper.KIND}-{ctx.session.id.removeprefix('shop/')}")
    pathlib.Path("live", ctx.persisted.value).touch()
    call_next()

@plug.on_teardown
def delete(ctx, call_next):
    call_next()
    if "HANG" in os.environ:
        print("hanging", flush=True)
        while True:
            time.sleep(0.05)
    pathlib.Path("live", ctx.persisted.value).unlink()
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, kind, place="."):
    """A commit whose only plug is acme/KIND. Gives its hash."""
    home = folder / place
    (home / "live").mkdir(parents=True, exist_ok=True)
    (home / "plug.py").write_text(PLUG)
    (home / "helper.py").write_text(f"KIND = {kind!r}")
    (home / "blaise.yml").write_text("version: 1\nsetup: [{id: it, use: ./plug.py}]")
    git(folder, "add", "--", *(home / name for name in ("plug.py", "helper.py", "blaise.yml")))
    git(folder, "commit", "-m", kind)
    return git(folder, "rev-parse", "HEAD").strip()


def live(folder):
    return sorted(each.name for each in folder.glob("**/live/*"))


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "my repo"
    git(tmp_path, "init", folder)
    return folder


@pytest.fixture
def project(tmp_path, repository):
    project = Project(
        tmp_path / "unused", TMPDIR=str(tmp_path / "tmp"), PYTHONDONTWRITEBYTECODE="1"
    )
    project.folder = repository
    (tmp_path / "tmp").mkdir()
    yield project
    assert list((tmp_path / "tmp").iterdir()) == []
    assert len(git(project.folder, "worktree", "list").splitlines()) == 1


@pytest.mark.slow
def test_one_nightly_job_clears_sessions_from_three_commits(project, repository, service):
    service.clock.advance(-60)
    commits = {}
    with service.served() as url:
        project.env["PLUGSTATE_URL"] = f"{url}/scopes/shop"
        for kind, place in (("db", "."), ("vm", "."), ("queue", "sub folder"), ("main", ".")):
            commits[kind] = commit(repository, kind, place)
            project.folder = repository / place
            project.run(f"run --session shop/{kind}")
        # The nightly job has a shallow clone, and the same provider.
        nightly = project.folder = repository.with_name("nightly")
        git(repository, "clone", "--depth=1", repository.as_uri(), nightly)
        for place in (".", "sub folder"):
            (repository / place / "live").rename(nightly / place / "live")

        skipped = project.run(REAP.replace("--yes", "--dry-run"), status=1).out
        planned = project.run(f"{REAP} --checkout --dry-run").err
        alive = live(nightly)
        done = project.run(f"{REAP} --checkout")
        view = project.run("sessions show shop/queue").out

    assert re.search(f"shop/db .*skipped: .* blaise.yml at commit {commits['db']}", skipped)
    assert ("4 sessions: 4 to be torn down" in planned, len(alive)) == (True, 4)
    assert "4 sessions: 4 torn down" in done.err
    assert live(nightly) == []
    assert re.search(f"session .* {commits['queue'][:12]} +sub folder/blaise.yml +arn:", view)


@pytest.mark.slow
def test_a_commit_that_cannot_be_used_stops_no_other_and_checks_still_hold(project, repository):
    commit(repository, "db")
    project.run("run --session fine")
    project.write("helper.py", "KIND = 'never committed'")
    project.run("run --session dirty")
    commit(repository, "vm")
    project.write("new.yml", (repository / "blaise.yml").read_text())
    project.run("run --session untracked -f new.yml")
    commit(repository, "main")

    out = project.run(f"{REAP} --checkout", status=1).out

    assert "] fine: torn down" in out
    assert re.search(r"] dirty: skipped: .* would become an orphan", out)
    assert re.search(r"] untracked: failed: .*no such file", out)
    assert live(repository) == ["never committed-dirty", "vm-untracked"]


@pytest.mark.slow
@pytest.mark.parametrize(("send", "stop"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_ends_the_teardown_and_removes_the_worktree(project, repository, send, stop):
    for kind in ("db", "vm"):
        commit(repository, kind)
        project.run(f"run --session {kind}")
    commit(repository, "main")

    with project.spawn(f"{REAP} --checkout", HANG="1") as reap:
        assert reap.stderr.readline() == "hanging\n"
        send(reap.pid, stop)

        assert reap.wait(60) == 128 + stop
        err = reap.stderr.read()
    assert ("hanging" in err, "may be unfinished" in err) == (False, True)
    outcomes = [each["lastOutcome"] for each in project.json("sessions list --json")["sessions"]]
    assert sorted(outcomes) == ["failed", "succeeded"]


@pytest.mark.parametrize(
    ("which", "file", "cause"),
    [
        ("HEAD", "blaise.yml", "not a full hash"),
        ("--upload-pack=x", "blaise.yml", "not a full hash"),
        ("0" * 40, "blaise.yml", "cannot be fetched from origin"),
        (None, "../../outside/blaise.yml", "out of the checkout"),
        (None, "linked.yml", "out of the checkout"),
        (None, "linked/blaise.yml", "out of the checkout"),
    ],
)
def test_only_a_full_hash_and_a_file_inside_the_checkout_are_used(
    tmp_path, repository, which, file, cause
):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/blaise.yml").write_text("version: 1")
    (repository / "linked").symlink_to(tmp_path / "outside")
    (repository / "linked.yml").symlink_to(tmp_path / "outside/blaise.yml")
    git(repository, "add", ".")
    origin = Origin(commit=which or commit(repository, "db"), file=file)

    with pytest.raises(PlugstateError, match=cause), Repository(repository).worktree(origin):
        pass

    assert len(git(repository, "worktree", "list").splitlines()) == 1


def test_a_session_without_records_is_skipped_if_it_ran_with_another_file(cli, service):
    service.clock.advance(-60)
    (cli.folder / "other.yml").write_text("version: 1")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(cli.folder, *arguments)
    cli("run --session s -f other.yml")

    assert re.search("skipped: .* last ran from other.yml at commit", cli(REAP, status=1).out)
    assert "1 torn down" in cli(f"{REAP} -f other.yml").err


def test_a_plug_that_deletes_only_the_link_to_an_untracked_file_is_announced(repository, capsys):
    origin = Origin(commit=commit(repository, "db"), file="blaise.yml")
    for name in ("s1.db", "s2.db"):
        (repository / name).touch()

    with Repository(repository).worktree(origin) as folder:
        (folder / "s1.db").unlink()

    [warning] = capsys.readouterr().err.splitlines()
    assert str(repository / "s1.db") in warning


def test_a_workspaces_package_is_the_commits_own(repository):
    origin = Origin(commit=commit(repository, "old", "packages/plug"), file="packages/plug/plug.py")
    commit(repository, "new", "packages/plug")
    for package in ("zod", "@acme"):
        (repository / "node_modules" / package).mkdir(parents=True)
    (repository / "node_modules/@acme/plug").symlink_to("../../packages/plug")

    with Repository(repository).worktree(origin) as folder:
        assert "old" in (folder / "node_modules/@acme/plug/helper.py").read_text()
        assert (folder / "node_modules/zod").is_dir()


def test_a_git_hooks_variables_do_not_let_it_change_the_index(repository, monkeypatch):
    origin = Origin(commit=commit(repository, "old"), file="blaise.yml")
    commit(repository, "new")
    monkeypatch.setenv("GIT_INDEX_FILE", str(repository / ".git/index"))

    with Repository(repository).worktree(origin):
        pass

    assert git(repository, "status", "--short") == ""
