"""What a teardown deletes, what it sets aside, and --keep-going, --only and --strict."""

import pytest

from plugstate import DROP, Entry, Plug, Record, RunFailed
from plugstate._client.transport import Response
from plugstate.testing import MemoryStateStore, PlugHarness
from tests.support.plugs import carry_out, entry, orphans, stored


def dropping():
    plug = Plug("acme/p", persisted=int)
    plug.on_migrate(lambda ctx, stored: DROP)
    plug.on_teardown(lambda ctx, call_next: call_next())
    return entry(plug, "db")


def test_a_value_that_a_migration_drops_during_a_teardown_is_set_aside(service):
    service.seed(db="br_1")

    [warning] = carry_out(service, dropping(), kind="teardown").warnings

    assert "set aside" in warning
    assert [(each["id"], each["why"]) for each in service.view()["setAside"]] == [("db", "dropped")]


def test_one_failed_migration_leaves_every_record_as_it_was(service):
    service.seed(db="br_1", other="x")
    before = stored(service)

    with pytest.raises(RunFailed, match='"other"'):
        carry_out(service, dropping(), entry(Plug("acme/p", persisted=int), "other"))

    assert stored(service) == before


def test_state_without_on_teardown_warns_at_its_first_set_and_at_teardown():
    plug = Plug("acme/p", persisted=int)
    plug.on_session(lambda ctx, call_next: (ctx.persisted.set(1), call_next()))
    harness = PlugHarness(plug, id="db")

    [first], second, [last] = (
        run().warnings for run in (harness.session, harness.session, harness.teardown)
    )

    assert ("no on_teardown" in first, second, "no on_teardown" in last) == (True, [], True)


@pytest.fixture
def three(service, cloud):
    entries = [cloud.entry(id) for id in "abc"]
    carry_out(service, *entries)
    return entries


def live(cloud):
    return [vm for _, vm in cloud.live]


@pytest.mark.parametrize(
    ("keep_going", "left"), [(False, ["vm-1", "vm-2", "vm-3"]), (True, ["vm-3"])]
)
def test_keep_going_deletes_the_others_when_the_last_delete_fails(
    service, cloud, three, keep_going, left
):
    cloud.refuses_to_delete = {"vm-3"}

    with pytest.raises(RunFailed, match=r'id "c"\): on_teardown raised ConnectionError'):
        carry_out(service, *three, kind="teardown", keep_going=keep_going)

    assert live(cloud) == sorted(stored(service).values()) == left
    assert service.view()["state"] == "open"


def test_keep_going_passes_every_kind_of_failure_and_names_each(service, cloud, three):
    service.seed(unfit="x")
    early, loading = Plug("acme/early"), Plug("acme/loading")
    early.on_teardown(lambda ctx, call_next: 1 / 0)
    loading.on_load(lambda ctx: [][0])
    broken = (
        entry(early, "early"),
        entry(loading, "loading"),
        entry(Plug("acme/p", persisted=int), "unfit"),
    )

    with pytest.raises(RunFailed, match="3 plugs failed") as failure:
        carry_out(service, three[0], *broken, *three[1:], kind="teardown", keep_going=True)

    assert all(f'(id "{id}")' in str(failure.value) for id in ("early", "loading", "unfit"))
    assert (live(cloud), stored(service)) == ([], {("unfit", "acme/p"): "x"})


@pytest.mark.parametrize("keep_going", [False, True])
def test_outer_hooks_do_not_go_on_deleting_after_a_cancel(service, cloud, three, keep_going):
    run, inner = service.start(kind="teardown"), Plug("acme/inner")
    inner.on_teardown(
        lambda ctx, call_next: (call_next(), service.iam.runs.cancel("s", run.run_id))
    )

    with pytest.raises(RunFailed, match="The run was lost"):
        carry_out(service, *three, entry(inner), kind="teardown", run=run, keep_going=keep_going)

    assert len(cloud.live) == 3


@pytest.mark.parametrize("lost_heartbeats", [0, 5])
def test_call_next_raises_in_the_only_plug_of_a_superseded_teardown(
    service, network, lost_heartbeats
):
    plug, deleted, replies = Plug("acme/p"), [], [Response(503, b"")] * lost_heartbeats
    network.on("heartbeat", lambda: replies and replies.pop())

    @plug.on_teardown
    def remove(ctx, call_next):
        service.start(supersede=True)
        call_next()
        deleted.append("vm-1")

    with pytest.raises(RunFailed, match="The run was lost"):
        carry_out(service, entry(plug), kind="teardown", transport=network)

    assert deleted == []


