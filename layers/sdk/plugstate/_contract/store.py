"""What the runner needs of a store. `Client` and the memory store both provide it."""

from collections.abc import Iterable, Mapping
from typing import Literal, Protocol

from pydantic import JsonValue

from plugstate._contract.wire.base import Kind, SetAsideWhy, Verdict
from plugstate._contract.wire.runs import EndedRun, Failure, Lease
from plugstate._contract.wire.state import Listing, Orphan, Written


class StateStore(Protocol):
    def list(self) -> Listing: ...
    def set(
        self,
        id: str,
        plug: str,
        value: JsonValue,
        *,
        why: Literal["migrated", SetAsideWhy] | None = None,
        inputs: Mapping[str, str] | None = None,
        keep_marker: bool = False,
    ) -> Written: ...
    def clear(
        self, id: str, plug: str, *, why: SetAsideWhy | None = None, keep_marker: bool = False
    ) -> Written: ...
    def report_orphans(
        self, orphans: Iterable[Orphan], *, tearing_down: Iterable[tuple[str, str]] | None = None
    ) -> Written: ...
    def move(self, id: str, plug: str, *, from_id: str) -> Written: ...
    def mark_creating(self, id: str, plug: str) -> Written: ...
    def resolve_interrupted(self, id: str, plug: str) -> Written: ...


class RunControl(Protocol):
    def heartbeat(self, *, runner_id: str | None = None, kind: Kind | None = None) -> Lease: ...
    def finish(
        self, outcome: Verdict, *, runner_id: str | None = None, failure: Failure | None = None
    ) -> EndedRun: ...
