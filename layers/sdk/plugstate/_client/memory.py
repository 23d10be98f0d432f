"""One session's state in memory, under the same rules as the service."""

import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import JsonValue

from plugstate._contract.claims import check_kind, check_runner
from plugstate._contract.content import Content
from plugstate._contract.history import Archive, Place, VersionInfo
from plugstate._contract.limits import (
    DEFAULT_HEARTBEAT_SECONDS,
    DEFAULT_LEASE_SECONDS,
    MAX_ID_BYTES,
    MAX_PLUG_BYTES,
)
from plugstate._contract.manifest import Manifest, Marker, RecordName
from plugstate._contract.names import check_name
from plugstate._contract.replies import describe_history, describe_set_aside, describe_state
from plugstate._contract.values import encode_value
from plugstate._contract.wire.base import Kind, SetAsideWhy, Verdict, Why
from plugstate._contract.wire.runs import EndedRun, Failure, Lease
from plugstate._contract.wire.state import History, Listing, Orphan, SetAside, Written
from plugstate.errors import ApiError, PlugstateError, run_finished


class Crash(BaseException):
    """Simulates the death of the process, so a plug's `except Exception` does not catch it."""

    def __init__(self, name: RecordName) -> None:
        self.name = name


class MemorySession:
    def __init__(self) -> None:
        self.manifest = Manifest()
        self.archive = Archive()
        self.records: dict[RecordName, Content] = {}
        self.versions: dict[Place, tuple[RecordName, VersionInfo, Content]] = {}
        self.revision = 0
        self.torn_down = False
        self.run: MemoryRun | None = None
        self.runs_started = 0
        self.fail_next_write = False
        self.crash_on_next_set = False

    def start(self, kind: Kind) -> "MemoryRun":
        """Supersedes the active run, if there is one."""
        self.end_run()
        self.runs_started += 1
        if kind != "maintenance":
            self.torn_down = False
        self.run = MemoryRun(self, f"run_{self.runs_started}", kind)
        return self.run

    def end_run(self) -> None:
        self.run, self.manifest = None, self.manifest.end_run()

    def keep(self, name: RecordName, why: Why) -> None:
        """Copy the record into the history, ahead of the commit that changes it."""
        info = VersionInfo(self.revision + 1, _now(), why)
        self.archive, place = self.archive.keep(name, why, info.revision, info.at_ms)
        self.versions[place] = name, info, self.records[name]

    def commit(
        self, manifest: Manifest, put: Mapping[RecordName, Content] | None = None
    ) -> Written:
        known = {**self.records, **(put or {})}
        self.manifest, self.records = manifest, {name: known[name] for name in manifest.entries}
        self.archive = self.archive.trim(manifest.entries)
        self.versions = {place: self.versions[place] for place in self.archive.places(_now())}
        self.revision += 1
        return Written(revision=self.revision)

    def listing(self) -> Listing:
        return describe_state(self.manifest, self.revision, self.records)

    def set_aside(self) -> list[SetAside]:
        aside = [kept for place, kept in self.versions.items() if place.slot is None]
        return [describe_set_aside(name, info) for name, info, _ in sorted(aside)]

    def history(self, name: RecordName) -> History:
        versions = [self.versions[place][1:] for place in self.archive.places_of(name, _now())]
        return describe_history(versions)


