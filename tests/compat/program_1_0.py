"""A user's program, written against release 1.0's Python API. Never edit it to make it pass.

Its argument is the URL of an API without sessions.
"""

import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from botocore.credentials import Credentials
from pydantic import BaseModel, TypeAdapter

from plugstate import (
    DROP,
    ApiError,
    Client,
    Context,
    Drop,
    IamClient,
    InterruptedCreate,
    JsonValue,
    Next,
    Orphan,
    Plug,
    PlugstateError,
    Record,
    RunFailed,
)
from plugstate.testing import MemoryStateStore, PlugHarness, RunResult


class Inputs(BaseModel):
    project: str


class Branch(BaseModel):
    branch_id: str


plug = Plug("acme/db", inputs=Inputs, persisted=Branch)
loads = []


async def create(project: str, session: str) -> Branch:
    return Branch(branch_id=f"{project}/{session}")


@plug.on_migrate
def migrate(ctx: Context[Inputs, Branch], stored: JsonValue) -> Branch | Drop:
    return Branch(branch_id=stored) if isinstance(stored, str) else DROP


@plug.on_load
def load(ctx: Context[Inputs, Branch]) -> None:
    loads.append((ctx.persisted.exists, ctx.persisted.interrupted))


@plug.on_session
def attach(ctx: Context[Inputs, Branch], call_next: Next) -> None:
    if ctx.persisted.value is None:
        with ctx.persisted.creating():
            ctx.persisted.set(ctx.run_async(create(ctx.inputs.project, ctx.session.id)))
    ctx.agent.env["BRANCH"] = ctx.persisted.value.branch_id
    call_next()


@plug.on_teardown
def remove(ctx: Context[Inputs, Branch], call_next: Next) -> None:
    call_next()
    ctx.persisted.clear()


@contextmanager
def raises(kind, **attributes):
    try:
        yield
    except kind as error:
        caught = error
    else:
        raise AssertionError(f"no {kind.__name__}")
    assert isinstance(caught, PlugstateError)
    assert {name: getattr(caught, name) for name in attributes} == attributes


def harness(*records, **options):
    store = MemoryStateStore(records)
    return PlugHarness(plug, id="db", store=store, inputs={"project": "main"}, **options)


def create_reuse_and_tear_down():
    seen = []
    db = harness(session_id="pr-1", agent=lambda env: seen.append(env["BRANCH"]))
    first, _ = db.session(), db.session()
    assert isinstance(first, RunResult)
    assert (first.env["BRANCH"], first.orphans, first.warnings) == ("main/pr-1", [], [])
    assert first.exit_status == 0
    assert seen == ["main/pr-1"] * 2
    assert loads[-2:] == [(False, None), (True, None)]
    assert db.store.records == {
        "db": Record(id="db", plug="acme/db", value={"branch_id": "main/pr-1"})
    }
    db.teardown()
    assert db.store.records == {}


def migrate_drop_and_move():
    assert harness(Record(id="db", plug="acme/db", value="v1")).session().env["BRANCH"] == "v1"
    dropped = harness(Record(id="db", plug="acme/db", value=7), agent=lambda: None)
    assert dropped.session().env["BRANCH"] == "main/test-session"
    moved = harness(Record(id="old", plug="acme/db", value="v1"), moved_from="old")
    moved.session()
    assert list(moved.store.records) == ["db"]


def find_orphans():
    other = Record(id="db", plug="acme/other", value=1)
    db = harness(other)
    result = db.session()
    assert result.orphans == db.store.orphans
    assert result.orphans == [Orphan(id="db", plug="acme/other", reason="replaced")]
    assert result.warnings
    assert db.store.displaced == [other]


def survive_failures():
    db = harness()
    db.store.crash_on_next_set()
    with raises(RunFailed, plug="acme/db", id="db"):
        db.session()
    [found] = db.store.interrupted
    assert found == InterruptedCreate(
        id="db", plug="acme/db", run_id=found.run_id, started_at=found.started_at
    )
    db.session()
    assert (loads[-1], db.store.interrupted) == ((False, found), [])

    db = harness()
    db.store.fail_next_write()
    with raises(RunFailed, plug="acme/db", id="db"):
        db.session()
    assert db.store.records == {}

    with raises(PlugstateError):
        Plug("acme/stateless", inputs=TypeAdapter(list[int])).on_migrate(migrate)
    with raises(PlugstateError):
        IamClient("ftp://127.0.0.1")


def dispatch(url):
    credentials = Credentials("testing", "testing")
    iam = IamClient(url, region="us-east-1", credentials=credentials, timeout=60.0, attempts=2)
    run = iam.runs.start(
        "pr-1", kind="session", run_id="job-1", lease_seconds=60, supersede=True, labels={"a": "b"}
    )
    assert (run.run_id, run.kind, run.lease_seconds) == ("job-1", "session", 60)
    try:
        iam.runs.start("pr-1")
    except ApiError as error:
        refusal = (error.status, error.code, error.details["runId"], bool(error.message))
    assert refusal == (409, "run_active", "job-1", True)

    client = Client(url, token=run.token, session_id="pr-1", timeout=60.0, attempts=2)
    assert client.runs.heartbeat(runner_id="one", lease_seconds=90).expires_at > run.expires_at
    state = client.sessions.plug_state
    state.mark_creating("never", "acme/p")
    state.set("a", "acme/p", {"big": 2**70})
    state.move("b", "acme/p", from_id="a")
    state.set("c", "acme/p", None)
    state.clear("c", "acme/p")
    orphan = Orphan(id="b", plug="acme/p", reason="removed")
    written = state.report_orphans([orphan])
    listing = state.list()
    assert listing.records == [Record(id="b", plug="acme/p", value={"big": 2**70})]
    assert (listing.displaced, listing.orphans, listing.interrupted) == ([], [orphan], [])
    assert listing.revision == written.revision
    # The run is claimed, and this does not say by whom.
    assert client.runs.finish("succeeded").outcome == "succeeded"
    with raises(ApiError, status=409, code="run_finished"):
        state.list()

    view = iam.sessions.get("pr-1")
    assert (view.session_id, view.state, view.labels) == ("pr-1", "open", {"a": "b"})
    assert (view.active_run, view.run_count, view.runs[0].outcome) == (None, 1, "succeeded")
    assert [each.id for each in view.records + view.orphans] == ["b", "b"]
    assert [each.run_id for each in view.interrupted] == ["job-1"]
    soon = datetime.now(UTC) + timedelta(days=1)
    page = iam.sessions.list(state="open", with_orphans=True, idle_since=soon, limit=9, cursor=None)
    [summary] = page.sessions
    assert (summary.record_count, summary.orphan_count, summary.interrupted_count) == (1, 1, 1)

    usage = iam.keys.status(cursor=None)
    assert usage.sessions_by_key == {usage.current_key_id: 1}
    rewrapped = iam.keys.rewrap(cursor=None)
    assert (rewrapped.moved, rewrapped.failed) == (0, [])

    run = iam.runs.start("pr-1", kind="maintenance")
    state = Client(url, token=run.token, session_id="pr-1").sessions.plug_state
    state.resolve_interrupted("never", "acme/p")
    assert state.list().interrupted == []
    assert iam.runs.cancel("pr-1", run.run_id).outcome == "cancelled"


if __name__ == "__main__":
    create_reuse_and_tear_down()
    migrate_drop_and_move()
    find_orphans()
    survive_failures()
    dispatch(sys.argv[1])
