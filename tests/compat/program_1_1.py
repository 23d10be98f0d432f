"""A user's program, written against what release 1.1 added. Never edit it to make it pass.

Its argument is the URL of an API without sessions.
"""

import asyncio
import sys
from contextlib import suppress
from datetime import timedelta

from pydantic import BaseModel

from plugstate import (
    DROP,
    ApiError,
    Client,
    Entry,
    Failure,
    IamClient,
    Plug,
    Record,
    RunFailed,
    RunResult,
    arun_session,
    arun_teardown,
    run_session,
    run_teardown,
)
from plugstate.testing import MemoryStateStore, PlugHarness


class Inputs(BaseModel):
    region: str


class Vm(BaseModel):
    id: str


plug = Plug("acme/vm", inputs=Inputs, persisted=Vm)
live, changes = set(), []


async def create(name):
    live.add(name)
    return Vm(id=name)


@plug.on_migrate
def migrate(ctx, stored):
    return DROP


@plug.on_session
def attach(ctx, call_next):
    changes.append(list(ctx.persisted.changed_inputs))
    if ctx.persisted.value is None:
        with ctx.persisted.creating():
            ctx.persisted.set(ctx.run_async(create(f"{ctx.inputs.region}/{ctx.session.id}")))
    ctx.agent.env["VM"] = ctx.persisted.value.id
    call_next()


@plug.on_teardown
def remove(ctx, call_next):
    call_next()
    if ctx.persisted.value:
        live.remove(ctx.persisted.value.id)
        ctx.persisted.clear()


EAST = Entry(plug, id="east", inputs={"region": "east"})
WEST = Entry(plug, id="west", inputs={"region": "west"})


def with_the_harness():
    both = PlugHarness([EAST, WEST])
    both.session(strict=True)
    both.teardown(only="west")
    assert (list(both.store.records), live) == (["east"], {"east/test-session"})
    moved = PlugHarness([Entry(plug, id="east", inputs={"region": "north"})], store=both.store)
    moved.session()
    assert changes[-1] == ["region"]
    both.teardown(keep_going=True)
    assert live == set()

    old = PlugHarness([EAST], store=MemoryStateStore([Record(id="east", plug="acme/vm", value=1)]))
    old.store.fail_next_write()
    with suppress(RunFailed):
        old.session()
    old.session()
    assert [(each.id, each.why) for each in old.store.set_aside] == [("east", "dropped")]
    assert [each.value for each in old.store.history("east")] == [1]

    unlucky = PlugHarness([EAST])
    unlucky.store.fail_next_write()
    with suppress(RunFailed):
        unlucky.session()
    assert [each.value for each in unlucky.store.saved] == [{"id": "east/test-session"}]
    live.clear()


def from_a_program(url):
    seen = []
    options = {"supersede": True, "lease": 60, "wait": timedelta(seconds=1), "strict": True}
    result = run_session(
        [EAST, WEST], "pr-1", url=url, agent=lambda env: seen.append(env["VM"]), **options
    )
    assert isinstance(result, RunResult)
    assert (seen, result.warnings, result.exit_status) == (["west/pr-1"], [], 0)
    token = IamClient(url).runs.start("pr-1", kind="teardown").token
    run_teardown([EAST, WEST], "pr-1", url=url, token=token, keep_going=True, debug=False)
    assert live == set()


async def from_an_event_loop(url):
    seen = []

    async def agent(env):
        seen.append(env["VM"])

    sessions = ["pr-2", "pr-3"]
    await asyncio.gather(
        *(arun_session([EAST], each, url=url, agent=agent, labels={"a": "b"}) for each in sessions)
    )
    assert sorted(seen) == ["east/pr-2", "east/pr-3"]
    await arun_teardown([EAST], "pr-2", url=url, only="east")
    await arun_teardown([EAST], "pr-3", url=url, fail_on_orphans=True)
    assert live == set()


def with_the_clients(url):
    iam = IamClient(url)
    run = iam.runs.start("raw", runner_id="one", labels={"team": "shop"})
    client = Client(url, token=run.token, session_id="raw")
    assert client.runs.heartbeat(runner_id="one", kind="session").run_id == run.run_id
    state = client.sessions.plug_state
    state.set("a", "acme/p", 1, inputs={"region": "east"})
    state.set("a", "acme/p", 2, why="migrated")
    state.report_orphans([], tearing_down=[("a", "acme/p")])
    listing = state.list()
    assert [each.digests for each in listing.inputs] == [{"region": "east"}]
    assert [each.id for each in listing.maybe_deleted] == ["a"]
    state.clear("a", "acme/p", why="dropped")
    versions = state.history("a", "acme/p").versions
    assert [(each.why, each.value) for each in versions] == [("dropped", 2), ("migrated", 1)]
    [summary] = iam.sessions.list(labels={"team": "shop"}).sessions
    assert (summary.session_id, summary.set_aside_count) == ("raw", 1)
    state.forget_set_aside("a", "acme/p", [versions[0].revision])
    client.runs.finish("failed", runner_id="one", failure=Failure(stage="agent"))

    view = iam.sessions.get("raw")
    assert (view.set_aside, view.runs[0].failure.stage) == ([], "agent")
    try:
        iam.runs.start("raw", if_idle_since=view.runs[0].started_at - timedelta(days=1))
    except ApiError as error:
        refusal = error.code
    assert refusal == "not_idle"


if __name__ == "__main__":
    with_the_harness()
    from_a_program(sys.argv[1])
    asyncio.run(from_an_event_loop(sys.argv[1]))
    with_the_clients(sys.argv[1])
