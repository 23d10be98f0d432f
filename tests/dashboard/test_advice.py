"""What a session's page tells an operator to do."""

import pytest

from plugstate_service.procedures import get_session
from tests.dashboard import sessions

TEARDOWN = "plugstate teardown --session s"


@pytest.mark.parametrize("history", ["kept", "expired"])
def test_an_abandoned_session_comes_with_its_teardown(service, site, history):
    sessions.used(service, "s", 31)
    if history == "expired":
        service.stack.database.expire(service.clock.ms)
    service.start(kind="maintenance").finish().ok()

    page = site.session()

    assert ("session" in [row[1] for row in page.rows("runs")]) == (history == "kept")
    assert "This session looks abandoned" in page.text
    assert page.commands == [TEARDOWN]


def test_a_session_in_use_is_not_called_abandoned_for_its_old_records(service, site, monkeypatch):
    monkeypatch.setattr(get_session, "RUNS_SHOWN", 1)
    sessions.used(service, "s", 20)
    service.seed("s")
    service.clock.advance(1)
    service.start(kind="maintenance").finish().ok()

    assert site.session().commands == []


@pytest.mark.parametrize(
    ("failure", "said"),
    [
        (
            {"stage": "on_session", "id": "db", "plug": "<b>", "errorType": "TimeoutError"},
            'on_session failed in plug "<b>" (id "db"): TimeoutError',
        ),
        ({"stage": "agent", "exitStatus": 3}, "the agent failed: exit status 3"),
        ({}, "its runner did not say why"),
    ],
)
def test_a_failed_run_says_why(service, site, failure, said):
    sessions.failed(service, "s", **failure)

    page = site.session()

    assert f" ago: {said}." in page.text
    assert page.rows("runs")[0][2] == f"failed {said}"


def test_an_expired_run_is_explained(service, site):
    with sessions.ago(service, sessions.DAY):
        service.start()

    assert "The last run expired 23h ago: its lease ran out" in site.session().text


@pytest.mark.parametrize("outcome", ["failed", "cancelled", "expired", "superseded"])
def test_an_unfinished_teardown_is_a_leak_with_the_command_to_repeat_it(service, site, outcome):
    sessions.used(service, "s", 1)
    run = service.start(kind="teardown")
    if outcome == "failed":
        run.finish("failed").ok()
    elif outcome == "cancelled":
        service.iam.runs.cancel("s", run.run_id)
    elif outcome == "expired":
        service.clock.advance(sessions.HOUR)
    else:
        service.start(kind="maintenance", supersede=True).finish().ok()

    page = site.session()

    assert site.get(show="leaks").reasons == {"s": f"Teardown {outcome}"}
    assert "resources may be left" in page.text
    assert page.commands == [TEARDOWN]


def test_a_teardown_that_one_plug_failed_can_go_on_without_it(service, site):
    sessions.failed(service, "s", "teardown", stage="on_teardown", id="db", plug="acme/p")

    assert site.session().commands == [TEARDOWN, f"{TEARDOWN} --keep-going"]


@pytest.mark.parametrize(("id", "as_yaml"), [("db", "db"), ("true", '"true"'), ("a: b", '"a: b"')])
def test_keeping_a_renamed_ids_resource_comes_before_deleting_it(service, site, id, as_yaml):
    sessions.with_orphan(service, "s", id)

    text = site.session().text

    assert text.index(f"moved_from: {as_yaml} ") < text.index("entry back") < text.index("delete")
    assert "the move is refused" not in text


def test_a_move_that_would_be_refused_says_so(service, site):
    service.seed(database=1)
    sessions.with_orphan(service, "s", "db")

    assert "If its new id is “database”, that has a record already" in site.session().text


def test_an_interrupted_create_beside_a_record_may_mean_two_resources(service, site):
    sessions.with_interrupted_create(service, "s")
    service.seed(db=1)

    page = site.session()

    assert "there may be two resources" in page.text
    assert page.commands == [
        "plugstate orphans show s db --plug acme/p",
        "plugstate orphans forget s db --plug acme/p --interrupted",
    ]


def test_a_create_that_was_interrupted_again_and_again_is_counted(service, site):
    for _ in range(3):
        sessions.with_interrupted_create(service, "s")

    assert "It was interrupted 3 times" in site.session().text


def test_a_set_aside_value_says_why_and_how_to_see_restore_or_forget_it(service, site):
    sessions.with_set_aside_value(service, "s")
    [aside] = service.iam.sessions.get("s").set_aside

    page = site.session()

    assert "because a migration dropped it" in page.text
    assert f"It is kept until {aside.expires_at:%Y-%m-%d}" in page.text
    assert page.commands == [
        f"plugstate {command} s db --plug acme/p --revision {aside.revision}"
        for command in ("orphans show", "restore", "orphans forget")
    ]


def test_a_healthy_session_keeps_its_commands_folded(service, site):
    run = service.start()
    run.set("db", 1).ok()
    run.set("old", 1).ok()
    run.clear("old").ok()
    run.finish().ok()

    page = site.session()

    assert page.commands == []
    assert page.folded == [
        "plugstate check --session s",
        "plugstate export --session s",
        TEARDOWN,
        "plugstate history s db --plug acme/p",
        "plugstate restore s db --plug acme/p --revision '<N>'",
        f"{TEARDOWN} --only db",
        "plugstate history s old --plug acme/p",
        "plugstate restore s old --plug acme/p --revision '<N>'",
    ]