def test_a_run_after_a_teardown_that_failed_halfway_warns_until_a_teardown_succeeds(service, cloud):
    entries = [cloud.entry(id, clears=False) for id in "ab"]
    carry_out(service, *entries)
    cloud.refuses_to_delete = {"vm-1"}
    with pytest.raises(RunFailed):
        carry_out(service, *entries, kind="teardown")

    for _ in range(2):
        result = carry_out(service, *entries)
        assert result.env["VM"] not in live(cloud)
        assert '(id "b"): a teardown began and did not finish' in result.warnings[1]

    cloud.refuses_to_delete = set()
    carry_out(service, *entries, kind="teardown")
    assert carry_out(service, *entries).warnings == []


def test_a_teardown_that_failed_before_any_delete_marks_no_record(service, cloud, three):
    loading = Plug("acme/loading")
    loading.on_load(lambda ctx: 1 / 0)
    with pytest.raises(RunFailed):
        carry_out(service, *three, entry(loading), kind="teardown")

    assert carry_out(service, *three).warnings == []


@pytest.mark.parametrize("clears", [True, False])
def test_only_tears_down_one_entry_and_leaves_the_session_as_it_is(service, cloud, three, clears):
    before = service.iam.sessions.list().sessions[0]

    result = carry_out(service, cloud.entry("b", clears=clears), kind="teardown", only="b")

    assert live(cloud) == sorted(stored(service).values()) == ["vm-1", "vm-3"]
    assert service.iam.sessions.list().sessions == [before.model_copy(update={"record_count": 2})]
    assert (result.warnings, carry_out(service, three[0], three[2]).warnings) == ([], [])


def test_only_cleans_up_an_orphan_by_its_own_plug_after_the_sessions_teardown(
    service, cloud, three
):
    carry_out(service, three[0], kind="teardown")

    carry_out(service, *three, kind="teardown", only="c")

    assert (live(cloud), orphans(service)) == (["vm-2"], [("b", "acme/vm", "removed")])
    assert service.view()["state"] == "torn_down"


def test_only_refuses_an_id_that_no_entry_has_before_any_run(service, three):
    with pytest.raises(RunFailed, match='No entry has the id "x"'):
        carry_out(service, *three, kind="teardown", only="x")

    assert service.view()["runCount"] == 1


def test_only_warns_if_there_is_nothing_to_remove(service, cloud, three):
    [warning] = carry_out(service, cloud.entry("d"), kind="teardown", only="d").warnings

    assert 'no records of "d"' in warning


@pytest.mark.parametrize("kind", ["session", "teardown"])
def test_strict_names_every_risk_and_changes_nothing(service, cloud, three, kind):
    service.seed(db="br_1", bare=1)
    crashed = service.start()
    crashed.state("markCreating", id="new", plug="acme/vm").ok()
    before = crashed.list().ok()
    crashed.finish("failed").ok()
    entries = (
        entry(cloud.plug(), "renamed", moved_from="a"),
        cloud.entry("b", region="west"),
        dropping(),
        entry(Plug("acme/p", persisted=int), "bare"),
    )

    with pytest.raises(RunFailed, match="Stopped by --strict") as failure:
        carry_out(service, *entries, kind=kind, strict=True)

    assert [risk.partition("(id ")[2] for risk in str(failure.value).split("; ")] == [
        '"c") has an orphan',
        '"new") has an interrupted create',
        '"b") has changed inputs (region)',
        '"db") has a value that on_migrate would drop',
        '"bare") keeps state and has no on_teardown.',
    ]
    assert service.start().list().ok()["revision"] == before["revision"]


def test_strict_lets_a_clean_run_move_and_migrate():
    plug = Plug("acme/p", persisted=int)
    plug.on_migrate(lambda ctx, stored: int(stored))
    plug.on_teardown(lambda ctx, call_next: call_next())
    store = MemoryStateStore([Record(id="old", plug="acme/p", value="1")])

    PlugHarness([Entry(plug, id="new", moved_from="old")], store=store).session(strict=True)

    assert store.records["new"].value == 1
    assert [(each.value, each.why) for each in store.history("new")] == [("1", "migrated")]
