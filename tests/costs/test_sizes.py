"""DynamoDB bills a write by the kilobyte, and again for each index entry that it changes."""

import pytest

from bench.billing import WRAPPED_KEY_BYTES, WRITE_UNIT_BYTES, index_entries, item_bytes
from bench.workloads import RUN_ID, RUNNER_ID, SESSION_ID, TYPICAL


@pytest.fixture
def run(service):
    run = service.start(SESSION_ID, runId=RUN_ID, origin={"commit": "a" * 64, "file": "x" * 512})
    run.heartbeat(runnerId=RUNNER_ID).ok()
    for id, plug, value in TYPICAL.records():
        run.set(id, value, plug).ok()
    return run


def test_a_head_of_ten_records_is_one_write_unit_whatever_its_runs_origin(service, run):
    head = service.table.head(SESSION_ID)
    assert head["records"] == {"N": "10"}
    as_on_aws = head | {"key": {"B": bytes(WRAPPED_KEY_BYTES)}}
    assert item_bytes(as_on_aws) <= WRITE_UNIT_BYTES


def test_a_record_of_800_bytes_is_one_write_unit(service, run):
    run.set("db", "x" * 798, "acme/db-branch").ok()
    assert item_bytes(service.table.record("db", "acme/db-branch", SESSION_ID)) <= WRITE_UNIT_BYTES


def test_a_set_of_an_existing_record_changes_nothing_in_an_index(service, run):
    before = service.table.head(SESSION_ID)
    service.clock.advance(1)
    run.set("db", "another value", "acme/db-branch").ok()
    after = service.table.head(SESSION_ID)
    assert after != before
    assert index_entries(after).keys() == {"sessions"}
    assert index_entries(after) == index_entries(before)


def test_only_heads_are_in_an_index(service, run):
    run.finish().ok()
    service.start(SESSION_ID, labels={"repository": "acme/shop"})
    indexed = [item["sk"]["S"] for item in service.table.scan() if index_entries(item)]
    assert indexed == ["head"]
