"""No resource is lost without a word or handed out once deleted, and an audit finds the rest."""

from collections import Counter
from contextlib import nullcontext
from functools import partialmethod

import pytest

from plugstate._api import service
from plugstate._audit.comparison import Comparison
from plugstate._client.run_client import PlugState
from plugstate._config.inputs import InputDigests
from plugstate._contract.manifest import Marker
from plugstate._runner.lease import HeldRun
from plugstate._runner.survey import Survey
from plugstate._runner.unstored import Saved
from plugstate._stopping import Stopper
from plugstate_cli.audit import gathering
from tests.compat.release import Release
from tests.resources.auditing import FALSE_ALARM, GAVE_UP
from tests.resources.ledger import LISTED_LEAKS, UNSEEN
from tests.resources.project import Line
from tests.resources.reach import COMMON
from tests.resources.run import Mishap
from tests.resources.runners import Command, released
from tests.resources.world import Violation, explore, worlds
from tests.support.cli import ROOT


def test_every_live_resource_is_accounted_for_after_every_step(tmp_path):
    """It goes on until it has met all that is common, which takes about fifteen sessions."""
    with worlds(tmp_path) as (world_of, reached):
        for seed in range(60):
            world_of(seed).live()
            if not (unmet := COMMON - (+reached).keys()):
                break

    assert unmet == set()


@pytest.mark.slow
def test_the_operators_commands_account_for_them_at_a_url_too(tmp_path):
    assert explore(tmp_path, range(100, 104), at_url=True)["audit during runs"]


def run(kind, *mishaps):
    return lambda world: world.run(kind, {}, mishaps)


def move_west(world):
    world.project.lines[0].region = "west"


def move_east(world):
    world.project.lines[0].region = "east"


def search_during_a_create(world):
    """A teardown supersedes the run and searches. The create then lands, and its run is killed."""
    world.random.choice = lambda kinds: kinds[-1]
    world.run("session", {}, [Mishap("supersede", "create"), Mishap("kill", "set")])


KILLED_IN_CREATE = run("session", Mishap("kill", "create", after=True))
HOW_TO_LEAK = {
    "a create outside creating()": ("unannounced", [KILLED_IN_CREATE]),
    "a second create under one marker": (
        "one_marker",
        [run("session", Mishap("kill", "create", skips=1, after=True))],
    ),
    "a search that misses": ("logs", [KILLED_IN_CREATE, run("session")]),
    "a create that outran the search": ("looks", [search_during_a_create]),
    "an id that its plug let go": ("forgets", [run("session"), run("teardown")]),
    "a delete that does nothing": (
        "safe",
        [run("session"), run("teardown", Mishap("delete does nothing", "delete"))],
    ),
    "changed inputs without digests": (
        "by_inputs",
        [
            KILLED_IN_CREATE,
            lambda world: world.operator.import_by_hand(),
            move_west,
            run("teardown"),
            move_east,
        ],
    ),
    "a store that is lost": (
        "safe",
        [run("session"), lambda world: world.operator.lose_the_store(has_backup=False)],
    ),
}


@pytest.mark.parametrize("leak", UNSEEN)
def test_an_audit_finds_each_leak_that_nothing_announces(tmp_path, leak):
    style, steps = HOW_TO_LEAK[leak]
    with worlds(tmp_path) as (world_of, reached):
        world = world_of(0)
        world.project.lines = [Line("a", style)]
        for step in steps:
            with world.step():
                step(world)
            world.auditor.audit_while_idle()

    assert reached[f"audit finds {leak}"]


@pytest.mark.slow
def test_the_real_command_accounts_for_them_under_real_signals(tmp_path):
    with worlds(tmp_path, Command) as (world_of, _):
        world = world_of(0)
        world.project.lines = [Line("a", "safe"), Line("b", "several")]
        for kind, mishaps in [
            ("session", [Mishap("kill", "create", after=True)]),
            ("session", [Mishap("two signals", "create", after=True)]),
            ("session", [Mishap("signal", "create", after=True)]),
            ("session", [Mishap("cancel", "create", skips=1)]),
            ("teardown", [Mishap("kill", "delete", after=True)]),
            ("session", []),
        ]:
            with world.step():
                world.run(kind, {}, mishaps)

    ways = [world.holdings.way_of(name) for name in world.ledger.resources]
    assert ways == [None, None, "record", "record", "saved file", "record"]
    assert world.reached["interrupted creates, counted"]
    assert world.reached["warned of a deleted resource"]


