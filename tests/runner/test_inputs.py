"""A resource that was created under other inputs may be out of its plug's reach."""

import pytest
from pydantic import BaseModel, SecretStr

from plugstate import Plug, RunFailed
from plugstate.testing import MemoryStateStore, PlugHarness
from tests.runner.conftest import Inputs
from tests.support.plugs import carry_out, entry


def set_aside(service):
    run = service.start(kind="maintenance")
    versions = run.client().sessions.plug_state.history("vm", "acme/vm").versions
    run.finish().ok()
    return [(each.value, each.why) for each in versions]


def test_a_run_warns_by_name_of_the_inputs_that_changed_but_not_of_secrets(service, cloud):
    carry_out(service, cloud.entry(password="one"))

    [warning] = carry_out(service, cloud.entry(region="west", size=2, password="two")).warnings

    assert "inputs have changed since its resource was created: region, size." in warning
    assert carry_out(service, cloud.entry(region="east", password="three")).warnings == []


@pytest.mark.parametrize("clears", [True, False])
def test_a_teardown_under_changed_inputs_warns_and_sets_the_value_aside(service, cloud, clears):
    carry_out(service, cloud.entry(region="east"))

    [warning] = carry_out(
        service, cloud.entry(region="west", clears=clears), kind="teardown"
    ).warnings

    assert "region. Its teardown may miss the resource" in warning
    assert cloud.live == [("east", "vm-1")]
    assert set_aside(service) == [("vm-1", "inputs_changed")]
    assert (service.view()["state"], service.view()["records"]) == ("torn_down", [])


def test_a_teardown_that_stores_its_progress_has_the_whole_value_set_aside(service):
    plug = Plug("acme/vm", inputs=Inputs, persisted=list[str])
    plug.on_session(lambda ctx, call_next: (ctx.persisted.set(["a", "b"]), call_next()))

    @plug.on_teardown
    def remove(ctx, call_next):
        call_next()
        assert ctx.persisted.changed_inputs == {"region"}
        for left in (["a", "b"], ["a"], []):
            ctx.persisted.set(left)
        ctx.persisted.clear()

    carry_out(service, entry(plug, "vm"))
    carry_out(service, entry(plug, "vm", inputs={"region": "west"}), kind="teardown")

    assert set_aside(service) == [(["a", "b"], "inputs_changed")]


class Sessions:
    """Runs of one record, each with inputs and an action of its own."""

    def __init__(self):
        self.store = MemoryStateStore()

    def run(self, inputs, action=lambda persisted: None, schema=Inputs):
        plug, seen = Plug("acme/vm", inputs=schema, persisted=int), []
        plug.on_load(lambda ctx: seen.append(action(ctx.persisted)))
        PlugHarness(plug, id="vm", inputs=inputs, store=self.store).session()
        return seen[0]

    def changed(self, inputs, schema=Inputs):
        return self.run(inputs, lambda persisted: persisted.changed_inputs, schema)


def create(persisted):
    with persisted.creating():
        persisted.set(2)


def test_digests_are_taken_at_the_first_set_and_inside_creating_only():
    sessions, west = Sessions(), {"region": "west"}
    sessions.run({}, lambda persisted: persisted.set(1))

    sessions.run(west, lambda persisted: persisted.set(1 + persisted.value))
    assert sessions.changed(west) == {"region"}

    assert (
        sessions.run(west, lambda persisted: create(persisted) or persisted.changed_inputs) == set()
    )
    assert (sessions.changed(west), sessions.changed({})) == (set(), {"region"})


@pytest.mark.parametrize("knows", [True, False])
def test_a_clear_under_changed_inputs_is_trusted_only_if_the_plug_asked_about_them(knows):
    sessions = Sessions()
    sessions.run({}, create)

    sessions.run({"region": "west"}, lambda p: (knows and p.changed_inputs, p.clear()))

    assert [each.why for each in sessions.store.history("vm")] == [
        "cleared" if knows else "inputs_changed"
    ]
    assert len(sessions.store.set_aside) == (0 if knows else 1)


@pytest.mark.parametrize("knows", [True, False])
def test_a_further_create_under_changed_inputs_sets_the_earlier_value_aside_unless_asked(knows):
    sessions = Sessions()
    sessions.run({}, lambda persisted: persisted.set(1))

    sessions.run({"region": "west"}, lambda p: (knows and p.changed_inputs, create(p)))

    assert [(each.value, each.why) for each in sessions.store.history("vm")] == [
        (1, "replaced" if knows else "inputs_changed")
    ]


def test_a_set_that_follows_its_creating_block_takes_digests_too():
    def create_then_set(persisted):
        with persisted.creating():
            pass
        persisted.set(2)

    sessions = Sessions()
    sessions.run({}, lambda persisted: persisted.set(1))
    sessions.run({"region": "west"}, create_then_set)

    assert sessions.changed({}) == {"region"}


