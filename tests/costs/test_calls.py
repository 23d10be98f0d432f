"""Every AWS call is billed and waited for, so each procedure's calls are held here."""

import pytest

from tests.support.aws import operations


@pytest.fixture
def run(service):
    """A later run of a session of ten records. Every function it calls knows the signing secret."""
    service.seed(**{f"id{number}": number for number in range(10)})
    earlier = service.start()
    for answer in (earlier.list(), earlier.heartbeat(), earlier.clear("none"), earlier.report()):
        answer.ok()
    earlier.finish().ok()
    return service.start()


@pytest.fixture
def calls_of(service):
    def calls_of(act):
        with service.aws.recording() as calls:
            act()
        return operations(calls)

    return calls_of


def test_a_list_is_one_query_and_one_decrypt_whatever_the_number_of_records(run, calls_of):
    assert calls_of(lambda: run.list().ok()) == ["Query", "Decrypt"]


def test_a_second_list_of_a_run_does_not_call_kms(run, calls_of):
    run.list().ok()
    assert calls_of(lambda: run.list().ok()) == ["Query"]


def test_a_list_of_an_empty_session_does_not_call_kms(service, run, calls_of):
    empty = service.start("empty")
    assert calls_of(lambda: empty.list().ok()) == ["Query"]


def test_a_runs_first_set_reads_the_head_and_unwraps_the_key(run, calls_of):
    assert calls_of(lambda: run.set("new", 1).ok()) == ["GetItem", "Decrypt", "TransactWriteItems"]


def test_a_sessions_first_set_makes_the_key_and_does_not_unwrap_it(service, run, calls_of):
    new = service.start("new")
    calls = calls_of(lambda: (new.set("a", 1).ok(), new.set("b", 2).ok()))
    assert calls == ["GetItem", "GenerateDataKey", "TransactWriteItems", "TransactWriteItems"]


def test_a_further_set_is_one_transaction(run, calls_of):
    run.set("id0", 1).ok()
    assert calls_of(lambda: run.set("new", 1).ok()) == ["TransactWriteItems"]


def test_an_overwrite_costs_one_more_read_and_one_more_item(service, run):
    def cost(id):
        with service.aws.recording() as calls:
            run.set(id, service.clock.now()).ok()
        service.clock.advance(1)
        return operations(calls), len(calls[-1].params["TransactItems"])

    run.set("warm", 1).ok()
    assert cost("new") == (["TransactWriteItems"], 2)
    for _ in range(7):  # A full history is overwritten in place.
        assert cost("new") == (["GetItem", "TransactWriteItems"], 3)


def test_a_history_is_two_reads_and_one_decrypt(run, calls_of):
    for value in "abc":
        run.set("id0", value).ok()
    run.state("history", id="none", plug="acme/p").ok()
    calls = calls_of(lambda: run.state("history", id="id0", plug="acme/p").ok())
    assert calls == ["GetItem", "TransactGetItems", "Decrypt"]


def test_a_set_after_a_heartbeat_is_refused_once_and_reads_again(run, calls_of):
    run.set("id0", 1).ok()
    run.heartbeat().ok()
    calls = calls_of(lambda: run.set("new", 1).ok())
    assert calls == ["TransactWriteItems", "GetItem", "TransactWriteItems"]


def test_an_expected_revision_spares_the_transaction_on_an_outdated_head(run, calls_of):
    run.set("id0", 1).ok()
    revision = run.clear("id1").ok()["revision"]
    calls = calls_of(lambda: run.set("new", 1, expectedRevision=revision).ok())
    assert calls == ["GetItem", "TransactWriteItems"]


def test_a_clear_does_not_call_kms(run, calls_of):
    assert calls_of(lambda: run.clear("id0").ok()) == ["GetItem", "GetItem", "TransactWriteItems"]


def test_a_write_of_the_head_alone_is_not_a_transaction(run, calls_of):
    assert calls_of(lambda: run.heartbeat().ok()) == ["GetItem", "PutItem"]
    assert calls_of(lambda: run.report().ok()) == ["GetItem", "PutItem"]


def test_a_finish_is_one_read_and_one_transaction(run, calls_of):
    assert calls_of(lambda: run.finish().ok()) == ["GetItem", "TransactWriteItems"]


def test_a_start_reads_the_history_only_for_a_run_id_of_the_callers(service, run, calls_of):
    run.finish().ok()
    assert calls_of(lambda: service.start("new")) == ["GetItem", "TransactWriteItems"]
    calls = calls_of(lambda: service.start(runId="mine"))
    assert calls == ["GetItem", "TransactGetItems", "TransactWriteItems"]


def test_the_signing_secret_is_derived_once_per_environment(service, run, calls_of):
    service.stack.deploy({})
    calls = calls_of(lambda: [run.heartbeat().ok() for _ in range(3)])
    assert calls.count("GenerateMac") == 1


def test_a_forged_token_costs_no_call(service, run, calls_of):
    forged = run.token[:-43] + "A" * 43

    def list_with_it():
        answer = service.post("sessions.plugState.list", {"sessionId": "s"}, forged)
        assert answer.refusal == (401, "unauthorized")

    assert calls_of(list_with_it) == []


def test_the_session_view_is_one_query_unless_it_must_name_a_cleared_record(service, run, calls_of):
    run.set("id0", "newer").ok()
    assert calls_of(service.view) == ["Query"]
    run.clear("id0").ok()
    assert calls_of(service.view) == ["Query", "Query"]


def test_a_list_reads_no_past_run_and_no_earlier_value(service, run):
    run.set("id0", "newer").ok()
    run.set("id1", "newer", why="inputs_changed").ok()
    read = []
    service.dynamodb.meta.events.register(
        "after-call.dynamodb.Query", lambda parsed, **_: read.extend(parsed["Items"])
    )
    run.list().ok()
    assert [item["sk"]["S"].partition("#")[0] for item in read] == ["head"] + 10 * ["record"]
