"""The `plugstate` steps of docs/ci.md do what the page says. `make lint-workflows` has the rest."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.clients.recipe import workflows
from tests.support.cli import PLUGSTATE, Project

pytestmark = pytest.mark.slow

STEPS = {
    step["name"]: (job["env"], step["run"])
    for text in workflows().values()
    for job in YAML(typ="safe").load(text)["jobs"].values()
    for step in job["steps"]
    if "name" in step
}


class Team:
    """One repository, its scope and its provider, which is that of examples/db-branch."""

    def __init__(self, folder, api, scope):
        self.scope, self.url = scope, f"{api}/scopes/{scope}"
        self.project = Project(folder / scope, "bash")
        self.project.write("Makefile", "test:\n\t@echo $$DATABASE_BRANCH\n")
        self.git("init", "--initial-branch=main")
        self.commit()

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        folder = self.project.folder
        subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, check=True)

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--message=Change the plugs")

    def step(self, name, number=42, repository=1, status=0, **overrides):
        """Runs a step as GitHub would, except that a session counts as idle at once."""
        variables, command = STEPS[name]
        context = {
            "github.repository_id": str(repository),
            "github.event.number": str(number),
            "vars.PLUGSTATE_URL": self.url,
        }
        env = {
            name: re.sub(r"\$\{\{ (\S+) }}", lambda found: context.get(found[1], ""), value)
            for name, value in variables.items()
        }
        env["SESSION"] = env.get("SESSION", "").replace("shop/", f"{self.scope}/")
        env |= {"GITHUB_REPOSITORY": f"acme/{repository}", "GITHUB_REPOSITORY_ID": str(repository)}
        env |= {"XDG_STATE_HOME": str(self.project.folder / ".state"), "MAKEFLAGS": "s"}
        command = command.replace("--idle 14d", "--idle 0s")
        return self.project.run("-ec", command, status=status, **env | overrides).out.strip()


@pytest.fixture
def team(tmp_path, monkeypatch):
    """Makes teams that share one `plugstate dev`."""
    monkeypatch.setenv("PATH", str(Path(PLUGSTATE).parent), prepend=os.pathsep)
    with Project(tmp_path / "operator").spawn("dev --port 0") as dev:
        _, api = dev.stdout.readline().split()
        yield lambda scope: Team(tmp_path, api, scope)


def test_two_teams_on_one_stack_never_touch_each_others_sessions(team):
    shop, blog = team("shop"), team("blog")

    opened, pushed, theirs = shop.step("Run"), shop.step("Run"), blog.step("Run")
    assert opened == pushed != theirs
    for step in ("Run", "Tear down"):
        shop.step(step, status=1, SESSION="blog/gh-1-pr-42")
    shop.step("Audit")
    shop.step("Tear down")
    shop.step("Reap")

    assert (shop.project.branches(), blog.project.branches()) == ([], [theirs])
    assert blog.step("Run") == theirs


def test_the_nightly_job_clears_its_repositorys_sessions_from_three_commits(team):
    shop = team("shop")
    other_repositorys = shop.step("Run", repository=2)
    for number in (1, 2, 3):
        shop.git("checkout", "-b", f"pr-{number}")
        shop.project.edit("blaise.yml", "id: db", f"id: db{number}")
        shop.commit()
        shop.step("Run", number)
        shop.git("checkout", "main")
    assert len(shop.project.branches()) == 4

    shop.step("Reap")
    shop.step("Audit")

    assert shop.project.branches() == [other_repositorys]


def test_the_nightly_job_fails_for_a_resource_that_no_session_owns(team):
    shop = team("shop")
    shop.step("Run")
    leaked = shop.step("Run", PLUGSTATE_URL=f"{shop.url}2", SESSION="shop2/1")

    assert leaked in shop.step("Audit", status=1)


def test_a_repository_without_the_url_creates_nothing(team):
    shop = team("shop")
    shop.step("Run", status=1, PLUGSTATE_URL="")
    assert shop.project.branches() == []
