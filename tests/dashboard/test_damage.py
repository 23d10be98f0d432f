"""The pages show all that the service knows to be wrong, and agree with each other."""

import pytest

from tests.dashboard import sessions
from tests.support.service import URL

FORGET = "plugstate orphans forget s db --plug acme/p"
COMMIT = "c0ffee" * 6 + "1234"


def test_a_record_whose_item_is_gone_is_named_with_the_command_to_forget_it(service, site):
    service.seed(db=1, cache=2)
    service.table.delete(service.table.record("db"))

    page = site.session()

    assert "Unreadable state" in page.text
    assert [each for each in page.commands if "forget" in each] == [FORGET]


@pytest.mark.parametrize("kind", ["session", "maintenance"])
def test_a_run_that_could_not_read_a_record_flags_both_pages(service, site, kind):
    service.seed(db=1)
    failure = {"stage": "state", "id": "db", "plug": "acme/p", "errorType": "state_unreadable"}
    sessions.failed(service, "s", kind, **failure)

    assert site.get(show="leaks").reasons["s"].startswith("Unreadable state")
    assert FORGET in site.session().commands


def test_a_damaged_head_is_named_and_the_other_sessions_are_listed(service, site):
    service.seed("bad")
    service.seed("good")
    service.table.put({**service.table.head("bad"), "state": {"S": "nonsense"}})

    assert site.get().reasons == {"bad": "Unreadable session", "good": ""}


@pytest.mark.parametrize("kind", ["maintenance", "teardown"])
def test_a_record_is_flagged_for_as_long_as_its_resource_may_be_deleted(service, site, kind):
    service.seed(db=1, cache=2)
    run = service.start(kind=kind)
    run.report(tearingDown=[{"id": "db", "plug": "acme/p"}]).ok()
    run.finish("failed").ok()
    service.clock.advance(1)
    service.seed()

    assert site.get().reasons == {"s": "1 resource may be deleted"}
    assert site.session().commands == ["plugstate teardown --session s --only db"]


def test_a_teardown_that_is_under_way_is_not_flagged(service, site):
    service.seed(db=1)
    service.start(kind="teardown").report().ok()

    assert site.get().reasons == {"s": ""}


def test_list_and_page_agree_on_a_teardown_that_failed_before_the_oldest_kept_run(service, site):
    with sessions.ago(service, 44 * sessions.DAY):
        sessions.failed(service, "s", "teardown")
    service.stack.database.expire(service.clock.ms)

    page = site.session()

    assert page.rows("runs") == []
    assert site.get().reasons == {"s": "Teardown failed"}
    assert "Teardown failed" in page.text
    assert page.commands == ["plugstate teardown --session s"]


@pytest.mark.parametrize("has_record", [False, True])
def test_restoring_over_a_live_record_comes_with_a_warning(service, site, has_record):
    sessions.with_set_aside_value(service, "s")
    if has_record:
        service.seed(db=1)

    assert ("This id has a record again" in site.session().text) == has_record


def test_records_stored_after_a_teardown_need_their_inputs_put_back_first(service, site):
    sessions.written_after_teardown(service, "s")

    assert "put those back in blaise.yml first" in site.session().text


def test_a_session_shows_who_ran_it_and_from_which_commit(service, site):
    service.start(origin={"commit": COMMIT, "file": "<b>/blaise.yml"}).finish().ok()
    [run] = service.iam.sessions.get("s").runs

    page = site.session()

    assert page.text.count(f"<b>/blaise.yml at commit {COMMIT}") == 2
    assert run.started_by in page.rows("runs")[0][0]


def test_the_list_offers_an_audit_of_every_session_whatever_the_filter(service, site):
    sessions.used(service, "s", repo="shop")

    for query in ({}, {"label": "repo=shop"}, {"search": "s"}):
        assert site.get(**query).command("audit") == "plugstate audit"


def test_at_a_scopes_url_the_pages_show_that_scope_alone(service, serve):
    url = f"{URL}/scopes/shop"
    site = serve(["--url", url], url=url)
    service.seed("blog/1")
    assert site.get().commands == [f"plugstate run --session shop/demo --url {url}"]

    service.seed("shop/1")
    foreign = site.session("blog/1")

    assert site.get().ids == ["shop/1"]
    assert (foreign.status, 'begins with "shop/"' in foreign.text) == (403, True)
    assert "renew them" not in foreign.text
