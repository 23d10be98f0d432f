"""Sends each request to the real handlers and to the model, and compares their answers."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.proof.faults import PAUSES, FaultInjector, Invocation
from tests.proof.gist import gist
from tests.proof.half_commits import HALVES, HalfCommits
from tests.proof.model import WRITES, Reader, Session

# The error that a fault may cause, if not `unavailable`. A few conflicts must cause none.
CODE_BY_FAULT = {"conflict": None, "key disabled": "state_unreadable"}
RESERVED_MS = 2000


@dataclass
class Request:
    procedure: str
    fields: dict
    caller: str | Reader | None
    """The run whose token it carries."""
    send: Callable
    """Invokes the handler, and returns an `Answer`."""
    accepted: bool = False

    @property
    def kind(self):
        kind = "write" if self.procedure in WRITES else self.procedure.rpartition(".")[2]
        is_read_only = isinstance(self.caller, Reader) or self.fields.get("readOnly")
        return f"read-only {kind}" if is_read_only else kind


@dataclass
class Paused:
    request: Request
    invocation: Invocation
    model: Session
    since: int


class Referee:
    def __init__(self, service, reached):
        self.model = Session()
        self.paused = []
        self.commits = 0
        self.last_committed = None
        self._clock = service.clock
        self._table = service.table
        self._faults = FaultInjector(service)
        self._halves = HalfCommits(service)
        self._reached = reached
        self._before_last_commit = self.model
        self._reserved_until = 0

    def deliver(self, request, fate=None):
        """The answer, or None if the request is now among the `paused`."""
        self._clock.ms += 1
        with self._faults.injecting(fate) as trace, self._halves.showing(fate):
            if fate not in PAUSES:
                answer = request.send()
            elif (invocation := Invocation(request.send)).outcome.done():
                answer = invocation.outcome.result()
            else:
                self.paused.append(Paused(request, invocation, self.model, self._clock.ms))
                return None
        allowed = [self._expect(request, self._clock.ms)]
        if fate in HALVES:
            allowed += self._as_things_stood(request, trace, self._before_last_commit)
        got = self._judge(request, answer, trace, allowed)
        is_read_only = request.kind.startswith("read-only")
        self._reached[f"{request.kind if is_read_only else request.procedure}: {got}"] += 1
        if is_read_only and trace.hits:
            self._reached[f"{request.kind} met a fault"] += 1
        if fate in HALVES:
            self._reached[f"{request.kind} met {fate}"] += 1
        if trace.hits:
            self._reached[f"{fate}: {got}"] += 1
        return answer

    def resume(self, paused):
        self.paused.remove(paused)
        request = paused.request
        with self._faults.injecting(None) as trace:
            answer = paused.invocation.resume()
        # The lease is checked before the pause, so a write may land past it, but only in a session
        # that no other run has taken meanwhile.
        allowed = [self._expect(request, now) for now in (self._clock.ms, paused.since)]
        allowed += self._as_things_stood(request, trace, paused.model, paused.since)
        overtaken = "overtaken" if self.model != paused.model else "resumed"
        got = self._judge(request, answer, trace, allowed)
        self._reached[f"paused {request.kind} {overtaken}: {got}"] += 1
        return answer

    def _expect(self, request, now):
        reply, after = self.model.after(request.procedure, request.fields, request.caller, now)
        is_reserved = self._clock.ms < self._reserved_until
        if is_reserved and self._must_wait(request, now) and not isinstance(reply, str):
            return "unavailable", self.model
        return reply, after

    def _must_wait(self, request, now):
        """A start that claims the active run once more is a heartbeat, unless it supersedes."""
        if request.kind != "start":
            return request.kind in ("write", "heartbeat")
        fields = request.fields
        claims_again = "runnerId" in fields and fields["runId"] == self.model.active(now)
        return claims_again and not fields["supersede"]

    def _as_things_stood(self, request, trace, model, now=None):
        """What changes nothing may be answered from before a commit that it overlapped."""
        now = now or self._clock.ms
        reply, after = model.after(request.procedure, request.fields, request.caller, now)
        return [(reply, self.model)] if after == model and not trace.committed else []

    def _judge(self, request, answer, trace, allowed):
        got = gist(request.procedure, answer.json) if answer.status == 200 else answer.refusal[1]
        if trace.hits and got == CODE_BY_FAULT.get(trace.fate, "unavailable"):
            # A failed call is all or nothing, and only AWS knows which.
            allowed = [(got, after if trace.committed else self.model) for _, after in allowed]
        elif trace.hits and request.kind.endswith("history") and trace.fate == "key disabled":
            allowed = [(_partly_read(reply, got), after) for reply, after in allowed]
        matching = [
            after
            for reply, after in allowed
            if reply == got and (trace.committed or after == self.model)
        ]
        assert matching, (
            f"{request.procedure} {request.fields} by {request.caller}: "
            f"expected {allowed[0][0]}, got {got}"
        )
        if trace.committed and len(matching) > 1:
            # A paused call may have used the time before its pause or after it.
            last_used = int(self._table.head()["lastRunAt"]["N"])
            matching.sort(key=lambda after: after.last_used != last_used)
        if trace.committed and request.procedure != "keys.rewrap":
            claims = "runnerId" in request.fields and request.kind == "start"
            assert matching[0] != self.model or request.kind == "heartbeat" or claims, (
                f"{request.procedure} {request.fields} should change nothing, but committed"
            )
        if trace.committed:
            self.commits += 1
            self.last_committed, request.accepted = request, True
            self._before_last_commit = self.model
            # A rewrap may have written to another session alone.
            if request.kind != "rewrap" or "reservedUntil" not in self._table.head():
                self._reserved_until = 0
            self._halves.note()
        if trace.reserved:
            self._reserved_until = self._clock.ms + RESERVED_MS
        elif got == "unavailable" and self._clock.ms < self._reserved_until:
            self._reached[f"{request.kind} waited for the run's end"] += not trace.hits
            self._clock.ms = self._reserved_until  # The caller waits, as `retry-after` asks.
        self.model = matching[0]
        return got if isinstance(got, str) else "ok"


def _partly_read(history, got):
    """Values under a cached data key still open, and the others must be counted."""
    read = [version for version in history["versions"] if version in got["versions"]]
    return {"versions": read, "unreadable": len(history["versions"]) - len(read)}
