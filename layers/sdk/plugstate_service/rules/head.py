"""A session's head, the one item that every write goes through, and what a write may carry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from plugstate._contract.history import Archive, Place, VersionInfo
from plugstate._contract.manifest import Manifest, RecordName
from plugstate._contract.wire.base import Kind, Outcome, SessionState
from plugstate._contract.wire.runs import Failure, Origin


class TokenClaims(NamedTuple):
    """What a run token says."""

    session_id: str
    run_id: str
    fence: str
    read_only_until_ms: int | None = None
    """Set for a read-only run. No head knows of such a run, so its token says when it ends."""


class WrappedKey(NamedTuple):
    """A session's data key, encrypted under the KMS key `key_id`."""

    key_id: str
    blob: bytes


class Sealed(NamedTuple):
    """A record's `Content`, with each field encrypted."""

    value: bytes
    others: Mapping[str, bytes] = {}
    """The other fields that the record has, by name."""


class StoredVersion(NamedTuple):
    """An earlier value: a copy of its ciphertext, and all that it takes to open it."""

    name: RecordName
    """The name it was sealed under. Its record may have moved since."""
    sealed: Sealed
    key: WrappedKey
    info: VersionInfo


class Teardown(NamedTuple):
    """The teardown that succeeded and is being swept."""

    fence: str
    since_ms: int


class Run(NamedTuple):
    run_id: str
    kind: Kind
    fence: str
    started_ms: int
    lease_seconds: int
    expires_ms: int
    runner_id: str | None = None
    reported: bool = False


class PastRun(NamedTuple):
    run_id: str
    kind: Kind
    fence: str
    started_ms: int
    expires_ms: int
    ended_ms: int
    outcome: Outcome
    failure: Failure | None = None


class RunSource(NamedTuple):
    """Who started a run, and from which commit. It is stored apart, to keep the head small."""

    started_by: str | None = None
    origin: Origin | None = None


@dataclass(frozen=True)
class Head:
    session_id: str
    last_run_ms: int
    """When the last session run or successful teardown ended, or the active session run began."""
    version: int = 0
    """Rises with every commit. `revision` rises only with a run's writes to its state."""
    revision: int = 0
    state: SessionState = "open"
    last_kind: Kind | None = None
    last_outcome: Outcome | None = None
    found_unreadable: Failure | None = None
    """The failure of a run that could not read the state, until the state may be readable again."""
    run: Run | None = None
    """Stays here past its lease, until another run replaces it."""
    teardown: Teardown | None = None
    key: WrappedKey | None = None
    manifest: Manifest = field(default_factory=Manifest)
    archive: Archive = field(default_factory=Archive)
    reserved_until_ms: int = 0
    """Until then the run's writes wait, since someone is trying to end it. A commit resets it."""
    unknown_attributes: Mapping[str, Any] = field(default_factory=dict)
    """What a later release stored in the head's item. Every write stores it again, unchanged."""


@dataclass(frozen=True)
class Change:
    """The next head, and the items to commit with it."""

    head: Head
    put: Mapping[RecordName, Sealed] = field(default_factory=dict)
    keep: Mapping[Place, StoredVersion] = field(default_factory=dict)
    """Earlier values to store. The store deletes those that `head.archive` no longer lists."""
    delete: Sequence[RecordName] = ()
    ended: PastRun | None = None
    source: RunSource | None = None
    """Who started `head.run`. Set only by the change that starts it."""
    labels: Mapping[str, str] | None = None
    holder: TokenClaims | None = None
    """The run that makes the change, which must still hold the session when it lands."""
