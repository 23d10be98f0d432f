"""The part of a head that the index of sessions holds."""

from typing import NamedTuple

from plugstate._contract.wire.base import SessionState


class IndexEntry(NamedTuple):
    """It is as of the last write, so it does not show that a lease has run out since."""

    session_id: str
    state: SessionState
    last_run_ms: int
    records: int
    orphans: int
    creating: int
    interrupted: int
