"""A teardown forgets a value only if its plug got the whole of it."""

from datetime import datetime
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, OnErrorOmit, WrapValidator, model_validator

from plugstate import Plug, RunFailed
from plugstate._api import Job
from plugstate._api.preview import preview
from tests.support.plugs import carry_out, entry

WITH_DISK = {"id": "vm-1", "disk": "disk-1"}


class Vm(BaseModel):
    id: str


class Tagged(Vm):
    tag: UUID = Field(default_factory=uuid4)


class Renamed(BaseModel):
    vm_id: str


class Cleaned(Vm):
    @model_validator(mode="before")
    @classmethod
    def clean(cls, stored):
        return {"id": stored["id"]}


class Split(BaseModel):
    host: str
    port: str

    @model_validator(mode="before")
    @classmethod
    def split(cls, stored):
        return dict(zip(("host", "port"), stored["address"].split(":"), strict=True))


def or_none(value, validate):
    try:
        return validate(value)
    except ValueError:
        return None


def tearing_down(persisted, action=lambda persisted: None, migrate=None):
    plug = Plug("acme/p", persisted=persisted)
    plug.on_teardown(lambda ctx, call_next: (call_next(), action(ctx.persisted)))
    if migrate:
        plug.on_migrate(lambda ctx, stored: migrate(stored))
    return entry(plug, "vm")


def set_aside(service):
    versions = service.start().client().sessions.plug_state.history("vm", "acme/p").versions
    return [each.value for each in versions if each.why == "dropped"]


@pytest.mark.parametrize(
    ("persisted", "value", "ignored"),
    [
        (Vm, WITH_DISK, ["disk"]),
        (list[Vm], [WITH_DISK], ["0.disk"]),
        (Tagged, WITH_DISK, ["disk"]),
        (Cleaned, WITH_DISK, ["*"]),
        (list[OnErrorOmit[int]], [1, "disk-1"], ["1"]),
        (dict[OnErrorOmit[int], bool], {"1": True, "disk-1": True}, ["*"]),
        (Annotated[int | None, WrapValidator(or_none)], "vm-1", ["the value"]),
        (Annotated[str, AfterValidator(lambda id: id.split("/")[-1])], "east/vm-1", ["the value"]),
        (Annotated[str, AfterValidator(lambda id: f"east/{id}")], "vm-1", []),
        (datetime, "2026-01-01T00:00:00+00:00", []),
        (set[str], ["b", "a", "b"], []),
        (Split, {"address": "db:5432"}, []),
    ],
)
def test_what_a_type_strips_or_replaces_is_foreseen_and_set_aside_but_not_what_it_parses(
    service, persisted, value, ignored
):
    service.seed(vm=value)
    run, vm = service.start(kind="maintenance"), tearing_down(persisted)
    [foreseen] = preview(
        Job([vm], "s", "teardown"), run.client().sessions.plug_state.list()
    ).records
    run.finish().ok()

    warnings = carry_out(service, vm, kind="teardown").warnings

    assert list(foreseen.ignored) == ignored
    assert any("is set aside" in each for each in warnings) == bool(ignored)
    assert set_aside(service) == ([value] if ignored else [])


@pytest.mark.parametrize(
    "vm",
    [
        tearing_down(Vm, lambda p: p.clear()),
        tearing_down(Vm, lambda p: (p.set(p.value), p.set(Vm(id="")), p.clear())),
        tearing_down(Renamed, migrate=lambda old: {**old, "vm_id": old["id"]}),
        tearing_down(Renamed, migrate=lambda old: Renamed(vm_id=old["id"])),
    ],
    ids=["clear", "set", "a migration that keeps it", "a migration that leaves it out"],
)
@pytest.mark.parametrize("only", [None, "vm"])
def test_the_whole_value_is_set_aside_once_whichever_write_comes_first(service, vm, only):
    service.seed(vm=WITH_DISK)

    carry_out(service, vm, kind="teardown", only=only)

    assert set_aside(service) == [WITH_DISK]


def test_a_migration_that_only_rearranges_a_value_sets_nothing_aside(service):
    service.seed(vm={"version": 1, "path": "east/vm-1"})
    vm = tearing_down(list[str], migrate=lambda old: old["path"].split("/"))

    assert carry_out(service, vm, kind="teardown").warnings == []
    assert set_aside(service) == []


def test_strict_stops_a_teardown_whose_plug_would_not_get_the_whole_value(service):
    service.seed(vm=WITH_DISK)

    with pytest.raises(RunFailed, match=r"--strict.*would not get all of its value \(disk\)"):
        carry_out(service, tearing_down(Vm), kind="teardown", strict=True)


@pytest.mark.parametrize(
    ("old", "new", "is_lost"),
    [
        ({"id": "shop-pr-42-vm", "bucket": "shop-pr-42"}, ["shop-pr-42-vm"], True),
        ({"id": "shop/vms/17", "replica": "shop/vms/42"}, ["shop/vms/17"], True),
        ({"ids": ["vm-12", "vm-1"]}, ["vm-12"], True),
        ({"id": 41234, "disk": 123}, ["41234"], True),
        ({"id": "vm-1", "address": "10.0.0.7"}, ["vm-1"], True),
        ({"vm-1": "running", "vm-2": "running"}, ["vm-1", "running"], True),
        (
            {"ec2InstanceId": "i-1a", "s3_bucket": "b-1a", "vm-id": 123},
            ["i-1a", "b-1a", "123"],
            False,
        ),
        ({"region": "east", "id": "vm-1"}, ["east/vm-1"], False),
    ],
)
def test_a_migration_is_foreseen_to_lose_an_id_even_if_another_holds_its_text(
    service, old, new, is_lost
):
    service.seed(vm=old)
    vm = tearing_down(list[str], migrate=lambda _: new)
    listing = service.start().client().sessions.plug_state.list()

    [foreseen] = preview(Job([vm], "s", "teardown"), listing).records
    carry_out(service, vm, kind="teardown", supersede=True)

    assert (bool(foreseen.ignored), set_aside(service)) == (is_lost, [old] * is_lost)