@pytest.mark.parametrize("region", ["east", "west"])
def test_a_saved_value_with_resources_of_two_inputs_fits_neither(service, saved, region):
    plug, regions = Plug("acme/vm", inputs=Inputs, persisted=list[str]), []

    @plug.on_load
    def grow(ctx):
        with ctx.persisted.creating():
            regions.append(ctx.inputs.region)
            if ctx.persisted.exists:
                service.start(supersede=True)
            ctx.persisted.set(regions)

    carry_out(service, entry(plug, "vm"))
    with pytest.raises(RunFailed, match="The value is saved"):
        carry_out(service, entry(plug, "vm", inputs={"region": "west"}))

    digests = entry(plug, "vm", inputs={"region": region}).digests
    assert digests.changed_since(saved()[0]["inputs"]) == {"region"}


def test_an_upgrade_that_adds_a_default_or_removes_an_input_changes_nothing():
    class Upgraded(BaseModel):
        region: str = "east"
        zone: str = "a"

    sessions = Sessions()
    sessions.run({}, create)

    assert sessions.changed({}, Upgraded) == set()
    assert sessions.changed({"zone": "b"}, Upgraded) == {"zone"}


def test_in_a_mapping_a_name_that_comes_or_goes_is_a_change():
    sessions = Sessions()
    sessions.run({"a": "1", "b": "2"}, create, dict[str, str])

    assert sessions.changed({"b": "2", "c": "3"}, dict[str, str]) == {"a", "c"}


def test_the_first_name_of_a_mapping_that_was_empty_is_a_change():
    sessions = Sessions()
    sessions.run({}, create, dict[str, str])

    assert sessions.changed({}, dict[str, str]) == set()
    assert sessions.changed({"region": "west"}, dict[str, str]) == {"region"}


def test_a_new_name_that_does_not_fit_in_a_record_is_a_change():
    sessions = Sessions()
    sessions.run({"a": "1"}, create, dict[str, str])

    assert sessions.changed({"a": "1", "x" * 200: "2"}, dict[str, str]) == {"(other inputs)"}


def test_a_record_without_digests_takes_them_once_at_its_next_session_run(service, network, cloud):
    service.seed(plug="acme/vm", vm="vm-0")

    for _ in range(2):
        assert carry_out(service, cloud.entry(region="west"), transport=network).warnings == []
    assert (network.calls.count("set"), set_aside(service)) == (1, [])
    carry_out(service, cloud.entry(region="east"), kind="teardown")

    assert set_aside(service) == [("vm-0", "inputs_changed")]


@pytest.mark.parametrize("write", [create, lambda persisted: persisted.clear()])
def test_a_run_says_when_its_plug_takes_over_changed_inputs(write):
    sessions, plug = Sessions(), Plug("acme/vm", inputs=Inputs, persisted=int)
    plug.on_load(lambda ctx: (ctx.persisted.changed_inputs, write(ctx.persisted)))
    sessions.run({}, create)

    result = PlugHarness(plug, id="vm", inputs={"size": 2}, store=sessions.store).session()

    assert "took over the changed inputs (size)" in result.warnings[-1]


def test_an_input_that_becomes_secret_is_no_change():
    sessions = Sessions()
    sessions.run({"token": "one"}, create, dict[str, str])

    assert sessions.changed({"token": "two"}, dict[str, SecretStr]) == set()


def test_no_number_or_name_of_inputs_breaks_the_set_or_hides_a_change(service):
    plug = Plug("acme/vm", inputs=dict[str, int], persisted=int)
    plug.on_load(lambda ctx: ctx.persisted.exists or ctx.persisted.set(1))
    inputs = {f'é"{n}': n for n in range(500)} | {"": 0, "\n": 0, "x" * 200: 0}
    carry_out(service, entry(plug, "vm", inputs=inputs))

    [warning] = carry_out(service, entry(plug, "vm", inputs=inputs | {"\n": 1})).warnings

    assert "created: (other inputs)." in warning


@pytest.mark.parametrize("clears", [True, False])
def test_a_plug_that_creates_under_new_inputs_in_every_run_outlives_the_room_to_set_aside(clears):
    plug, store = Plug("acme/snapshot", inputs=Inputs, persisted=int), MemoryStateStore()

    @plug.on_load
    def snapshot(ctx):
        if clears:
            ctx.persisted.clear()
        with ctx.persisted.creating():
            ctx.persisted.set(ctx.inputs.size)

    for size in range(52):
        result = PlugHarness(plug, id="vm", inputs={"size": size}, store=store).session()

    assert (store.records["vm"].value, len(store.set_aside), store.saved) == (51, 50, [])
    assert store.history("vm")[0].value == 50
    assert "only in the history" in result.warnings[1]