class MemoryRun:
    """A `StateStore` and a `RunControl`."""

    def __init__(self, session: MemorySession, run_id: str, kind: Kind) -> None:
        self._session = session
        self._run_id = run_id
        self._kind = kind
        self._runner_id: str | None = None
        self._reported = False
        self._outcome: Verdict | None = None

    def list(self) -> Listing:
        self._held()
        return self._session.listing()

    def history(self, id: str, plug: str) -> History:
        self._held()
        return self._session.history(_key(id, plug))

    def set(
        self,
        id: str,
        plug: str,
        value: JsonValue,
        *,
        why: Literal["migrated", SetAsideWhy] | None = None,
        inputs: Mapping[str, str] | None = None,
        keep_marker: bool = False,
    ) -> Written:
        session, key, text = self._session, _key(id, plug), encode_value(value)
        manifest = self._held().write(key, digest="", keep_marker=keep_marker)
        if session.crash_on_next_set:
            session.crash_on_next_set = False
            session.end_run()
            raise Crash(key)
        self._fail_if_asked()
        old = session.records.get(key)
        new = (old or Content(text)).replaced(text, inputs)
        if old and old.enters_history(new, why or "replaced"):
            session.keep(key, why or "replaced")
        return session.commit(manifest, {key: new})

    def clear(
        self, id: str, plug: str, *, why: SetAsideWhy | None = None, keep_marker: bool = False
    ) -> Written:
        key = _key(id, plug)
        manifest = self._held().remove(key, keep_marker=keep_marker)
        self._fail_if_asked()
        if key in self._session.records:
            self._session.keep(key, why or "cleared")
        if self._session.torn_down:
            self._session.archive = self._session.archive.without_ring_of(key)
        return self._session.commit(manifest)

    def forget_set_aside(self, id: str, plug: str, revisions: Iterable[int]) -> Written:
        manifest = self._held()
        self._session.archive = self._session.archive.forget(_key(id, plug), revisions)
        return self._session.commit(manifest)

    def report_orphans(
        self, orphans: Iterable[Orphan], *, tearing_down: Iterable[tuple[str, str]] | None = None
    ) -> Written:
        manifest = self._held().report({_key(each.id, each.plug): each.reason for each in orphans})
        named = None if tearing_down is None else [_key(*name) for name in tearing_down]
        self._reported = True
        return self._session.commit(manifest.tearing_down(named, self._kind))

    def move(self, id: str, plug: str, *, from_id: str) -> Written:
        session, source, target = self._session, _key(from_id, plug), _key(id, plug)
        manifest = self._held().move(source, target, digest="")
        if source not in session.records:
            return session.commit(manifest)
        session.archive = session.archive.move(source, target)
        return session.commit(manifest, {target: session.records[source]})

    def mark_creating(self, id: str, plug: str) -> Written:
        marker = Marker(self._run_id, _now())
        return self._session.commit(self._held().mark_creating(_key(id, plug), marker))

    def resolve_interrupted(self, id: str, plug: str) -> Written:
        return self._session.commit(self._held().resolve_interrupted(_key(id, plug)))

    def heartbeat(self, *, runner_id: str | None = None, kind: Kind | None = None) -> Lease:
        self._held()
        check_kind(self._kind, kind)
        check_runner(self._run_id, self._runner_id, runner_id)
        self._runner_id = self._runner_id or runner_id
        return Lease(
            run_id=self._run_id,
            kind=self._kind,
            expires_at=datetime.now(UTC) + timedelta(seconds=DEFAULT_LEASE_SECONDS),
            lease_seconds=DEFAULT_LEASE_SECONDS,
            heartbeat_seconds=DEFAULT_HEARTBEAT_SECONDS,
        )

    def finish(
        self, outcome: Verdict, *, runner_id: str | None = None, failure: Failure | None = None
    ) -> EndedRun:
        session = self._session
        if outcome != self._outcome:
            manifest = self._held()
            check_runner(self._run_id, self._runner_id, runner_id)
            if self._kind == "teardown" and outcome == "succeeded":
                manifest.check_teardown(reported=self._reported)
                session.archive = session.archive.without(
                    session.archive.abandoned(manifest.orphans)
                )
                # The run ends first, so that its markers outlive the records.
                session.commit(manifest.end_run().remove(*manifest.owned))
                session.torn_down = True
            session.end_run()
            self._outcome = outcome
        return EndedRun(run_id=self._run_id, outcome=outcome)

    def _held(self) -> Manifest:
        if self._session.run is not self:
            raise run_finished(self._run_id)
        return self._session.manifest

    def _fail_if_asked(self) -> None:
        if self._session.fail_next_write:
            self._session.fail_next_write = False
            raise PlugstateError("The test made this write fail. Nothing was stored.")


def _now() -> int:
    return time.time_ns() // 1_000_000


def _key(id: str, plug: str) -> RecordName:
    try:
        return RecordName(check_name(id, MAX_ID_BYTES), check_name(plug, MAX_PLUG_BYTES))
    except ValueError as error:
        raise ApiError("invalid_request", f"An id or a plug name {error}.") from None
