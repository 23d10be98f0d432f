"""What an audit finds when nothing changes meanwhile, and how it says so."""

import json
from collections import Counter

import pytest

from tests.audit.conftest import PLUG, SOURCE


@pytest.fixture(autouse=True)
def a_healthy_session(stage):
    stage.create("healthy", "db-0")


def test_an_audit_that_agrees_makes_two_requests_a_session_and_neither_writes_nor_waits(stage):
    stage.create("running", "db-1")
    stage.service.start("running")
    stage.create("gone", "db-2")
    stage.tear_down("gone", "db-2")
    before = [stage.service.view(each) for each in ("healthy", "running")]

    done = stage.audit(status=0)

    assert done.out == ""
    assert "the stack at http://localhost, which has 3 sessions: no finding." in done.err
    assert Counter(stage.requests) == {
        "sessions.list": 1,
        "runs.start": 2,
        "sessions.plugState.list": 2,
    }
    assert (stage.lists, stage.waited) == (2, 0)
    assert [stage.service.view(each) for each in ("healthy", "running")] == before


def test_json_has_one_line_for_each_finding_and_nothing_else(stage):
    (stage.folder / "db.py").write_text(SOURCE.replace("    return", "    print('hi')\n    return"))
    stage.live.add("leaked")
    stage.seed("pr-42", {"name": "dropped"})

    done = stage.audit("--json", status=1)

    assert list(map(json.loads, done.out.splitlines())) == [
        {"state": "unrecorded", "id": "db", "plug": PLUG, "resource": "leaked"},
        {"state": "missing", "id": "db", "plug": PLUG, "sessionId": "pr-42"},
    ]
    assert "dropped" not in done.err
    assert stage.waited == 0


def test_an_id_is_recorded_wherever_it_stands_in_a_value_of_that_plug(stage):
    stage.live |= {"deep", "key", "17", "orphan", "displaced", "part", "True", "of-another-plug"}
    run = stage.service.start("s")
    stage.store(run, {"a": [{"b": "deep"}], "key": True, "n": 17, "arn": "arn:part"})
    stage.store(run, "orphan", id="old")
    stage.store(run, "displaced", id="taken")
    stage.store(run, "of-another-plug", id="taken", plug="acme/other")
    run.report(("old", PLUG, "removed"), ("taken", PLUG, "replaced")).ok()
    run.finish().ok()

    unrecorded = ["True", "of-another-plug", "part"]
    assert stage.findings(status=1) == [("unrecorded", each) for each in unrecorded]


def test_a_record_is_missing_only_if_its_resource_should_be_in_the_list(stage):
    stage.seed("dropped", {"name": "db-1"})
    stage.seed("other inputs", "db-2", inputs={"region": "west"})
    stage.seed("unknown inputs", "db-3", inputs=None)
    stage.seed("no id", {"name": None, "ready": True})
    stage.seed("another entry", "db-4", id="old")
    stage.seed("one of two is left", ["db-0", "db-5"])
    for session, kind in (("in teardown", "teardown"), ("in teardown --only", "maintenance")):
        stage.seed(session, "db-6")
        stage.service.start(session, kind=kind).report(tearingDown=[{"id": "db", "plug": PLUG}])
    stage.seed("failed teardown", "db-7")
    failed = stage.service.start("failed teardown", kind="teardown")
    failed.report().ok()
    failed.finish("failed").ok()
    stage.seed("not swept yet", "db-8")
    stage.service.sweeps = False
    stage.service.tear_down("not swept yet")

    assert stage.findings(status=1) == [("missing", "dropped"), ("missing", "failed teardown")]


def test_the_likely_sessions_are_those_with_an_interrupted_create_or_a_set_aside_value(stage):
    stage.live.add("leaked")
    for session, plug in (("crashed", PLUG), ("unrelated", "acme/other")):
        run = stage.service.start(session)
        run.state("markCreating", id="db", plug=plug).ok()
        run.finish("failed").ok()
    run = stage.service.start("migrated")
    stage.store(run, "leaked")
    run.clear("db", PLUG, why="dropped").ok()
    run.finish().ok()

    assert stage.findings(status=1) == [("unrecorded", "leaked")]
    assert 'an interrupted create of this plug: "crashed".' in stage.said
    assert 'a set-aside value of this plug: "migrated".' in stage.said


def test_the_suggested_import_takes_nothing_from_another_sessions_value(stage):
    stage.tear_down("healthy", "db-0")
    stage.live |= {"db-1", "leaked"}
    stage.seed("s", {"name": "db-1", "disk": "disk-in-use", "note": None})

    said = stage.audit(status=1).err

    assert """--value '{"name": "leaked", "disk": ..., "note": null}'""" in said
    assert "disk-in-use" not in said


def test_two_entries_of_one_plug_share_their_records_and_name_a_leak_once(stage):
    stage.set_up(db="db", replica="db")
    stage.live |= {"db-1", "leaked"}
    stage.seed("s", "db-1", id="replica")

    assert stage.findings(status=1) == [("unrecorded", "leaked")]
    assert stage.findings("--only", "replica", status=1) == [("unrecorded", "leaked")]


def test_an_entry_without_on_list_is_named_and_is_no_finding(stage):
    (stage.folder / "plain.py").write_text(SOURCE.partition("@plug")[0].replace("/db", "/plain"))
    stage.set_up(db="db", plain="plain")

    assert '(id "plain") is not audited: it has no on_list.' in stage.audit(status=0).err


def test_an_audit_that_cannot_begin_does_not_exit_as_for_a_finding(stage):
    assert 'one of: "db"' in stage.audit("--only", "bd", status=3).err
    assert "other.yml" in stage.audit("-f", "other.yml", status=3).err


def test_a_record_that_has_not_moved_yet_is_missing_under_its_own_id(stage):
    stage.create("kept", "db-1")
    stage.seed("s", {"name": "db-2"}, id="old")
    entry = "{id: db, moved_from: old, use: ./db.py, with: {region: east}}"
    (stage.folder / "blaise.yml").write_text(f"setup: [{entry}]")

    assert "orphans forget s old " in stage.audit(status=1).err


def test_a_record_can_be_missing_although_an_input_has_become_secret_since(stage):
    stage.create("kept", "db-1")
    stage.seed("s", {"name": "db-2"}, inputs=stage.digests | {"token": "digest"})
    inputs = "class Inputs(BaseModel):\n    region: str\n    token: SecretStr = SecretStr('t')\n"
    source = f"from pydantic import BaseModel, SecretStr\n{inputs}{SOURCE}"
    (stage.folder / "secret.py").write_text(source.replace("dict[str, str]", "Inputs"))
    stage.set_up(db="secret")

    assert stage.findings(status=1) == [("missing", "s")]


def test_a_providers_id_stays_text_on_one_row(stage):
    stage.live.add("a\nmissing\x1b[2J\u202e")

    done = stage.audit(status=1)

    _, row = done.out.splitlines()
    assert row.split() == ["unrecorded", "db", PLUG, r'"a\nmissing\u001b[2J\u202e"', "-"]
    assert done.err.replace("\n", "").isprintable()


def test_a_stack_that_cannot_be_read_is_not_taken_for_a_finding(stage, no_pauses):
    def refuse(*request):
        raise ConnectionRefusedError

    stage.transport = refuse

    assert stage.findings(status=3) == []
    assert "nothing was judged" in stage.said
