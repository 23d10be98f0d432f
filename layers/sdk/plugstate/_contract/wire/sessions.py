"""`sessions.get` and `sessions.list`. Nothing here can hold a value."""

from datetime import datetime
from typing import Annotated

from pydantic import AwareDatetime, Field

from plugstate._contract.limits import MAX_PAGE_SIZE
from plugstate._contract.wire.base import Kind, Outcome, Reply, Request, SessionState
from plugstate._contract.wire.runs import Failure, Labels, Origin
from plugstate._contract.wire.state import InterruptedCreate, Orphan, SetAside


class ListSessionsRequest(Request):
    state: SessionState | None = None
    with_orphans: bool = Field(
        default=False, description="Only sessions with orphans or interrupted creates."
    )
    idle_since: AwareDatetime | None = Field(
        default=None, description="Only sessions whose last run ended by this time."
    )
    labels: Labels | None = Field(
        default=None, description="Only sessions with all of these labels."
    )
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)] = 100
    cursor: str | None = None


class RecordInfo(Reply):
    """`size` and `updatedAt` are null when the record's item is gone from the table."""

    id: str
    plug: str
    size: int | None
    updated_at: datetime | None
    maybe_deleted: bool = Field(
        default=False, description="A teardown began on it, and did not clear it."
    )


class OrphanInfo(Orphan, RecordInfo):
    """A record that no entry of blaise.yml owns."""


class ClearedRecord(Reply):
    """A record that is gone, and whose earlier values are still in the history."""

    id: str
    plug: str


class RunInfo(Reply):
    """`outcome` and `endedAt` are null while the run is active."""

    run_id: str
    kind: Kind
    started_at: datetime
    expires_at: datetime
    ended_at: datetime | None
    outcome: Outcome | None
    failure: Failure | None = None
    started_by: str | None = Field(
        default=None, description="The ARN of the caller of `runs.start`."
    )
    origin: Origin | None = None


class SessionView(Reply):
    """`records` holds every record, orphans too. `runs` holds the latest 50, newest first.

    They always include the last run that was not maintenance, unless it has expired from the table.

    `lastRunAt`, `lastKind`, `lastOutcome` and `foundUnreadable` are as in `sessions.list`.
    """

    session_id: str
    state: SessionState
    labels: dict[str, str]
    active_run: RunInfo | None
    records: list[RecordInfo]
    orphans: list[OrphanInfo]
    interrupted: list[InterruptedCreate]
    runs: list[RunInfo]
    run_count: int
    set_aside: list[SetAside] = Field(default_factory=list)
    cleared: list[ClearedRecord] = Field(default_factory=list)
    last_run_at: datetime | None = None
    last_kind: Kind | None = None
    last_outcome: Outcome | None = None
    found_unreadable: Failure | None = None
    origin: Origin | None = Field(
        default=None, description="That of the last session run that gave one. It does not expire."
    )


class SessionSummary(Reply):
    """`lastKind` and `lastOutcome`, null while it is active, are the last run's.

    `lastRunAt` is when that run ended, or when it began if it is still active. Maintenance runs do
    not count, and a teardown moves `lastRunAt` only when it succeeds.
    """

    session_id: str
    state: SessionState
    last_run_at: datetime
    last_outcome: Outcome | None
    record_count: int
    orphan_count: int
    interrupted_count: int
    set_aside_count: int = 0
    last_kind: Kind | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    maybe_deleted_count: int = 0
    found_unreadable: Failure | None = Field(
        default=None,
        description="The failure of a run that got `state_unreadable`. It stays until the record "
        "that it names is set or cleared, or the next session run or teardown starts.",
    )
    unreadable: bool = Field(
        default=False,
        description="The session's own item in the table is damaged, so the other fields may be "
        "wrong. `sessions.get` says which item it is.",
    )


class SessionPage(Reply):
    """In no particular order. A page may be short or empty: only a null `cursor` is the end."""

    sessions: list[SessionSummary]
    cursor: str | None
