"""`sessions.plugState.*`"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError, to_json

from plugstate._contract.limits import MAX_INPUTS_BYTES, MAX_RECORDS, MAX_SET_ASIDE_PER_RECORD
from plugstate._contract.names import Id, PlugName
from plugstate._contract.wire.base import (
    Kind,
    Reason,
    Reply,
    Request,
    SessionRequest,
    SetAsideWhy,
    Why,
)


def _within_limit(digests: dict[str, str]) -> dict[str, str]:
    if len(to_json(digests)) > MAX_INPUTS_BYTES:
        raise PydanticCustomError("size", f"must be at most {MAX_INPUTS_BYTES} bytes as JSON")
    return digests


Digests = Annotated[
    dict[Id, Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]], AfterValidator(_within_limit)
]


class HistoryRequest(SessionRequest):
    id: Id
    plug: PlugName


class WriteRequest(SessionRequest):
    expected_revision: Annotated[int, Field(ge=0)] | None = None


class RecordRequest(WriteRequest):
    id: Id
    plug: PlugName


class ChangeRequest(RecordRequest):
    keep_marker: bool = Field(
        default=False,
        description="Keep this run's marker, since another create is still under way.",
    )


class SetRequest(ChangeRequest):
    value: Any = Field(repr=False, description="Any JSON value, at most 16,384 bytes when compact.")
    why: Literal["replaced", "migrated", SetAsideWhy] = Field(
        "replaced",
        description="What the history says of the value that this one replaces. `dropped` and "
        "`inputs_changed` set it aside.",
    )
    inputs: Digests | None = Field(
        default=None,
        description="A digest of each of the plug's inputs, by name, in at most 2,048 bytes. "
        "Without it, the record keeps those that it has.",
    )


class ClearRequest(ChangeRequest):
    why: Literal["cleared", SetAsideWhy] = Field(
        "cleared", description="`dropped` and `inputs_changed` set the value aside."
    )
    set_aside: list[int] | None = Field(
        default=None,
        max_length=MAX_SET_ASIDE_PER_RECORD,
        description="Remove the set-aside values of these revisions instead of the record.",
    )


class MoveRequest(RecordRequest):
    from_id: Id


class NamedRecord(Request):
    id: Id
    plug: PlugName


class ReportedOrphan(NamedRecord):
    reason: Reason


class ReportOrphansRequest(WriteRequest):
    orphans: list[ReportedOrphan] = Field(fail_fast=True)
    tearing_down: list[NamedRecord] | None = Field(
        default=None,
        max_length=MAX_RECORDS,
        description="The records whose resources this run is about to delete. In a teardown run "
        "it defaults to all that are not orphans.",
    )


class Written(Reply):
    """The write is stored."""

    revision: int


class Record(Reply):
    """One plug's value at one id."""

    id: str
    plug: str
    value: Any = Field(repr=False)


class Orphan(Reply):
    """A record that no entry of blaise.yml owns."""

    id: str
    plug: str
    reason: Reason


class InterruptedCreate(Reply):
    """A run announced a create and ended without storing its result.

    If `count` runs did, `runId` and `startedAt` are the earliest one's.
    """

    id: str
    plug: str
    run_id: str
    started_at: datetime
    count: int = 1


class SetAside(Reply):
    """A value that left its record, but may point at a live resource. It is in the history."""

    id: str
    plug: str
    why: SetAsideWhy
    expires_at: datetime
    revision: int


class RecordInputs(Reply):
    """The digests of the inputs that a record's resource was created with."""

    id: str
    plug: str
    digests: dict[str, str] = Field(repr=False)


class MaybeDeleted(Reply):
    """A teardown began on this record and did not clear it, so its resource may be gone."""

    id: str
    plug: str


class ActiveRun(Reply):
    """The run that holds the session, and may change what a read-only run has read."""

    run_id: str
    kind: Kind
    started_at: datetime


class Listing(Reply):
    """All of a session's state. Look for an (id, plug) in `records` and in `displaced`.

    `records` has the one written last at each id, and `displaced` the other plugs' records there.
    """

    records: list[Record]
    displaced: list[Record]
    orphans: list[Orphan]
    interrupted: list[InterruptedCreate]
    revision: int
    inputs: list[RecordInputs] = Field(default_factory=list)
    maybe_deleted: list[MaybeDeleted] = Field(default_factory=list)
    active_run: ActiveRun | None = Field(default=None, description="Given to a read-only run only.")
    creating: list[InterruptedCreate] = Field(
        default_factory=list,
        description="The creates that `activeRun` has announced and not recorded yet.",
    )


class Version(Reply):
    """An earlier value. `revision` and `at` are those of the write that took it from its record."""

    revision: int
    value: Any = Field(repr=False)
    at: datetime
    why: Why
    inputs: dict[str, str] = Field(default_factory=dict, repr=False)


class History(Reply):
    """Newest first. `unreadable` counts the values that were altered, or whose key is gone."""

    versions: list[Version]
    unreadable: int = 0
