"""One run, and the mishaps that befall it. All that it sends passes through here."""

import json
from collections import Counter
from dataclasses import dataclass

from plugstate._client.transport import Response
from plugstate._contract.limits import DEFAULT_LEASE_SECONDS
from tests.resources.ledger import names_in

ANYWHERE = ["signal", "two signals", "kill", "cancel", "supersede", "lease expiry"]
ON_THE_WIRE = ["outage", "endless outage", "lost reply", "late request", "duplicate", "proxy page"]
AT_THE_PROVIDER = ["provider down", "provider refuses"]
IN_ONE_CALL = {"supervisor's stop": "set", "delete does nothing": "delete"}
MISHAPS = [*ANYWHERE, *ON_THE_WIRE, *AT_THE_PROVIDER, *IN_ONE_CALL]
SLOW_AGENT_SECONDS = 600

CALLS = {
    "session": ["start", "list", "markCreating", "set", "set", "set", "move", "finish"],
    "teardown": ["start", "list", "reportOrphans", "set", "clear", "clear", "heartbeat", "finish"],
}
PROVIDER_CALLS = {"session": "create", "teardown": "delete"}

_UNAVAILABLE = Response(503, b"")
_PAGES = [Response(status, b"<html>Sign in</html>") for status in (200, 302, 403, 404, 502)]


@dataclass
class Mishap:
    kind: str
    call: str
    skips: int = 0
    """How many such calls it lets pass."""
    after: bool = False
    """Whether it strikes once the call has taken effect, before its reply."""
    style: str | None = None
    """With this, it strikes only the creates of that style."""


def draw_mishap(random, run_kind, kind):
    inside = [PROVIDER_CALLS[run_kind]]
    calls = CALLS[run_kind]
    if kind in AT_THE_PROVIDER:
        calls = inside
    elif kind in IN_ONE_CALL:
        calls = [IN_ONE_CALL[kind]]
    elif kind in ANYWHERE:
        calls = calls + inside * 6 + (["use"] if run_kind == "session" else ["prepare"] * 3)
    return Mishap(kind, random.choice(calls), random.choice([0, 0, 0, 1]), random.random() < 0.6)


def draw_lost_create(random, style):
    """A create takes effect and its plug never learns the id, which most leaks begin with."""
    kind = random.choice(["kill", "two signals", "provider down"])
    return Mishap(kind, "create", random.choice([0, 0, 1]), after=True, style=style)


class Run:
    def __init__(self, world, kind, options, mishaps=()):
        self.kind, self.options = kind, options
        self.began_ms = world.service.clock.ms
        self.struck = Counter()
        self.made, self.handed_deleted = [], []
        self.must_keep = set()
        """The ids in a `set` that was under way when a supervisor asked the run to stop."""
        self.was_lost_before_deleting = False
        self.succeeded, self.words = False, ""
        self._world = world
        self._mishaps = list(mishaps)
        self._runner = world.runner(self)
        self._failing = []
        """The replies that stand in for the service's, for the next calls."""
        self._after_outage = None
        """What strikes when they are used up."""

    def carry_out(self):
        world = self._world
        world.runs.append(self)
        self.succeeded, self.words = self._runner.carry_out(
            world.project, world.session, self.kind, self.options, world.state_home
        )

    @property
    def was_cut_short(self):
        """By something that no runner can wait out."""
        return self.struck["kill"] > 0 or self.signals > 1

    @property
    def has_deleted(self):
        return any(each.deleted_by is self for each in self._world.ledger.resources.values())

    @property
    def signals(self):
        return self.struck["signal"] + 2 * self.struck["two signals"]

    def post(self, url, headers, body):
        call, world = url.rpartition(".")[2], self._world

        def deliver():
            world.service.clock.advance(0.01)
            return world.service.transport(url, headers, body)

        world.turns.before_runs_call()
        world.deliver_late_request()
        mishap = self._due(call)
        kind = mishap and mishap.kind
        if kind == "supervisor's stop":
            self.must_keep |= names_in(json.loads(body)["value"])
        if kind == "late request":
            world.late_requests.append(deliver)
            raise TimeoutError
        if kind == "duplicate":
            deliver()
        if kind == "lost reply" or (mishap and mishap.after and not self._failing):
            reply = deliver()
            self._strike(kind)
            if kind == "lost reply":
                raise TimeoutError
            return self._failure() or reply
        self._strike(kind)
        return self._failure() or deliver()

    def provider(self, call, *arguments):
        self._world.turns.before_runs_call()
        mishap = self._due(call, arguments[0] if call == "create" else None)
        kind = mishap and mishap.kind
        if kind == "provider refuses":
            return {"error": "refused"}
        if kind == "delete does nothing":
            self._world.ledger.resources[arguments[-1]].survived_delete = True
            return {"result": None}
        if call == "prepare" and kind in ("cancel", "supersede", "lease expiry"):
            self.was_lost_before_deleting = True
        is_after = mishap and mishap.after
        if not is_after:
            self._strike(kind)
        if kind == "provider down" and not is_after:
            return {"error": "down"}
        result = getattr(self._world.ledger, call)(self, *arguments)
        if call == "create":
            self.made[-1].mishap = kind
        if call in ("create", "delete"):
            self._world.turns.after_a_change_at_the_provider()
        if is_after:
            self._strike(kind)
        return {"error": "down"} if kind == "provider down" else {"result": result}

    def _due(self, call, style=None):
        for mishap in self._mishaps:
            if mishap.call == call and mishap.style in (None, style):
                mishap.skips -= 1
                if mishap.skips < 0:
                    self._mishaps.remove(mishap)
                    self.struck[mishap.kind] += 1
                    self._world.reached[mishap.kind] += 1
                    self._world.reached[f"{mishap.kind} in {call}"] += 1
                    self._world.note(f"  {mishap}")
                    return mishap
        return None

    def _strike(self, kind):
        world, runner = self._world, self._runner
        match kind:
            case "signal":
                runner.signal()
            case "two signals":
                runner.signal()
                runner.signal()
            case "kill":
                runner.kill()
            case "cancel":
                world.cancel()
            case "supersede":
                world.run(world.random.choice(["session", "teardown"]), {"supersede": True})
            case "lease expiry":
                world.service.clock.advance(DEFAULT_LEASE_SECONDS + 1)
            case "outage":
                self._failing = [_UNAVAILABLE] * world.random.randint(*runner.outages)
            case "proxy page":
                pages = [_UNAVAILABLE, *_PAGES]
                self._failing = world.random.choices(pages, k=runner.outages[0])
            case "endless outage":
                self._failing = [_UNAVAILABLE] * runner.endless_outage
                self._after_outage = "lease expiry"
            case "supervisor's stop":  # SIGTERM while the API is down, and SIGKILL a little later.
                self._failing, self._after_outage = [_UNAVAILABLE] * 2, "kill"
                self.struck["signal"] += 1
                runner.signal()
            case "slow agent":
                world.service.clock.advance(SLOW_AGENT_SECONDS)

    def _failure(self):
        if self._failing:
            return self._failing.pop()
        if kind := self._after_outage:
            self._after_outage = None
            self.struck[kind] += 1
            self._strike(kind)
        return None
