"""The minute of an upgrade in which some functions, or halves of one, are still a release's."""

import random
from types import SimpleNamespace

import pytest

from plugstate._contract.procedures import PROCEDURES
from tests.compat.release import only_release
from tests.deploy.deployment import FUNCTIONS, made
from tests.deploy.runtime import artefacts_serving
from tests.deploy.tour import PLUG
from tests.proof.catalogue import good_request

pytestmark = pytest.mark.slow


def build_with_zips(folder, *packages):
    """Today's layer, under zips of these packages. A zip comes first on the search path."""
    (folder / "SdkLayer").symlink_to(made("for-tests/SdkLayer"))
    for function in FUNCTIONS:
        (folder / function).mkdir()
        for package in packages:
            (folder / function / package.name).symlink_to(package)
    return folder


@only_release("1.0")
def test_a_function_with_the_new_layer_and_its_released_zip_serves(service, release, tmp_path):
    """This is what layers/sdk/upgrade_bridge.py is for."""
    build = build_with_zips(tmp_path, release.folder / "functions/plugstate_functions")
    run = service.start()
    with artefacts_serving(service, build):
        run.set("a", 1).ok()
    assert run.values() == {"a": 1}


@pytest.fixture
def functions(service, release, tmp_path):
    """A release's and today's, on one table. Each is what `service.stack.invoke` can be."""
    sdk = release.folder / "layers/sdk"
    handlers = release.folder / "functions/plugstate_functions"
    build = build_with_zips(tmp_path, handlers, sdk / "plugstate", sdk / "plugstate_service")
    todays = service.stack.invoke
    with artefacts_serving(service, build):
        yield SimpleNamespace(released=service.stack.invoke, todays=todays)


def test_a_released_runner_may_reach_either_release_with_any_call(service, functions):
    choose = random.Random(1).choice
    both = [functions.released, functions.todays]
    service.stack.invoke = lambda function, event: choose(both)(function, event)
    for session in map(str, range(8)):
        run = service.start(session)
        run.state("markCreating", id="lost", plug=PLUG).ok()
        for value in (1, 2, 3):
            for id in ("a", "cleared", "orphan"):
                run.set(id, value).ok()
            run.heartbeat().ok()
        run.clear("cleared").ok()
        run.state("move", id="moved", fromId="a", plug=PLUG).ok()
        run.finish("failed").ok()

        run = service.start(session, kind="teardown")
        assert run.values() == {"moved": 3, "orphan": 3}
        run.report(("orphan", PLUG, "removed")).ok()
        run.finish().ok()

        view = service.view(session)
        assert view["state"] == "torn_down"
        assert [each["id"] for each in view["records"] + view["interrupted"]] == ["orphan", "lost"]


@only_release("1.0")
def test_after_a_rollback_to_1_0_every_record_opens_but_the_history_is_lost(service, functions):
    service.stack.invoke = functions.todays
    run = service.start()
    for value in (1, 2):
        run.set("a", value, inputs={"region": "0" * 16}).ok()
    run.set("dropped", 1).ok()
    run.clear("dropped", why="dropped").ok()
    run.post("runs.finish", outcome="failed", failure={"stage": "agent"}).ok()

    service.stack.invoke = functions.released
    assert [each["id"] for each in service.view()["records"]] == ["a"]
    run = service.start()
    assert run.values() == {"a": 2}

    service.stack.invoke = functions.todays
    assert run.values() == {"a": 2}
    assert run.state("history", id="a", plug=PLUG).ok()["versions"] == []
    assert service.view()["setAside"] == []


@only_release("1.1")
def test_after_a_rollback_to_1_1_every_record_and_its_history_open(service, functions):
    service.stack.invoke = functions.todays
    run = service.start(origin={"commit": "a" * 40, "file": "blaise.yml"})
    for value in (1, 2):
        run.set("a", value).ok()

    service.stack.invoke = functions.released
    run.set("a", 3).ok()
    run.finish().ok()
    assert [each["id"] for each in service.view()["records"]] == ["a"]
    run = service.start()

    for service.stack.invoke in (functions.released, functions.todays):
        assert run.values() == {"a": 3}
        versions = run.state("history", id="a", plug=PLUG).ok()["versions"]
        assert [each["value"] for each in versions] == [2, 1]


def test_a_released_function_refuses_a_read_only_token(service, functions, release):
    service.stack.invoke = functions.todays
    service.start().set("a", 1).ok()  # Its run stays active.
    reader = service.start(readOnly=True)
    assert reader.values() == {"a": 1}
    before = service.table.scan()

    service.stack.invoke = functions.released
    served = [name for name in PROCEDURES if f"/v1/{name}" in release.openapi["paths"]]
    requests = {name: good_request(name, reader, 2) for name in served}
    refusals = {
        name: service.post(name, body, token).refusal
        for name, (body, token) in requests.items()
        if token
    }

    assert "sessions.plugState.set" in refusals
    assert set(refusals.values()) == {(401, "unauthorized")}, refusals
    assert service.table.scan() == before


def test_a_released_function_does_not_take_a_read_only_start_for_a_real_one(service, functions):
    refused = service.post("runs.start", {"sessionId": "s", "readOnly": True})
    assert (refused.refusal, service.table.scan()) == ((400, "invalid_request"), [])
