"""One session as the contract describes it. It shares no code with the service."""

from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

KEPT_VERSIONS = 5
SET_ASIDE_MS = 30 * 86_400_000
READ_ONLY_MS = 60_000
READS = ("sessions.plugState.list", "sessions.plugState.history")


class Refusal(Exception):
    """Its argument is the error's code."""


@dataclass(frozen=True)
class Run:
    id: str
    kind: str
    lease_seconds: int
    expires: int
    runner: str | None = None
    reported: bool = False


class Reader(NamedTuple):
    """A read-only run. The session does not know of it."""

    id: str
    expires: int


class Version(NamedTuple):
    revision: int
    why: str
    value: object
    inputs: dict | None


class Aside(NamedTuple):
    key: tuple
    version: Version
    expires: int


@dataclass(eq=False)
class Between:
    """Equal to every set from the least to the most."""

    least: set
    most: set

    def __eq__(self, other):
        return self.least <= other <= self.most


@dataclass
class Session:
    """A key is (id, plug). A method named for a procedure returns its reply, or refuses."""

    state: str = "open"
    revision: int = 0
    run: Run | None = None
    outcomes: dict = field(default_factory=dict)
    """Of the runs that were ended, in order."""
    teardown: str | None = None
    values: dict = field(default_factory=dict)
    """In the order they were written."""
    orphans: dict = field(default_factory=dict)
    creating: dict = field(default_factory=dict)
    interrupted: dict = field(default_factory=dict)
    """The earliest run, and how many there were. `creating` has the same form."""
    inputs: dict = field(default_factory=dict)
    maybe_deleted: frozenset = frozenset()
    earlier: dict = field(default_factory=dict)
    """Each key's last versions."""
    left_from: dict = field(default_factory=dict)
    """By revision, the key that a version had then. Its record may have moved since."""
    set_aside: tuple = ()
    last_used: int = 0
    origin: dict | None = None
    labels: dict = field(default_factory=dict)
    failures: dict = field(default_factory=dict)

    def after(self, procedure, fields, caller, now):
        """The reply, or the code of the refusal, and the session afterwards."""
        session = Session(**{name: copy(value) for name, value in vars(self).items()})
        try:
            if isinstance(caller, Reader):
                return session.read_only(procedure, fields, caller, now), self
            if procedure in WRITES:
                return session.write(WRITES[procedure], fields, caller, now), session
            return PROCEDURES[procedure](session, fields, caller, now), session
        except Refusal as refusal:
            return refusal.args[0], self

    def active(self, now):
        return self.run.id if self.run and self.run.expires > now else None

    def aside(self, now):
        return [each for each in self.set_aside if each.expires > now]

    def read_only(self, procedure, fields, reader, now):
        """It sees the session as if an expired run had been ended, and the sweep had run."""
        _refuse("forbidden", procedure not in READS)
        _refuse("run_finished", reader.expires <= now)
        _refuse("not_found", not (self.run or self.outcomes))
        if not self.active(now):
            self._end("expired", now)
        if self.teardown:
            self._delete_owned()
        if procedure == "sessions.plugState.history":
            return self._history(fields, now)
        return self._listing() | {"activeRun": self.active(now), "creating": set(self.creating)}

    def start(self, fields, _, now):
        if fields.get("readOnly"):
            _refuse("not_found", not (self.run or self.outcomes))
            return {
                "runId": fields["runId"],
                "kind": "maintenance",
                "expiresAt": now + READ_ONLY_MS,
            }
        id, seconds, runner = fields["runId"], fields["leaseSeconds"], fields.get("runnerId")
        if id == self.active(now):
            return self.heartbeat(fields, id, now) if runner else self._lease()
        _refuse("run_finished", id in self.outcomes or (self.run and self.run.id == id))
        _refuse("teardown_pending", self.state == "deleting")
        if fields["supersede"] or not self.active(now):
            self._end("superseded", now)
        if since := fields.get("ifIdleSince"):
            since = round(datetime.fromisoformat(since).timestamp() * 1000)
            _refuse("not_idle", self.last_used > since)
        _refuse("run_active", self.run)
        self.run = Run(id, fields["kind"], seconds, now + seconds * 1000, runner)
        self.labels = fields.get("labels", self.labels)
        if self.run.kind == "session":
            self.last_used, self.origin = now, fields.get("origin", self.origin)
        if self.run.kind != "maintenance":
            self.state = "open"
        return self._lease()

    def heartbeat(self, fields, caller, now):
        _refuse("run_finished", caller != self.active(now))
        _refuse("run_claimed", self.run.runner not in (None, fields["runnerId"]))
        expires = now + self.run.lease_seconds * 1000
        self.run = replace(self.run, runner=fields["runnerId"], expires=expires)
        return self._lease()

    def finish(self, fields, caller, now):
        outcome = fields["outcome"]
        if self.outcomes.get(caller) != outcome:
            _refuse("run_finished", caller != self.active(now))
            runner = fields.get("runnerId")
            _refuse("run_claimed", runner and self.run.runner not in (None, runner))
            if (self.run.kind, outcome) == ("teardown", "succeeded"):
                _refuse("orphans_unreported", self.values and not self.run.reported)
                self.last_used = now
                if (self.values | self.earlier).keys() - self.orphans.keys():
                    self.state, self.teardown = "deleting", caller
                else:
                    self.state = "torn_down"
            if failure := fields.get("failure"):
                self.failures[caller] = failure["stage"]
            self._end(outcome, now)
        return {"runId": caller, "outcome": outcome}

    def cancel(self, fields, _, now):
        id = fields["runId"]
        if self.run and self.run.id == id:
            self._end("cancelled", now)
        _refuse("not_found", id not in self.outcomes)
        return {"runId": id, "outcome": self.outcomes[id]}

    def sweep(self, fields, *_):
        if self.teardown and self.teardown == fields["teardown"]:
            self._delete_owned()
            self.state, self.teardown = "torn_down", None
            self.revision += 1
        return {}

    def list(self, _, caller, now):
        _refuse("run_finished", caller != self.active(now))
        return self._listing()

    def _listing(self):
        latest = {id: (id, plug) for id, plug in self.values}.values()
        return {
            "records": {key: self.values[key] for key in latest},
            "displaced": {key: value for key, value in self.values.items() if key not in latest},
            "orphans": self.orphans,
            "interrupted": self.interrupted,
            "creating": set(),
            "activeRun": None,
            "inputs": {key: inputs for key, inputs in self.inputs.items() if inputs},
            "maybeDeleted": self.maybe_deleted,
            "revision": self.revision,
        }

    def history(self, fields, caller, now):
        _refuse("run_finished", caller != self.active(now))
        return self._history(fields, now)

    def _history(self, fields, now):
        return {"versions": self.versions((fields["id"], fields["plug"]), now), "unreadable": 0}

    def versions(self, key, now):
        aside = [each.version for each in self.aside(now) if each.key == key]
        return sorted([*aside, *self.earlier.get(key, ())], reverse=True)

    def get(self, _, __, now):
        runs = [*self.outcomes, *([self.run.id] if self.run else [])]
        return {
            "state": self.state,
            "activeRun": self.active(now),
            "records": dict.fromkeys(self.values),
            "orphans": self.orphans,
            "interrupted": self.interrupted if self.active(now) else self._all_markers(),
            "lastRunAt": self.run.expires if self._has_expired_session_run(now) else self.last_used,
            "origin": self.origin,
            "cleared": self._cleared(now),
            "labels": self.labels,
            "failures": {run: self.failures[run] for run in runs[-50:] if run in self.failures},
            "setAside": {
                each.version.revision: (each.key, each.version.why) for each in self.aside(now)
            },
        }

    def write(self, change, fields, caller, now):
        _refuse("run_finished", caller != self.active(now))
        _refuse("stale_revision", fields.get("expectedRevision", self.revision) != self.revision)
        self.revision += 1
        change(self, (fields.get("id"), fields.get("plug")), fields | {"now": now})
        return {"revision": self.revision}

    def set(self, key, fields):
        value, inputs = fields["value"], fields.get("inputs", self.inputs.get(key))
        why = fields.get("why", "replaced")
        sets_aside = why in ("dropped", "inputs_changed")
        is_elsewhere = sets_aside and inputs != self.inputs.get(key)
        if key in self.values and (self.values[key] != value or is_elsewhere):
            self._keep(key, why, fields["now"])
        self._store(key, value, inputs)
        if not fields.get("keepMarker"):
            self.creating.pop(key, None)

    def clear(self, key, fields):
        if "setAside" in fields:
            gone = [(key, revision) for revision in fields["setAside"]]
            left = (a for a in self.set_aside if (a.key, a.version.revision) not in gone)
            self.set_aside = tuple(left)
            return
        if key in self.values:
            self._keep(key, fields.get("why", "cleared"), fields["now"])
        if self.state == "torn_down":
            self.earlier.pop(key, None)
        self._remove(key)
        if not fields.get("keepMarker"):
            self.creating.pop(key, None)

    def report_orphans(self, _, fields):
        named = {(each["id"], each["plug"]): each["reason"] for each in fields["orphans"]}
        # To report a plug that has no record as `replaced` is to name the one that took the id.
        self.orphans = {}
        owned_ids = [key[0] for key in named.keys() - self.values if named[key] == "replaced"]
        for key in reversed(self.values):
            if key in named or key[0] in owned_ids:
                self.orphans[key] = named.get(key, "replaced")
            else:
                owned_ids.append(key[0])
        self.run = replace(self.run, reported=True)
        if "tearingDown" in fields:
            begun = {(each["id"], each["plug"]) for each in fields["tearingDown"]}
            self.maybe_deleted |= begun & self.values.keys()
        elif self.run.kind == "teardown":
            self.maybe_deleted |= self.values.keys() - self.orphans.keys()

    def move(self, target, fields):
        source = fields["fromId"], fields["plug"]
        if source in self.values:
            _refuse("record_exists", target in self.values)
            self._store(target, self.values[source], self.inputs[source])
            self.maybe_deleted |= {target} if source in self.maybe_deleted else set()
            self._remove(source)
            if source in self.earlier and target not in self.earlier:
                self.earlier[target] = self.earlier.pop(source)
        for markers in (self.creating, self.interrupted):
            if marker := markers.pop(source, None):
                markers[target] = self._joined(marker, markers.get(target))

    def mark_creating(self, key, _):
        self.creating[key] = self.run.id, 1

    def resolve_interrupted(self, key, _):
        self.interrupted.pop(key, None)

    def _keep(self, key, why, now):
        version = Version(self.revision, why, self.values[key], self.inputs[key])
        self.left_from[self.revision] = key
        if why in ("dropped", "inputs_changed"):
            self.set_aside += (Aside(key, version, now + SET_ASIDE_MS),)
        else:
            self.earlier[key] = (*self.earlier.get(key, ()), version)[-KEPT_VERSIONS:]

    def _cleared(self, now):
        """The service can name a record only while it keeps a value that left under that name."""
        gone = self.earlier.keys() - self.values.keys()
        named = {self.left_from[each.revision] for key in gone for each in self.versions(key, now)}
        return Between(gone & named, gone)

    def _delete_owned(self):
        for key in (self.values | self.earlier).keys() - self.orphans.keys():
            self._remove(key)
            self.earlier.pop(key, None)

    def _remove(self, key):
        for each in (self.values, self.inputs, self.orphans):
            each.pop(key, None)
        self.maybe_deleted -= {key}

    def _store(self, key, value, inputs):
        self.values.pop(key, None)
        self.orphans.pop(key, None)
        self.orphans |= {other: "replaced" for other in self.values if other[0] == key[0]}
        self.values[key], self.inputs[key] = value, inputs or None

    def _joined(self, marker, other):
        if other is None:
            return marker
        earliest = min(marker[0], other[0], key=[*self.outcomes, self.run.id].index)
        return earliest, marker[1] + other[1] - (marker[0] == other[0])

    def _all_markers(self):
        ended = self.creating.items()
        return self.interrupted | {k: self._joined(m, self.interrupted.get(k)) for k, m in ended}

    def _has_expired_session_run(self, now):
        return self.run and self.run.kind == "session" and not self.active(now)

    def _end(self, outcome, now):
        if self.run:
            if self.run.kind == "session":
                self.last_used = min(now, self.run.expires)
            self.outcomes[self.run.id] = outcome if self.active(now) else "expired"
            self.interrupted = self._all_markers()
            self.run, self.creating = None, {}

    def _lease(self):
        return {"runId": self.run.id, "kind": self.run.kind, "expiresAt": self.run.expires}


def _refuse(code, condition):
    if condition:
        raise Refusal(code)


WRITES = {
    "sessions.plugState.set": Session.set,
    "sessions.plugState.clear": Session.clear,
    "sessions.plugState.reportOrphans": Session.report_orphans,
    "sessions.plugState.move": Session.move,
    "sessions.plugState.markCreating": Session.mark_creating,
    "sessions.plugState.resolveInterrupted": Session.resolve_interrupted,
}
PROCEDURES = {
    "sessions.plugState.list": Session.list,
    "sessions.plugState.history": Session.history,
    "sessions.get": Session.get,
    "runs.start": Session.start,
    "runs.heartbeat": Session.heartbeat,
    "runs.finish": Session.finish,
    "runs.cancel": Session.cancel,
    "keys.rewrap": lambda *_: {},
    "sweep": Session.sweep,
}
