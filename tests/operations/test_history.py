"""Earlier and set-aside values: seeing them, restoring them and forgetting them."""

import json
import re

import click
import pytest

from tests.support.plugs import orphans, stored

DB = ("db", "acme/db")


def versions(cli, line="history s db"):
    return json.loads(cli(f"{line} --json").out)["versions"]


def set_aside(service, value, plug="acme/db"):
    run = service.start()
    run.set("db", value, plug).ok()
    revision = run.clear("db", plug, why="dropped").ok()["revision"]
    run.finish().ok()
    return revision


def test_a_restored_value_swaps_places_with_the_current_one(cli, service):
    for value in ("first", "second", "third"):
        service.seed(plug="acme/db", db=value)
    second, first = versions(cli)

    done = cli(f"restore s db --revision {first['revision']}")

    assert (list(first), second["value"]) == (["revision", "value", "at", "why"], "second")
    assert stored(service) == {DB: "first"}
    assert re.search(r'WHY +VALUE\n.* inputs_changed +"third"\n', cli("history s db").out)
    assert "is set aside" in done.err
    assert "may be deleted already" in done.err


def test_a_value_torn_down_in_the_wrong_region_is_restored_with_its_inputs(cli, service):
    cli("run --session s")
    cli.set_up(db="db", region="west")
    cli("teardown --session s")
    view = cli("sessions show s").out
    listed = cli("sessions list --with-set-aside").out

    done = cli(re.search(r"plugstate (restore .*)", view)[1])

    assert re.search(r"\ns +torn_down .* 1\n", listed)
    assert "plugstate teardown --session s" in done.err
    assert (stored(service), service.view()["setAside"]) == ({DB: {"name": "db-s"}}, [])
    assert "inputs have changed: region" in cli("check --session s").out
    assert cli("sessions list --with-set-aside").out == ""


def test_a_forgotten_record_is_restored_without_naming_its_plug(cli, service):
    service.seed(plug="acme/db", db="precious")
    cli("orphans forget s db --yes")

    cli(f"restore s db --revision {versions(cli)[0]['revision']}")

    assert stored(service) == {DB: "precious"}


def test_a_moved_record_is_restored_at_its_new_id(cli, service):
    service.seed(plug="acme/db", db={"old": "x"})
    cli("run --session s")
    cli.set_up(database="db", more="moved_from: db")
    cli("run --session s")

    cli(f"restore s database --revision {versions(cli, 'history s database')[0]['revision']}")

    assert stored(service) == {("database", "acme/db"): {"old": "x"}}


def test_a_plug_must_be_named_only_where_several_can_be_meant(cli, service):
    old = set_aside(service, "old", "acme/old")
    service.seed(plug="acme/db", db="live")
    assert [each["value"] for each in versions(cli)] == ["old"]
    assert cli("orphans show s db").out == '"live"\n'

    service.seed(plug="acme/db", db="newer")
    assert "Pick one with --plug" in cli("history s db", status=1).err
    assert "is now an orphan" in cli(f"restore s db --revision {old}").err
    assert stored(service) == {DB: "newer", ("db", "acme/old"): "old"}


def test_a_restored_orphan_is_still_an_orphan(cli, service):
    service.seed(plug="acme/db", db=1)
    service.seed(plug="acme/db", db=2)
    service.tear_down(orphans=[(*DB, "removed")])

    cli(f"restore s db --revision {versions(cli)[0]['revision']}")

    assert (stored(service), orphans(service)) == ({DB: 1}, [(*DB, "removed")])


def test_an_unknown_revision_or_id_changes_nothing_and_fails_no_run(cli, service):
    revision = set_aside(service, 1)

    assert f"It has {revision}." in cli("restore s db --revision 99", status=1).err
    assert "has no earlier value" in cli("restore s typo --revision 1", status=1).err
    assert versions(cli, "history s typo") == []
    assert {run["outcome"] for run in service.view()["runs"]} == {"succeeded"}


@pytest.mark.parametrize(
    "line",
    ["history x db", "restore x db --revision 1", "export --session x", "check --session x"],
)
def test_a_mistyped_session_is_not_made(cli, service, line):
    assert 'no session "x"' in cli(line, status=1).err
    assert service.iam.sessions.list().sessions == []


def test_set_aside_values_are_shown_and_forgotten(cli, service):
    older, _ = set_aside(service, "older"), set_aside(service, "newer")

    shown = cli("orphans show s db")
    assert (shown.out, f"--revision {older}" in shown.err) == ('"newer"\n', True)
    assert cli(f"orphans show s db --revision {older}").out == '"older"\n'
    assert "forgot 2 set-aside values" in cli("orphans forget s db", input="y\n").err
    assert service.view()["setAside"] == []


def test_forgetting_a_set_aside_value_leaves_the_live_record(cli, service):
    revision = set_aside(service, "dropped")
    service.seed(plug="acme/db", db="live")

    assert f"--revision {revision}" in cli("orphans forget s db", input="n\n", status=1).err
    cli("orphans forget s db --revision 99 --yes", status=1)
    cli(f"orphans forget s db --revision {revision} --yes")

    assert (stored(service), service.view()["setAside"]) == ({DB: "live"}, [])


def test_answering_no_leaves_no_failed_run(cli, service):
    service.seed(plug="acme/db", db=1)

    cli("orphans forget s db", input="n\n", status=1)

    assert {run["outcome"] for run in service.view()["runs"]} == {"succeeded"}
    assert stored(service) == {DB: 1}


def test_a_run_can_start_while_forget_asks_and_what_it_stores_is_kept(cli, service, monkeypatch):
    service.seed(plug="acme/db", db=1)
    monkeypatch.setattr(click, "confirm", lambda *_, **__: service.seed(plug="acme/db", db=2))

    assert "changed meanwhile" in cli("orphans forget s db", status=1).err
    assert stored(service) == {DB: 2}
