"""Sessions lived through by seeded steps, with the ledger checked after each."""

import logging
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import datetime
from random import Random
from types import SimpleNamespace

import pytest

from plugstate._contract.limits import DEFAULT_LEASE_SECONDS
from plugstate_cli.local.loopback import LoopbackServer
from plugstate_cli.target import Target
from tests.resources import link
from tests.resources.auditing import Auditor
from tests.resources.ledger import Ledger
from tests.resources.operating import LABELS, NEIGHBOUR, Operator, look
from tests.resources.plugs import TYPESCRIPT
from tests.resources.project import Project
from tests.resources.run import MISHAPS, Run, draw_lost_create, draw_mishap
from tests.resources.runners import InProcess, serve
from tests.resources.turns import Turns
from tests.support.service import URL, FakeClock, Service

EDITS = {
    "change_inputs": 5,
    "upgrade": 5,
    "roll_back": 3,
    "rename": 1,
    "rename_with_moved_from": 2,
    "add": 1,
    "remove": 1,
    "put_back": 2,
    "replace": 1,
}
ACTIONS = {
    "import_saved_file": 0.4,
    "restore": 0.15,
    "import_by_hand": 0.1,
    "import_and_tear_down_elsewhere": 0.4,
    "forget_deleted": 0.1,
    "delete_by_hand": 0.04,
    "reap": 0.06,
    "reap_after_a_long_run": 0.02,
    "lose_the_store": 0.015,
}
"""An operator's, each with its chance in a step that has something for it to do."""
STEPS_PER_SESSION = 20


class Violation(AssertionError):
    def __init__(self, kind, story):
        super().__init__(f"{kind}\n{story}")
        self.kind = kind


class World:
    """One session on a stack of its own. It depends on its seed alone, so it can be replayed."""

    def __init__(self, clock, folder, seed, runner, addresses, reached, found):
        self.runner, self.reached = runner, reached
        self.addresses = addresses
        """Of the API and the provider, for the operator's commands."""
        self.session, self.random = f"seed-{seed}", Random(seed)
        self.state_home = folder / self.session
        self.project = Project(folder, self.random, self._styles(seed), known_styles=runner.styles)
        self.ledger = Ledger(clock, reached, self.violate)
        self.turns = Turns(Random(f"turns {seed}"))
        self.operator, self.auditor = Operator(self), Auditor(self)
        self.has_neighbour = self.random.random() < 0.8
        self.runs, self.service = [], None
        self._clock, self._found, self._story, self._words = clock, found, [], []
        self.start_stack()
        self.holdings = look(self.service, self.session, [])

    def start_stack(self):
        if self.service:
            self.service.stack.close()
        self.service, self.late_requests = Service(store="sqlite", clock=self._clock), []
        self.service.start(self.session, kind="maintenance", labels=LABELS).finish().ok()
        if self.has_neighbour:
            run = self.service.start(NEIGHBOUR)
            for style in self.runner.styles:
                run.set(f"of {style}", f"{NEIGHBOUR}-{style}", f"acme/{style}").ok()
            run.finish().ok()

    def live(self, steps=STEPS_PER_SESSION):
        """Each step is an operator's command, or a run after some edits. An audit follows it.

        Now and then, an audit goes on beside the next few runs instead.
        """
        last = self.reached["steps"] + steps
        if TYPESCRIPT[0] in self.runner.styles:  # These steps are few, so make sure of a create.
            with self.step():
                self.run("session", {})
        while left := last - self.reached["steps"]:
            if self.random.random() < 0.15:
                self.auditor.audit_during(self._only_runs(min(left, self.random.randint(1, 3))))
            else:
                with self.step():
                    if not self._operate():
                        self.edit()
                        self._use()
            self.auditor.audit_while_idle()

    @contextmanager
    def step(self):
        self.runs, self._words = [], []
        self.service.clock.advance(60)
        yield
        self.reached["steps"] += 1
        self._end_what_is_left()
        self.holdings = look(self.service, self.session, self.state_home.glob("plugstate/*"))
        self.ledger.check(self.holdings, self.runs, "\n".join(self._words))

    def run(self, kind, options, mishaps=()):
        self.note(f"\n{kind} {options} of {self.project.lines}")
        run = Run(self, kind, options, mishaps)
        if kind == "session":
            self.ledger.note_inputs(self.project.lines)
        run.carry_out()
        self.hear(run.words)
        self.note(f"  succeeded: {run.succeeded}, made: {[each.name for each in run.made]}")
        outcome = "succeeds" if run.succeeded else "fails"
        self.reached.update(f"{each} {outcome}" for each in [kind, *options])
        self.reached.update(f"style {each.style}" for each in run.made)
        self.reached.update(f"version {line.version}" for line in self.project.lines)
        self.reached["teardown fails halfway"] += run.has_deleted and not run.succeeded
        return run

    def edit(self):
        count = self.random.choice([0, 0, 1, 1, 2])
        for edit in self.random.choices(list(EDITS), list(EDITS.values()), k=count):
            self.reached[edit] += getattr(self.project, edit)()

    def cancel(self):
        if active := self.service.iam.sessions.get(self.session).active_run:
            self.service.iam.runs.cancel(self.session, active.run_id)

    def deliver_late_request(self):
        if self.late_requests and self.random.random() < 0.3:
            self.late_requests.pop(0)()

    def note(self, text):
        self._story.append(text)

    def hear(self, words):
        self._words.append(words)
        self._story += [f"  | {line}" for line in words.splitlines()]

    def violate(self, kind, subject):
        self._found(Violation(kind, "\n".join([*self._story, f"{self.session}: {subject}"])))

    def _styles(self, seed):
        """Seeds in a row begin with each style in turn. The one with versions gets extra turns."""
        known = self.runner.styles
        if TYPESCRIPT[0] in known:
            return [*TYPESCRIPT, self.random.choice(known[len(TYPESCRIPT) :])]
        first = known[seed % len(known)]
        styles = [first, *self.random.sample([each for each in known if each != first], 2)]
        if "safe" not in styles and self.random.random() < 0.4:
            styles[-1] = "safe"
        return styles

    def _only_runs(self, steps):
        for _ in range(steps):
            with self.step():
                self._use()
            yield

    def _operate(self):
        for action, chance in ACTIONS.items():
            if self.random.random() < chance and getattr(self.operator, action)():
                self.note(f"that was {action}")
                self.reached[action] += 1
                return True
        return False

    def _use(self):
        random, options = self.random, {}
        # Mostly the kind of run that has work to do, since mishaps strike in the work.
        owned = {(line.id, line.plug) for line in self.project.lines}
        is_complete = owned <= self.holdings.records.keys()
        is_empty = not owned & self.holdings.records.keys()
        tears_down = random.random() < (0.65 if is_complete else 0.05 if is_empty else 0.3)
        kind = "teardown" if tears_down else "session"
        if random.random() < 0.1:
            options["strict"] = True
        if tears_down and random.random() < 0.3:
            options["keep_going"] = True
        if tears_down and random.random() < 0.2:
            options["only"] = random.choice(self.project.lines).id
        kinds = random.choices(MISHAPS, k=random.choice([0, 1, 1, 2, 2, 3]))
        mishaps = [draw_mishap(random, kind, each) for each in kinds]
        if not tears_down and random.random() < 0.25:
            mishaps.append(draw_lost_create(random, random.choice(self.project.lines).style))
        self.run(kind, options, mishaps)

    def _end_what_is_left(self):
        """A runner that died, or a late start, still holds the session."""
        self.turns.before_runs_call()
        if self.random.random() < 0.5:
            self.cancel()
        else:
            self.service.clock.advance(DEFAULT_LEASE_SECONDS + 1)


