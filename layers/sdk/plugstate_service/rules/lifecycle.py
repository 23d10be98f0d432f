"""How runs begin and end."""

from dataclasses import replace

from plugstate._contract.claims import check_kind, check_runner
from plugstate._contract.times import as_datetime
from plugstate._contract.wire.base import Kind, Outcome, Verdict
from plugstate._contract.wire.runs import Failure
from plugstate.errors import ApiError, run_finished
from plugstate_service.rules.head import Change, Head, PastRun, Run, Teardown, TokenClaims


def active_run(head: Head | None, now: int) -> Run | None:
    """Take `now` before reading the head: a later time can pass a lease renewed meanwhile."""
    return head.run if head and head.run and head.run.expires_ms > now else None


def holds(head: Head | None, claims: TokenClaims, now: int) -> bool:
    """Whether the token is the active run's."""
    run = active_run(head, now)
    return run is not None and run.fence == claims.fence


def held(head: Head | None, claims: TokenClaims, now: int) -> tuple[Head, Run]:
    if not (head and head.run and holds(head, claims, now)):
        raise run_finished(claims.run_id)
    return head, head.run


def as_of(head: Head, now: int) -> Change:
    """Nothing is written when a lease runs out. Readers use this to see the run as expired."""
    return Change(head) if active_run(head, now) else end(head, "expired", now)


def start(head: Head, run: Run, *, supersede: bool, if_idle_since_ms: int | None = None) -> Change:
    now = run.started_ms
    if head.state == "deleting":
        raise ApiError(
            "teardown_pending",
            "The session's teardown succeeded and its records are being deleted. No run was "
            "started. Try again shortly.",
        )
    other, change = active_run(head, now), end(head, "superseded", now)
    last_run_ms = head.last_run_ms if other and not supersede else change.head.last_run_ms
    if if_idle_since_ms is not None and head.version and last_run_ms > if_idle_since_ms:
        raise ApiError(
            "not_idle",
            "The session was used after the time in ifIdleSince. No run was started. Leave it.",
            lastRunAt=_timestamp(last_run_ms),
        )
    if other and not supersede:
        raise ApiError(
            "run_active",
            f'Run "{other.run_id}" is active in this session. No run was started. Wait for it to '
            "finish or for its lease to run out, cancel it, or supersede it.",
            runId=other.run_id,
            kind=other.kind,
            expiresAt=_timestamp(other.expires_ms),
        )
    started = replace(change.head, run=run)
    if run.kind != "maintenance":
        started = replace(
            started, state="open", last_kind=run.kind, last_outcome=None, found_unreadable=None
        )
    # A maintenance run or a failed teardown must not make an idle session look used.
    if run.kind == "session":
        started = replace(started, last_run_ms=now)
    return replace(change, head=started)


def heartbeat(
    head: Head | None,
    claims: TokenClaims,
    now: int,
    runner_id: str | None,
    lease_seconds: int | None = None,
    kind: Kind | None = None,
) -> Change:
    head, run = held(head, claims, now)
    check_kind(run.kind, kind)
    check_runner(run.run_id, run.runner_id, runner_id)
    seconds = lease_seconds or run.lease_seconds
    renewed = run._replace(
        runner_id=run.runner_id or runner_id,
        lease_seconds=seconds,
        expires_ms=now + seconds * 1000,
    )
    return Change(replace(head, run=renewed), holder=claims)


def finish(
    head: Head | None,
    claims: TokenClaims,
    now: int,
    verdict: Verdict,
    runner_id: str | None = None,
    failure: Failure | None = None,
) -> Change:
    head, run = held(head, claims, now)
    check_runner(run.run_id, run.runner_id, runner_id)
    if run.kind == "teardown" and verdict == "succeeded":
        head.manifest.check_teardown(reported=run.reported)
        head = replace(head, state="torn_down", last_run_ms=now)
        if has_leftovers(head):
            head = replace(head, state="deleting", teardown=Teardown(run.fence, now))
    if failure and failure.error_type == "state_unreadable":
        head = replace(head, found_unreadable=failure)
    return replace(end(head, verdict, now, failure), holder=claims)


def has_leftovers(head: Head) -> bool:
    """Whether a teardown's sweep has records to delete, or their history."""
    return bool(head.manifest.owned or head.archive.abandoned(head.manifest.entries))


def end(head: Head, outcome: Outcome, now: int, failure: Failure | None = None) -> Change:
    """End the head's run, if it has one. If its lease has run out, its outcome is `expired`."""
    run = head.run
    if run is None:
        return Change(head)
    if run.expires_ms <= now:
        outcome, now = "expired", run.expires_ms
    ended = PastRun(
        run.run_id, run.kind, run.fence, run.started_ms, run.expires_ms, now, outcome, failure
    )
    head = replace(
        head, run=None, last_outcome=head.last_outcome or outcome, manifest=head.manifest.end_run()
    )
    if run.kind == "session":
        head = replace(head, last_run_ms=now)
    return Change(head, ended=ended)


def _timestamp(ms: int) -> str:
    return as_datetime(ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")
