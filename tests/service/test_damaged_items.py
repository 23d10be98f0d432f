"""One damaged item is named, and does not stop a procedure for other sessions."""

import pytest

from tests.service.looking import summary
from tests.support.service import on_both_stores

UNREADABLE = {"stage": "state", "id": "db", "plug": "acme/p", "errorType": "state_unreadable"}


@pytest.fixture
def store():
    return "sqlite"


@pytest.fixture(autouse=True)
def sessions(service):
    for session in ("a", "bad", "c"):
        service.seed(session, db=1)


def damage(service, **attributes):
    head = service.table.head("bad") | attributes
    service.table.put({name: value for name, value in head.items() if value})


@pytest.mark.parametrize(
    "attributes",
    [
        {"state": {"S": "nonsense"}},
        {"state": None},
        {"lastRunAt": {"S": "yesterday"}},
        {"lastRunAt": {"N": "9" * 30}},
        {"lastKind": {"S": "nonsense"}},
        {"lastOutcome": {"S": ""}},
        {"manifest": {"S": '[["db","acme/p","x","nonsense"]]'}},
        {"markers": {"S": '[[],[["db","acme/p","run","then"]]]'}},
        {"setAside": {"S": '[["hash",1,"never"]]'}},
        {"run": {"S": '["job","session",1,1,null,false]'}, "lease": {"S": "long"}},
        {"foundUnreadable": {"S": "{}"}},
        {"format": {"N": "2"}},
    ],
    ids=str,
)
def test_a_bad_head_is_named_in_the_list_beside_the_others(service, attributes):
    damage(service, **attributes)

    for filters in ({}, {"state": "open", "idleSince": "2100-01-01T00:00:00Z"}):
        listed = service.post("sessions.list", filters).ok()["sessions"]
        flags = {each["sessionId"]: each["unreadable"] for each in listed}
        assert flags == {"a": False, "bad": True, "c": False}
    assert service.post("sessions.get", {"sessionId": "bad"}).refusal == (422, "state_unreadable")


@pytest.mark.parametrize("labels", ["{", '{"repo":1}'])
def test_a_session_with_bad_labels_is_named_and_new_labels_repair_it(service, labels):
    service.start("bad", labels={"repo": "shop"}).finish().ok()
    [item] = [item for item in service.table.scan() if "labels" in item]
    service.table.put(item | {"labels": {"S": labels}})
    assert (summary(service, "bad").unreadable, summary(service, "bad").labels) == (True, {})

    service.start("bad", labels={"repo": "shop"})

    assert not summary(service, "bad").unreadable


@on_both_stores
@pytest.mark.parametrize(
    ("attributes", "unreadable"),
    [
        ({"keyId": {"N": "1"}}, ["bad"]),
        ({"ttl": {"S": "soon"}, "state": {"S": "nonsense"}}, []),
        ({"key": {"B": b"x"}}, []),
    ],
    ids=["keyId", "ttl", "key"],
)
def test_a_bad_item_is_counted_and_named_by_the_key_procedures(service, attributes, unreadable):
    damage(service, **attributes)
    new = service.kms.create_key()["KeyMetadata"]
    service.stack.deploy({"EnvelopeKeyArn": new["Arn"]})

    status, moved = service.iam.keys.status(), service.iam.keys.rewrap()

    assert (sum(status.sessions_by_key.values()), status.unreadable) == (3, unreadable)
    assert (moved.moved, [each.session_id for each in moved.failed]) == (2, ["bad"])


def test_a_bad_head_is_logged_and_the_other_teardowns_are_swept(service):
    service.sweeps = False
    for session in ("a", "bad", "c"):
        service.tear_down(session)
    damage(service, deletingSince={"S": "then"}, state={"S": "nonsense"})

    assert service.stack.invoke("SweepSchedule", {}) == {"swept": 2, "failed": 1}
    failures = [line for line in service.log_lines() if line.get("message") == "sweep failed"]
    assert [line["session_id"] for line in failures] == ["bad"]


@pytest.mark.parametrize("repair", [lambda run: run.clear("db"), lambda run: run.set("db", 2)])
def test_an_unreadable_record_is_flagged_in_list_and_view_until_it_is_repaired(service, repair):
    def flagged():
        found = summary(service, "bad").found_unreadable
        assert found == service.iam.sessions.get("bad").found_unreadable
        return found and found.id

    service.table.delete(service.table.record("db", session="bad"))
    service.start("bad").post("runs.finish", outcome="failed", failure=UNREADABLE).ok()
    operator = service.start("bad", kind="maintenance")
    operator.clear("another").ok()
    assert flagged() == "db"

    repair(operator).ok()

    assert flagged() is None


def test_a_maybe_deleted_record_shows_in_list_and_view_after_a_later_run(service):
    only = service.start("a", kind="maintenance")
    only.report(tearingDown=[{"id": "db", "plug": "acme/p"}]).ok()
    only.finish("failed").ok()
    service.seed("a", vm=1)

    assert summary(service, "a").maybe_deleted_count == 1
    assert [each["maybeDeleted"] for each in service.view("a")["records"]] == [True, False]


@on_both_stores
def test_every_write_keeps_the_attributes_of_a_later_release(service):
    later = {"newFact": {"S": "x"}, "newBytes": {"B": b"\xff"}}
    service.table.put(service.table.head("a") | later)

    service.seed("a", db=2)
    service.tear_down("a")

    head = service.table.head("a")
    assert later.items() <= head.items()
    assert not {"run", "key", "teardown", "records"} & head.keys()
