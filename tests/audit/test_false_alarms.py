"""An audit never calls a resource unrecorded, or a record missing, because of when it looked."""

import json

import pytest

from plugstate._client.transport import Response
from tests.audit.conftest import PLUG


@pytest.fixture(autouse=True)
def a_healthy_session(stage):
    stage.create("healthy", "db-0")


def begin_create(stage, *, announced, session="s"):
    run = stage.service.start(session)
    if announced:
        run.state("markCreating", id="db", plug=PLUG).ok()
    stage.live.add("db-1")
    return run


@pytest.mark.parametrize("announced", [True, False])
def test_a_create_that_is_under_way_is_waited_for_and_no_longer(stage, announced):
    run = begin_create(stage, announced=announced)
    stage.after_waiting[3] = lambda: stage.store(run, "db-1")

    assert stage.findings(status=0) == []
    assert stage.waited < 5


def test_a_second_create_without_a_marker_is_waited_for(stage):
    stage.create("s", "db-2")
    run = begin_create(stage, announced=False)
    stage.after_waiting[50] = lambda: stage.store(run, ["db-1", "db-2"])

    assert stage.findings(status=0) == []


@pytest.mark.parametrize("announced", [True, False])
@pytest.mark.parametrize("skew", [-7200, 7200])
def test_a_create_that_outlasts_the_minute_is_undecided_whatever_the_clocks_say(
    stage, announced, skew
):
    stage.service.clock.advance(skew)
    run = begin_create(stage, announced=announced)

    assert stage.findings(status=3) == [("undecided", "db-1")]
    assert stage.waited == 60
    assert f"plugstate runs cancel --session s --run-id {run.run_id}" in stage.said


def test_an_announced_create_is_undecided_also_in_a_session_that_has_a_record(stage):
    stage.seed("s", "deleted by its plug")
    begin_create(stage, announced=True)

    assert stage.findings(status=3) == [("undecided", "db-1")]


def test_a_create_whose_run_ends_during_the_wait_is_unrecorded(stage):
    begin_create(stage, announced=True)
    stage.after_waiting[10] = lambda: stage.service.clock.advance(901)

    assert stage.findings(status=1) == [("unrecorded", "db-1")]
    assert 'an interrupted create of this plug: "s"' in stage.said


def test_runs_that_have_their_record_or_use_other_plugs_do_not_hide_a_leak(stage):
    stage.service.start("healthy")
    stage.service.start("another project").set("queue", "q-1", "acme/queue").ok()
    stage.live.add("leaked")

    assert stage.findings(status=1) == [("unrecorded", "leaked")]


def test_a_superseded_runs_resource_is_left_to_the_run_that_adopts_it(stage):
    begin_create(stage, announced=True)
    newer = stage.service.start("s", supersede=True)
    stage.after_waiting[5] = lambda: stage.store(newer, "db-1")

    assert stage.findings(status=0) == []


def test_a_session_that_is_torn_down_or_begins_between_the_lists_is_no_finding(stage):
    stage.create("ending", "db-1")

    def meanwhile():
        stage.tear_down("ending", "db-1")
        stage.create("beginning", "db-2")

    stage.after_list[1] = meanwhile

    assert stage.findings(status=0) == []


def test_a_session_whose_whole_life_falls_between_the_lists_is_not_missing(stage):
    stage.after_list[1] = lambda: stage.create("brief", "db-1")
    stage.before_list[2] = lambda: stage.tear_down("brief", "db-1")

    assert stage.findings(status=0) == []


def test_a_resource_that_is_recorded_and_torn_down_during_the_wait_is_no_finding(stage):
    run = begin_create(stage, announced=True)

    def the_rest_of_its_life():
        stage.store(run, "db-1")
        run.finish().ok()
        stage.tear_down("s", "db-1")

    stage.after_waiting[1] = the_rest_of_its_life

    assert stage.findings(status=0) == []


def test_a_resource_that_is_made_again_under_the_same_name_is_no_finding(stage):
    stage.create("s", "db-1")
    stage.after_list[1] = lambda: stage.tear_down("s", "db-1")
    stage.before_list[2] = lambda: stage.create("s", "db-1")

    assert stage.findings(status=0) == []


def test_a_record_whose_resource_is_being_replaced_is_not_missing(stage):
    stage.seed("s", "deleted by its plug")
    run = stage.service.start("s")
    stage.after_waiting[1] = lambda: (stage.live.add("db-1"), stage.store(run, "db-1"))

    assert stage.findings(status=0) == []


def test_a_session_that_the_index_does_not_show_yet_is_still_read(stage):
    stale = stage.service.post("sessions.list", {}).body
    stage.create("new", "db-1")
    stage.is_local = False

    def lagging(url, headers, body):
        if url.endswith("/sessions.list") and stage.waited < 1:
            return Response(200, stale)
        return stage.service.transport(url, headers, body)

    stage.transport = lagging

    assert stage.findings(status=0) == []


def test_a_plug_that_lists_names_and_stores_arns_gets_advice_and_no_alarm(stage):
    stage.tear_down("healthy", "db-0")
    stage.live.add("db-1")
    stage.seed("s", "arn:aws:rds:db-1")

    assert stage.findings(status=3) == [("undecided", "db-1")]
    assert "may list names and store ARNs" in stage.said


@pytest.mark.parametrize(
    ("plug", "refused", "state", "status"),
    [
        (PLUG, ".plugState.list", "undecided", 3),
        ("acme/other", ".plugState.list", "unrecorded", 1),
        ("acme/other", (".plugState.list", "sessions.get"), "undecided", 3),
    ],
)
def test_an_unreadable_session_leaves_undecided_what_it_may_hold(
    stage, plug, refused, state, status
):
    stage.live.add("db-1")
    stage.seed("damaged", "db-1", plug=plug)
    refusal = json.dumps({"error": {"code": "state_unreadable", "message": "Altered."}}).encode()

    def damaged(url, headers, body):
        if url.endswith(refused) and b"damaged" in body:
            return Response(422, refusal)
        return stage.service.transport(url, headers, body)

    stage.transport = damaged

    assert stage.findings(status=status) == [(state, "db-1")]
    assert ('session "damaged" is unreadable' in stage.said) == (state == "undecided")
