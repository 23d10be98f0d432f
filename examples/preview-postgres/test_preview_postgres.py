import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from preview_postgres import plug

from plugstate import Record, RunFailed
from plugstate.testing import MemoryStateStore, PlugHarness

pytestmark = pytest.mark.slow

ADD_AND_COUNT = """
import psycopg
with psycopg.connect() as database:
    database.execute("INSERT INTO items VALUES ('new')")
    print(*database.execute("SELECT count(*) FROM items").fetchone())
"""

HERE = Path(__file__).parent
PLUGSTATE = Path(sys.executable).with_name("plugstate")
# Before it names a finding, an audit waits a minute for the active runs. This one waits a second.
HASTY_PLUGSTATE = """
from plugstate_cli.audit import gathering
from plugstate_cli.main import main
gathering.WAIT_SECONDS = 1
main()
"""


@pytest.fixture
def store():
    return MemoryStateStore()


@pytest.fixture
def harness(server, store):
    def make(session="pr-1", store=store, **changes):
        inputs = {"host": "127.0.0.1", "port": server.port, "template": "app_template"}
        inputs |= {"user": "previews", "password": server.password, **changes}
        return PlugHarness(plug, id="db", store=store, inputs=inputs, session_id=session)

    return make


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def env(server, tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PLUGSTATE_")}
    env |= {"PREVIEW_HOST": "127.0.0.1", "PREVIEW_PORT": str(server.port)}
    return env | {"PREVIEW_PASSWORD": server.password, "PLUGSTATE_DATA": str(tmp_path / "data")}


@pytest.fixture
def plugstate(env):
    def run(*words, program=(PLUGSTATE,), status=0):
        done = subprocess.run([*program, *words], cwd=HERE, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


def test_each_pull_request_keeps_its_own_copy_until_teardown(server, plugstate):
    agent = ["--", sys.executable, "-c", ADD_AND_COUNT]
    counts = [plugstate("run", "--session", each, *agent) for each in ("pr-1", "pr-1", "pr-2")]
    assert list(map(int, counts)) == [2, 3, 2]

    plugstate("teardown", "--session", "pr-1")
    assert [name[:12] for name in server.previews()] == ["preview_pr_2"]


def careless_copy(folder):
    """The example without `creating()`, in a run that is killed between its create and its set."""
    plug = (HERE / "plugs/preview_postgres.py").read_text()
    for careful, careless in (
        (", ctx.persisted.creating():", ":"),
        ("server.execute(copy)", "server.execute(copy); import os; os.kill(os.getpid(), 9)"),
    ):
        assert careful in plug
        plug = plug.replace(careful, careless)
    (folder / "plugs").mkdir()
    (folder / "plugs/preview_postgres.py").write_text(plug)
    return shutil.copy(HERE / "blaise.yml", folder)


def test_an_audit_finds_a_lost_and_a_dropped_database_among_twenty_running_sessions(
    server, plugstate, env, tmp_path
):
    plugstate("run", "--session", "dropped", "--", "true")
    [dropped] = server.previews()
    with ExitStack() as cleanup:
        for number in range(20):
            # `cat` runs until its input is closed, as the block ends.
            command = [PLUGSTATE, "run", "--session", f"running-{number}", "--", "cat"]
            run = subprocess.Popen(command, cwd=HERE, env=env, stdin=subprocess.PIPE)
            cleanup.enter_context(run)
        for _ in range(200):  # Some of these audits meet creates that are under way.
            are_all_created = len(server.previews()) == 21
            assert plugstate("audit", "--json") == ""
            if are_all_created:
                break
        assert are_all_created

        server.execute("DROP DATABASE {}", dropped)
        plugstate("run", "--session", "killed", "-f", careless_copy(tmp_path), status=-9)
        # Until its lease runs out, the killed run could be one that is about to store the id.
        run_id = json.loads(plugstate("sessions", "show", "killed", "--json"))["activeRun"]["runId"]
        plugstate("runs", "cancel", "--session", "killed", "--run-id", run_id)
        hasty = [sys.executable, "-c", HASTY_PLUGSTATE]
        found = plugstate("audit", "--json", program=hasty, status=1)

    [lost] = [name for name in server.previews() if name.startswith("preview_killed_")]
    entry = {"id": "db", "plug": plug.name}
    assert list(map(json.loads, found.splitlines())) == [
        {"state": "unrecorded", **entry, "resource": lost},
        {"state": "missing", **entry, "sessionId": "dropped"},
    ]


def test_teardown_drops_a_database_that_is_in_use(harness, server, store):
    name = harness().session().env["PGDATABASE"]
    with server.connect(name, "previews"):
        harness().teardown()
    assert (server.previews(), store.records) == ([], {})


def test_teardown_goes_to_the_server_that_has_the_database(harness, server, closed_port):
    harness().session()
    harness(port=closed_port).teardown()
    assert server.previews() == []


def test_a_failed_drop_keeps_the_record(harness, server, store):
    harness().session()
    with pytest.raises(RunFailed, match="authentication failed"):
        harness(password="wrong").teardown()
    assert server.previews() == [store.records["db"].value["name"]]


@pytest.mark.parametrize(("run", "left"), [("session", 1), ("teardown", 0)])
def test_a_crash_between_create_and_set_leaks_nothing(harness, server, store, run, left):
    store.crash_on_next_set()
    with pytest.raises(RunFailed, match="crashed"):
        harness().session()
    assert (len(server.previews()), store.records) == (1, {})

    getattr(harness(), run)()

    assert server.previews() == [each.value["name"] for each in store.records.values()]
    assert (len(server.previews()), store.interrupted) == (left, [])


def test_recovery_waits_for_a_copy_that_is_still_running(harness, server, store):
    store.crash_on_next_set()
    with pytest.raises(RunFailed):
        harness().session()
    [name] = server.previews()
    server.execute("DROP DATABASE {}", name)

    with ThreadPoolExecutor() as pool, server.connect(user="previews") as dead_runs_connection:
        dead_runs_connection.execute("SELECT pg_advisory_lock(hashtext(%s))", [name])
        teardown = pool.submit(harness().teardown)
        while not (teardown.done() or server.execute("SELECT 1 FROM pg_locks WHERE NOT granted")):
            time.sleep(0.02)
        server.execute("CREATE DATABASE {}", name, user="previews")
    teardown.result()

    assert server.previews() == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"template": "missing"}, "does not exist"), ({"password": "wrong"}, "authentication failed")],
)
def test_a_refused_create_leaves_nothing_to_look_for(harness, store, change, cause):
    with pytest.raises(RunFailed, match=cause):
        harness(**change).session()
    assert (store.records, store.interrupted) == ({}, [])


def test_another_owners_database_of_the_same_name_is_left_alone(harness, server):
    harness(store=MemoryStateStore()).session()
    with pytest.raises(RunFailed, match="already exists"):
        harness().session()
    harness().teardown()
    assert len(server.previews()) == 1


def test_similar_long_and_odd_names_stay_apart(harness, server):
    template = 'odd"; DROP DATABASE app_template; --'
    server.execute("CREATE DATABASE {}", template, user="previews")
    sessions = ["a/b", "a-b", "x" * 127 + "1", "x" * 127 + "2", "é'\"; --"]
    runs = [harness(each, MemoryStateStore(), template=template).session() for each in sessions]
    assert sorted(server.previews()) == sorted(run.env["PGDATABASE"] for run in runs)


def test_a_record_cannot_name_a_database_that_is_no_preview(harness, server):
    value = {"host": "127.0.0.1", "port": server.port, "name": "app_template"}
    store = MemoryStateStore([Record(id="db", plug=plug.name, value=value)])
    with pytest.raises(RunFailed, match="name"):
        harness(store=store).teardown()
    assert server.execute("SELECT name FROM items", database="app_template")
