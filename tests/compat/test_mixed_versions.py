"""Runners and the service are upgraded at different times."""

import pytest

from plugstate import IamClient
from tests.compat.release import only_release

pytestmark = pytest.mark.slow

PLUG = "acme/db-branch"
DIGESTS = {"project": "AAAAAAAA"}


@pytest.fixture
def old_runner(release, url, tmp_path):
    return release.project(tmp_path / "project", released=True, PLUGSTATE_URL=url)


@only_release("1.0")
def test_a_runner_that_knows_neither_keeps_a_records_input_digests_and_history(old_runner, service):
    run = service.start()
    run.set("old", {"branch": "first"}, PLUG, inputs=DIGESTS).ok()
    run.set("old", {"branch": "second"}, PLUG).ok()
    run.finish().ok()

    # It moves the record, migrates the value, and writes it back.
    old_runner.edit("blaise.yml", "id: db", "id: db\n    moved_from: old")
    old_runner.run("run --session s")

    state = service.start().client().sessions.plug_state
    listing = state.list()
    assert [(each.id, each.value) for each in listing.records] == [("db", {"branch_id": "second"})]
    assert [(each.id, each.digests) for each in listing.inputs] == [("db", DIGESTS)]
    earlier = [each.value for each in state.history("db", PLUG).versions]
    assert earlier == [{"branch": "second"}, {"branch": "first"}]


def test_the_released_runners_teardown_keeps_what_was_set_aside(old_runner, service):
    run = service.start(labels={"repo": "acme/shop"})
    run.set("db", {"branch_id": "dropped"}, PLUG).ok()
    run.clear("db", PLUG, why="dropped").ok()
    run.finish().ok()

    old_runner.run("run --session s")
    old_runner.run("teardown --session s")

    view = service.iam.sessions.get("s")
    assert (view.state, view.labels, old_runner.branches()) == (
        "torn_down",
        {"repo": "acme/shop"},
        [],
    )
    state = service.start(kind="maintenance").client().sessions.plug_state
    assert [each.value for each in state.history("db", PLUG).versions] == [{"branch_id": "dropped"}]


def test_a_released_runner_works_at_a_scopes_url(old_runner, url, service):
    service.seed("blog/s", a=1)
    old_runner.env["PLUGSTATE_URL"] = f"{url}/scopes/shop"

    old_runner.run("run --session shop/s")
    old_runner.run("teardown --session blog/s", status=1)
    listed = old_runner.json("sessions list --json")["sessions"]
    assert [(each["sessionId"], each["recordCount"]) for each in listed] == [("shop/s", 1)]
    old_runner.run("teardown --session shop/s")

    assert (old_runner.branches(), service.view("shop/s")["state"]) == ([], "torn_down")
    assert service.view("blog/s")["runCount"] == 1


def test_todays_commands_ask_for_todays_service_before_any_hook(release, tmp_path):
    old = release.project(tmp_path / "old", released=True)
    with old.spawn("dev --port 0 --aws-port 0") as dev:
        _, url = dev.stdout.readline().split()
        old.run(f"run --session s --url {url}")
        iam = IamClient(url)
        new = release.project(tmp_path / "new", released=False, PLUGSTATE_URL=url)
        new.edit("plugs/db_branch.py", '"""If a run', 'open("hooked", "w")\n    """If a run')
        for command, kind_of_token in [
            ("run --session s", None),
            ("teardown --session s", None),
            ("export --session s", None),
            (f"run --session shop/s --url {url}/scopes/shop", None),
            ("run --session s", "session"),
            ("teardown --session s", "teardown"),
        ]:
            run = kind_of_token and iam.runs.start("s", kind=kind_of_token, supersede=True)

            refused = new.run(command, status=1, PLUGSTATE_RUN_TOKEN=run.token if run else "")

            assert "deploy the service first" in refused.err.lower(), command
            assert not (new.folder / "hooked").exists()
            view = iam.sessions.get("s")
            assert (view.state, len(view.records)) == ("open", 1)
            assert run or view.active_run is None, "it left the session busy"
