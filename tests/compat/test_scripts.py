"""A script written against a release's command line gets the same output and exit statuses.

Messages on standard error, and tables, are for people, and may change.
"""

import json
import signal

import pytest

from plugstate import IamClient
from tests.compat.release import only_release

pytestmark = pytest.mark.slow

PRINT_BRANCH = "-- sh -c 'echo $DATABASE_BRANCH'"


@pytest.fixture
def project(release, released, url, tmp_path):
    return release.project(tmp_path / "project", released=released, PLUGSTATE_URL=url)


@only_release("1.0")
def test_a_session_from_its_first_run_to_its_teardown(project, release):
    first = project.run(f"run --session s -f blaise.v1.yml --lease 60 --label a=b {PRINT_BRANCH}")
    again = project.run(f"run --session s --file blaise.yml --supersede {PRINT_BRANCH}")
    assert [first.out.strip()] == [again.out.strip()] == project.branches()
    project.run("run --session s --fail-on-orphans sh -c 'exit 7'", status=7)
    project.run("run --session s -- no-such-command", status=127)
    project.run("run", status=2)

    view = release.parse("SessionView", project.run("sessions show s --json").out)
    assert (view.labels, view.run_count, view.records[0].id) == ({"a": "b"}, 4, "db")
    page = release.parse("SessionPage", project.run("sessions list --state open --json").out)
    assert ([each.session_id for each in page.sessions], page.cursor) == (["s"], None)
    assert project.json("sessions list --idle 7d --json") == {"sessions": [], "cursor": None}
    usage = release.parse("KeyUsagePage", project.run("keys status --json").out)
    assert usage.sessions_by_key == {usage.current_key_id: 1}
    project.run("keys rewrap")

    done = project.run("teardown --session s -f blaise.yml --supersede --lease 60 --label a=c")
    assert (done.out, project.branches()) == ("", [])
    assert project.json("sessions show s --json")["state"] == "torn_down"


@only_release("1.0")
def test_a_dispatcher_and_its_runner(project, release):
    token = project.run("runs start --session s").out.strip()
    project.run("run --session s", status=1)
    project.run("teardown --session s", status=1, PLUGSTATE_RUN_TOKEN=token)
    ran = project.run(f"run --session s {PRINT_BRANCH}", PLUGSTATE_RUN_TOKEN=token)
    assert [ran.out.strip()] == project.branches()

    project.run("runs start --session s --kind maintenance")
    assert project.run("runs cancel --session s").out == ""
    start = "runs start --session s --kind teardown --supersede --lease 60 --label a=b --json"
    run = release.parse("StartedRun", project.run(f"{start} --run-id j1").out)
    assert (run.run_id, run.kind, run.lease_seconds) == ("j1", "teardown", 60)
    ended = release.parse("EndedRun", project.run("runs cancel --session s --run-id j1 --json").out)
    assert ended.outcome == "cancelled"
    project.run("teardown --session s", PLUGSTATE_RUN_TOKEN=project.json(start)["token"])
    assert project.branches() == []


@only_release("1.0")
def test_an_operator_cleans_up(project, service):
    run = service.start()
    run.state("markCreating", id="never", plug="acme/p").ok()
    run.finish("failed").ok()
    project.run("""import s old --plug acme/p --value '{"n": 1}'""")
    project.run("import s old --plug acme/p --value 2", status=1)
    project.run("run --session s --fail-on-orphans", status=1)
    assert project.json("sessions list --with-orphans --json")["sessions"][0]["orphanCount"] == 1

    assert json.loads(project.run("orphans show s old --plug acme/p").out) == {"n": 1}
    project.run("orphans forget s old", input="n\n", status=1)
    project.run("orphans forget s old --plug acme/p --yes")
    project.run("orphans forget s never --interrupted -y")
    assert project.json("sessions list --with-orphans --json")["sessions"] == []


@only_release("1.0")
def test_the_local_stack_and_its_servers(release, released, tmp_path):
    project = release.project(tmp_path / "project", released=released)
    first = project.run(f"run --session s --data kept {PRINT_BRANCH}")
    assert project.run(f"run --session s {PRINT_BRANCH}", PLUGSTATE_DATA="kept").out == first.out
    project.run("run --session another")
    assert (project.folder / ".plugstate").is_dir()

    with project.spawn("dev --port 0 --aws-port 0 --data kept") as dev:
        urls = dict(dev.stdout.readline().split() for _ in range(3))
        assert list(urls) == ["API", "AWS", "Dashboard"]
        assert IamClient(urls["API"]).sessions.get("s").run_count == 2
        with project.spawn("dashboard --port 0 --url", urls["API"]) as dashboard:
            assert dashboard.stdout.readline().startswith("Dashboard  http://127.0.0.1:")
        dev.send_signal(signal.SIGTERM)
        dev.communicate(timeout=60)
        assert dev.returncode == 0


@only_release("1.1")
def test_an_operator_looks_after_many_sessions(project, release, service):
    service.clock.advance(-86_400)
    project.run("run --session s -f blaise.v1.yml --label repo=shop --wait 1s --strict --debug")
    project.run("check --all --label repo=shop")
    project.run("run --session s")
    service.clock.advance(86_400)
    [branch] = project.branches()

    [version] = project.json("history s db --json")["versions"]
    assert (version["why"], version["value"]) == ("migrated", {"branch": branch})
    project.run(f"restore s db --revision {version['revision']}")
    exported = project.run("export --label repo=shop").out
    line = {"sessionId": "s", "id": "db", "value": {"branch": branch}, "labels": {"repo": "shop"}}
    assert json.loads(exported).items() >= line.items()
    project.run("import --from -", input=exported.replace('"s"', '"copy"').replace("shop", "blog"))
    page = release.parse("SessionPage", project.run("sessions list --label repo=blog --json").out)
    assert [(each.session_id, each.record_count) for each in page.sessions] == [("copy", 1)]

    project.run("reap --idle 1h --label repo=shop --dry-run")
    assert project.branches() == [branch]
    project.run("reap --idle 1h --label repo=shop --yes")
    assert (project.branches(), service.view()["state"]) == ([], "torn_down")
