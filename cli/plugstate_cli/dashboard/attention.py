"""Which sessions need an operator, and why. This module does no I/O."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from plugstate._contract.wire.runs import Failure
from plugstate._contract.wire.sessions import RunInfo, SessionSummary, SessionView
from plugstate_cli.output.phrases import count, last_outcome

# A sweep takes seconds.
STUCK_AFTER = timedelta(minutes=15)
ABANDONED_DAYS = 7


class Urgency(IntEnum):
    """In the order of the list."""

    LEAK = 0
    STUCK = 1
    LEFT_OVER = 2
    ABANDONED = 3
    FAILED = 4


class Problem(NamedTuple):
    urgency: Urgency
    text: str


def problems(session: SessionSummary, now: datetime) -> Iterator[Problem]:
    """Most urgent first."""
    if session.unreadable:  # Its other fields may be wrong.
        yield Problem(Urgency.LEAK, "Unreadable session")
        return
    if session.found_unreadable:
        yield Problem(Urgency.LEAK, "Unreadable state")
    is_teardown = session.last_kind == "teardown"
    if is_teardown and session.last_outcome not in (None, "succeeded"):
        yield Problem(Urgency.LEAK, last_outcome(session).capitalize())
    if session.maybe_deleted_count and not is_tearing_down(session):
        marked = count(session.maybe_deleted_count, "resource")
        yield Problem(Urgency.LEAK, f"{marked} may be deleted")
    if session.orphan_count:
        yield Problem(Urgency.LEAK, count(session.orphan_count, "orphan"))
    if session.interrupted_count:
        yield Problem(Urgency.LEAK, count(session.interrupted_count, "interrupted create"))
    if session.set_aside_count:
        yield Problem(Urgency.LEAK, count(session.set_aside_count, "set-aside value"))
    if session.state == "deleting" and now - session.last_run_at > STUCK_AFTER:
        yield Problem(Urgency.STUCK, "Stuck deleting")
    if session.state == "torn_down" and session.record_count:
        held = count(session.record_count, "record")
        yield Problem(Urgency.LEFT_OVER, f"Torn down, still holds {held}")
    owns_records = session.state == "open" and session.record_count > session.orphan_count
    if owns_records and is_idle(session, ABANDONED_DAYS, now):
        yield Problem(Urgency.ABANDONED, f"Idle for over {ABANDONED_DAYS} days")
    if not is_teardown and session.last_outcome in ("failed", "expired"):
        yield Problem(Urgency.FAILED, f"Last run {session.last_outcome}")


def is_idle(session: SessionSummary, days: int, now: datetime) -> bool:
    """As `reap --idle` judges it."""
    return session.last_outcome is not None and session.last_run_at <= now - timedelta(days=days)


def is_tearing_down(session: SessionSummary) -> bool:
    is_running = session.last_kind == "teardown" and session.last_outcome is None
    return is_running or session.state == "deleting"


def last_run(view: SessionView) -> RunInfo | None:
    """None if it is so old that the service no longer keeps it."""
    return next((run for run in view.runs if run.kind != "maintenance"), None)


def summarize(view: SessionView) -> SessionSummary:
    """The session as the list has it, so that one set of rules judges both pages."""
    lacks_an_item = any(record.size is None for record in view.records)
    return SessionSummary(
        session_id=view.session_id,
        state=view.state,
        # A service before 1.2 does not say, and the session then does not count as idle.
        last_run_at=view.last_run_at or datetime.now(UTC),
        last_kind=view.last_kind,
        last_outcome=view.last_outcome,
        record_count=len(view.records),
        orphan_count=len(view.orphans),
        interrupted_count=len(view.interrupted),
        set_aside_count=len(view.set_aside),
        maybe_deleted_count=sum(record.maybe_deleted for record in view.records),
        found_unreadable=Failure(stage="state") if lacks_an_item else view.found_unreadable,
    )
