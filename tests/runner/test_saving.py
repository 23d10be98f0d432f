"""An id that was handed to `set` is stored or saved, and the advice for a saved one works."""

import json
import threading
from contextlib import suppress
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel, model_serializer

from plugstate import Plug, RunFailed
from plugstate._client.transport import Response
from tests.runner.conftest import Signal, until
from tests.support.plugs import carry_out, entry, stored

DOWN = Response(503, b"")


def setting(value, persisted=Any):
    plug = Plug("acme/vm", persisted=persisted)
    plug.on_load(lambda ctx: ctx.persisted.set(value))
    plug.on_teardown(lambda ctx, call_next: call_next())
    return entry(plug, "vm")


def raising(error):
    def validate(value):
        raise error(f"cannot check {value}")

    return Annotated[str, AfterValidator(validate)]


class Unwritable(BaseModel):
    id: str

    @model_serializer
    def write(self):
        raise KeyboardInterrupt


class ProvidersObject:
    def __init__(self):
        self.id, self._token = "vm-1", "hunter2"


def circular():
    value = ["vm-1"]
    value.append(value)
    return value


def deep():
    value = "vm-1"
    for _ in range(5000):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("value", "persisted"),
    [
        pytest.param(lambda: "vm-1", raising(KeyError), id="validator"),
        pytest.param(lambda: "vm-1", raising(KeyboardInterrupt), id="interrupt"),
        pytest.param(lambda: {"vm": Unwritable(id="vm-1")}, dict[str, int], id="serializer"),
        pytest.param(circular, list[Any], id="circular"),
        pytest.param(deep, list[Any], id="deep"),
        pytest.param(ProvidersObject, str, id="no JSON"),
    ],
)
def test_whatever_raises_in_a_set_its_id_is_saved_and_announced_but_not_shown(
    service, terminal, saved, value, persisted
):
    with pytest.raises((RunFailed, KeyboardInterrupt)) as failure:
        carry_out(service, setting(value(), persisted), host=terminal.host)

    [line] = saved()
    assert "vm-1" in json.dumps(line["value"])
    assert "hunter2" not in json.dumps(line)
    said = " ".join([*terminal.warned, str(failure.value) if failure.type is RunFailed else ""])
    assert ("plugstate import --from" in said, "vm-1" in said) == (True, False)


@pytest.mark.parametrize("frames", [10, 20, 30, 45])
def test_a_set_near_the_recursion_limit_is_stored_or_saved(service, saved, frames):
    plug = Plug("acme/vm", persisted=list[str])

    def set_at_the_limit(persisted):
        try:
            room = set_at_the_limit(persisted) + 1
        except RecursionError:
            return 0
        if room == frames:
            with suppress(RecursionError):
                persisted.set(["vm-1"])
        return room

    plug.on_load(lambda ctx: set_at_the_limit(ctx.persisted))

    with suppress(RunFailed):
        carry_out(service, entry(plug, "vm"))

    assert ["vm-1"] in [*stored(service).values(), *(line["value"] for line in saved())]


@pytest.mark.parametrize("value", [["vm-1", "x" * 20_000], ["vm-1", 2]])
def test_a_value_that_no_import_should_take_is_saved_with_the_advice_to_edit_it(
    service, saved, value
):
    advice = r'Edit "value" in that file until it fits list\[str\] in at most 16,384 bytes'

    with pytest.raises(RunFailed, match=advice):
        carry_out(service, setting(value, list[str]))

    assert [line["value"] for line in saved()] == [value]


@pytest.mark.parametrize("stop_comes", ["during the create", "during the write"])
def test_the_first_stop_saves_a_waiting_value_and_the_file_goes_when_the_write_lands(
    service, network, cloud, terminal, saved, stop_comes
):
    on_disk = []

    def outage():
        if not terminal.stopper.requested:
            terminal.signal()
            return DOWN
        on_disk.extend(line["value"] for line in saved())
        return None

    network.on("set", outage)
    if stop_comes == "during the create":
        cloud.during_create = terminal.signal

    with pytest.raises(Signal):
        carry_out(service, cloud.entry(), transport=network, host=terminal.host)

    assert (on_disk, saved(), list(stored(service).values())) == (["vm-1"], [], ["vm-1"])


def test_a_cancelled_run_names_its_saved_file_while_the_write_still_hangs(
    service, network, cloud, terminal, monkeypatch
):
    monkeypatch.setattr("plugstate._runner.unstored._QUIET_SECONDS", 0, raising=False)

    def hang():
        threading.Thread(target=terminal.stopper.request, args=[Signal()]).start()
        until(lambda: terminal.warned)

    network.on("set", hang)

    with pytest.raises(Signal):
        carry_out(service, cloud.entry(), transport=network, host=terminal.host)

    assert "may not have been stored" in terminal.warned[0]
    assert "plugstate import --from" in terminal.warned[0]
    assert "stored after all" in terminal.warned[1]


@pytest.mark.parametrize("reply", [None, DOWN])
def test_after_a_second_cancel_a_write_is_known_to_be_stored_or_said_to_be_uncertain(
    service, network, cloud, terminal, saved, reply, monkeypatch
):
    monkeypatch.setattr("plugstate._runner.unstored._QUIET_SECONDS", 60, raising=False)

    def cancel_twice():
        for _ in range(2):
            terminal.stopper.request(Signal())
        return reply

    network.on("set", cancel_twice)

    with pytest.raises(Signal):
        carry_out(service, cloud.entry(), transport=network, host=terminal.host)

    uncertain = ["may not have been stored" in each for each in terminal.warned]
    assert (uncertain, len(saved())) == (([True], 1) if reply else ([], 0))