def test_the_docs_list_each_leak_that_the_ledger_lets_pass():
    page = " ".join((ROOT / "docs/leaks.md").read_text().split())

    assert [words for words in LISTED_LEAKS.values() if words not in page] == []


@pytest.mark.slow
def test_the_real_command_accounts_for_them_after_seeded_steps(tmp_path):
    reached = explore(tmp_path, [12], Command)

    assert {"session succeeds", "session fails", "audit during runs"} - reached.keys() == set()


def never_sets_aside(why):
    clear = PlugState.clear
    return lambda self, *name, **given: clear(
        self, *name, **{} if given.get("why") == why else given
    )


def without_maybe_deleted(self, *arguments, about_record=Survey._about_record):
    return [each for each in about_record(self, *arguments) if "deleted al" not in each.warning]


def with_the_first_list_only(self, lists, add_lists=Comparison.add_lists):
    self.first_lists = getattr(self, "first_lists", lists)
    add_lists(self, self.first_lists)


NOWHERE = "a recorded resource is nowhere"
NO_CREATE = "a resource has no interrupted create of its own"
UNWARNED = "a deleted resource was handed out without a warning"
MUTATIONS = {
    "no shield": (Stopper, "shield", lambda *_: nullcontext(), "one signal cost the id"),
    "no saved file": (service, "save_to_file", lambda *_: Saved("nowhere"), "cost the id"),
    "a dropped value is not set aside": (PlugState, "clear", never_sets_aside("dropped"), NOWHERE),
    "a value under changed inputs is not set aside": (
        PlugState,
        "clear",
        never_sets_aside("inputs_changed"),
        NOWHERE,
    ),
    "inputs never change": (InputDigests, "changed_since", lambda *_: frozenset(), NOWHERE),
    "no warning of a deleted resource": (Survey, "_about_record", without_maybe_deleted, UNWARNED),
    "impatient writes": (
        HeldRun,
        "retry",
        partialmethod(HeldRun.retry, briefly=True),
        "a set gave up while its run was active",
    ),
    "no marker": (PlugState, "mark_creating", lambda *_: None, NO_CREATE),
    "interrupted creates are not counted": (Marker, "joined", lambda m, old: old or m, NO_CREATE),
    "no save at the first stop": (
        Stopper,
        "on_stop",
        lambda *_: nullcontext(),
        "supervisor's kill",
    ),
    "a teardown does not ask before it deletes": (HeldRun, "confirm", HeldRun.check, "been ended"),
    "audit lists once": (Comparison, "add_lists", with_the_first_list_only, FALSE_ALARM),
    "audit ignores open creates": (Comparison, "_note_run", lambda *_: None, FALSE_ALARM),
    "audit does not wait for open creates": (gathering, "WAIT_SECONDS", 0, GAVE_UP),
}


@pytest.mark.slow
@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_safeguard_that_is_removed_is_noticed(tmp_path, monkeypatch, mutation):
    owner, name, replacement, violation = MUTATIONS[mutation]
    monkeypatch.setattr(owner, name, replacement)

    def stop_at_the_expected(found):
        if violation in found.kind:
            raise found

    with pytest.raises(Violation):
        explore(tmp_path, range(100), found=stop_at_the_expected)


@pytest.mark.slow
def test_the_first_release_loses_resources(tmp_path):
    """Its command takes the steps, without the flags that it lacks, against today's service."""
    found = Counter()
    runner = released(Release(tmp_path / "release"))

    explore(tmp_path, [0, 1], runner, lambda violation: found.update([violation.kind]))

    assert {NOWHERE, UNWARNED, "a set that failed cost the id of a new resource"} <= found.keys()
