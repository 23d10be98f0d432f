"""`sessions.get`. Its function has no KMS permission, so it cannot show a value."""

from plugstate._contract.manifest import RecordName
from plugstate._contract.replies import describe_set_aside
from plugstate._contract.times import as_datetime
from plugstate._contract.wire.base import SessionRequest
from plugstate._contract.wire.runs import Failure
from plugstate._contract.wire.sessions import (
    ClearedRecord,
    OrphanInfo,
    RecordInfo,
    RunInfo,
    SessionView,
)
from plugstate_service.rules import lifecycle
from plugstate_service.rules.access import IamCaller
from plugstate_service.rules.head import Head, PastRun, Run, RunSource
from plugstate_service.rules.refusals import no_such_session
from plugstate_service.runtime.environment import Environment
from plugstate_service.storage.store import SessionContents

RUNS_SHOWN = 50


def get_session(env: Environment, caller: IamCaller, request: SessionRequest) -> SessionView:
    """Describe a session: its runs, its records and what may have leaked. Never a value."""
    now = env.clock.now()
    stored = env.store.contents(request.session_id)
    head, past = stored.head, stored.past_runs
    if head is None:
        raise no_such_session(request.session_id)
    current = lifecycle.as_of(head, now)
    head, past = current.head, [*past, *filter(None, [current.ended])]
    past.sort(key=lambda run: (run.started_ms, run.ended_ms), reverse=True)
    runs = {run.run_id: run for run in (head.run, *past) if run}
    shown = [_run_info(run, stored) for run in _latest(list(runs.values()))]
    records = {key: _record_info(key, head, stored) for key in sorted(head.manifest.entries)}
    aside = sorted(stored.set_aside, key=lambda version: (version.name, version.info))
    unexpired = {each.revision for each in head.archive.aside(now)}
    return SessionView(
        session_id=head.session_id,
        state=head.state,
        labels=stored.labels,
        active_run=_run_info(head.run, stored) if head.run else None,
        records=list(records.values()),
        orphans=[
            OrphanInfo(**dict(records[key]), reason=reason)
            for key, reason in sorted(head.manifest.orphans.items())
        ],
        interrupted=[each for _, each in sorted(head.manifest.interrupted_creates.items())],
        runs=shown,
        run_count=len(runs),
        set_aside=[
            describe_set_aside(version.name, version.info)
            for version in aside
            if version.info.revision in unexpired
        ],
        cleared=[ClearedRecord(**name._asdict()) for name in _cleared(env, head)],
        last_run_at=as_datetime(head.last_run_ms),
        last_kind=head.last_kind,
        last_outcome=head.last_outcome,
        found_unreadable=head.found_unreadable,
        origin=stored.origin,
    )


def _latest(runs: list[Run | PastRun]) -> list[Run | PastRun]:
    """Maintenance runs must not push out the last other run, which says why it failed."""
    latest = runs[:RUNS_SHOWN]
    real = next((run for run in runs if run.kind != "maintenance"), None)
    return latest if real is None or real in latest else [*latest[:-1], real]


def _cleared(env: Environment, head: Head) -> list[RecordName]:
    if not head.archive.abandoned(head.manifest.entries):
        return []
    gone = env.store.names_in_history(head.session_id) - head.manifest.entries.keys()
    return sorted(filter(head.archive.has_ring, gone))


def _record_info(key: RecordName, head: Head, stored: SessionContents) -> RecordInfo:
    facts = stored.records.get(key)
    return RecordInfo(
        id=key.id,
        plug=key.plug,
        size=facts.size if facts else None,
        updated_at=as_datetime(facts.written_ms) if facts else None,
        maybe_deleted=head.manifest.entries[key].maybe_deleted,
    )


def _run_info(run: Run | PastRun, stored: SessionContents) -> RunInfo:
    source = stored.sources.get(run.run_id, RunSource())
    past = run if isinstance(run, PastRun) else None
    return RunInfo(
        run_id=run.run_id,
        kind=run.kind,
        started_at=as_datetime(run.started_ms),
        expires_at=as_datetime(run.expires_ms),
        ended_at=as_datetime(past.ended_ms) if past else None,
        outcome=past.outcome if past else None,
        # Replies leave out unset fields. This copy sets them all, so null ones are sent too.
        failure=Failure(**dict(past.failure)) if past and past.failure else None,
        started_by=source.started_by,
        origin=source.origin,
    )
