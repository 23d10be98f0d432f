"""A session run records the commit and the file that it came from."""

import subprocess
from pathlib import Path

import pytest

from plugstate._api import origin_of
from tests.support.plugs import carry_out


def git(folder, *arguments):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", folder, *who, *arguments], text=True).strip()


def commit(folder):
    git(folder, "commit", "--quiet", "--allow-empty", "--message", folder.name)
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "shop/ci é").mkdir(parents=True)
    git(tmp_path / "shop", "init", "--quiet")
    return tmp_path / "shop"


def test_a_session_run_sends_its_origin_and_a_teardown_does_not(service, checkout, cloud):
    head = commit(checkout)
    origin = origin_of(checkout / "ci é/blaise.yml")

    carry_out(service, cloud.entry(), origin=origin)
    carry_out(service, cloud.entry(), kind="teardown", origin=origin)

    origins = [run.get("origin") for run in service.view()["runs"]]
    assert origins == [None, {"commit": head, "file": "ci é/blaise.yml"}]


def test_a_worktree_has_its_own_origin_even_through_a_link_and_in_a_git_hook(
    checkout, tmp_path, monkeypatch
):
    commit(checkout)
    git(checkout, "worktree", "add", "--quiet", "--detach", tmp_path / "branch")
    head = commit(tmp_path / "branch")
    (tmp_path / "link").symlink_to(tmp_path / "branch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_DIR", str(checkout / ".git"))

    origin = origin_of(Path("link/blaise.yml"))

    assert (origin.commit, origin.file) == (head, "blaise.yml")


def test_there_is_no_origin_without_a_checkout_a_commit_or_git(checkout, tmp_path, monkeypatch):
    assert origin_of(tmp_path / "blaise.yml") is None
    assert origin_of(checkout / "blaise.yml") is None
    commit(checkout)
    monkeypatch.setenv("PATH", "")
    assert origin_of(checkout / "blaise.yml") is None