def _raise(violation):
    raise violation


@contextmanager
def worlds(folder, runner=InProcess, found=_raise, *, at_url=False):
    """Gives a function from a seed to its world, and the count of all that they reach.

    With `at_url`, the operator's commands make signed HTTP requests to a server on loopback.
    """
    reached, clock, world = Counter(), FakeClock(), None
    with ExitStack() as cleanup:
        patch = cleanup.enter_context(pytest.MonkeyPatch.context())
        _use_fake_time(patch, clock)
        patch.setattr("plugstate_cli.startup.load_libraries", lambda *modules: None)
        if runner is InProcess:
            patch.setattr(
                "plugstate_cli.operations.loading.open_setup",
                lambda file: nullcontext(world.project.entries()),
            )
        if at_url or runner is not InProcess:
            server = LoopbackServer(lambda request: serve(world.operator, request))
            cleanup.callback(server.close)
            addresses = server.url, str(server.port)
        else:
            addresses = URL, "operator"
            patch.setitem(link.IN_PROCESS, "operator", lambda *call: world.operator.provider(*call))
            patch.setattr(
                "plugstate_cli.target.remote_target",
                lambda url: Target(url, world.operator.post, ["--url", url]),
            )

        def world_of(seed):
            nonlocal world
            if world:
                world.service.stack.close()
            world = World(clock, folder, seed, runner, addresses, reached, found)
            patch.setenv("XDG_STATE_HOME", str(world.state_home))
            time = SimpleNamespace(monotonic=lambda: world.auditor.slept, sleep=world.auditor.sleep)
            patch.setattr("plugstate_cli.audit.gathering.time", time)
            return world

        cleanup.callback(lambda: world and world.service.stack.close())
        logging.disable(logging.WARNING)  # The service's log would bury a violation's story.
        cleanup.callback(logging.disable, logging.NOTSET)
        yield world_of, reached


def _use_fake_time(patch, clock):
    def now():
        return clock.ms / 1000

    class FakeDatetime(datetime):
        @classmethod
        def now(cls, tz):
            return datetime.fromtimestamp(now(), tz)

    time = SimpleNamespace(time=now, monotonic=now, sleep=clock.advance)
    for module in ("_runner.lease", "_client.caller", "_api.service"):
        patch.setattr(f"plugstate.{module}.time", time)
    # Heartbeats keep real time, and would make a slow machine take other steps.
    patch.setattr("plugstate._runner.lease.heartbeat_interval", lambda lease: 3600)
    patch.setattr("plugstate_cli.pacing._CALLS_PER_SECOND", 1_000_000)
    patch.setattr("plugstate_cli.commands.bulk.datetime", FakeDatetime)


def explore(folder, seeds, runner=InProcess, found=_raise, *, at_url=False):
    with worlds(folder, runner, found, at_url=at_url) as (world_of, reached):
        for seed in seeds:
            world_of(seed).live()
    return +reached
