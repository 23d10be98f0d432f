"""Reads across sessions: which there are, which keys they use, and which wait for a sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from plugstate._contract.limits import MAX_ID_BYTES
from plugstate._contract.names import check_name
from plugstate.errors import ApiError
from plugstate_service.rules.head import Head, Teardown
from plugstate_service.rules.index_entry import IndexEntry
from plugstate_service.storage import items
from plugstate_service.storage.attributes import item_key
from plugstate_service.storage.cursors import cursor_after, read_cursor
from plugstate_service.storage.head_item import (
    LISTED,
    read_head,
    read_index_entry,
    read_pending_teardown,
)
from plugstate_service.storage.table import Item, Table

UNKNOWN_KEY = "unknown"
"""Stands for the key of an item whose `keyId` is damaged."""

# After this many scans of a megabyte each, a short page is better than a slow one.
_ENOUGH_SCANS = 20


@dataclass
class SessionDetails:
    head: Head | None = None
    labels: dict[str, str] = field(default_factory=dict)
    unreadable: bool = False


class KeyUse(NamedTuple):
    """A session needs this envelope key, for its records or for their history."""

    session_id: str
    key_id: str
    cursor: str


class Directory:
    def __init__(self, table: Table) -> None:
        self._table = table

    def overviews(
        self, cursor: str | None, limit: int, prefix: str
    ) -> tuple[list[IndexEntry], str | None]:
        """A page of the sessions whose id begins with `prefix`, and the cursor of the next.

        A cursor names a session, so a page can end only at one that has the prefix. This reads on
        past other scopes' sessions, however many there are. It may lag a write by a moment.
        """
        after = None if cursor is None else read_cursor(cursor, prefix)[0] | LISTED
        found: list[Item] = []
        for scans in count(1):
            page, after = self._table.scan("sessions", after, limit if scans == 1 else None, prefix)
            found += page
            if after is None or len(found) >= limit or (found and scans >= _ENOUGH_SCANS):
                break
        is_last = after is None and len(found) < limit
        found = found[:limit]
        return list(map(read_index_entry, found)), None if is_last else cursor_after(found[-1])

    def cursor_after(self, session_id: str) -> str:
        return cursor_after(item_key(session_id, items.HEAD))

    def details(self, session_ids: Sequence[str]) -> dict[str, SessionDetails]:
        """Heads and labels. CloudFormation cannot add them to the index, so they are batched."""
        details = {id: SessionDetails() for id in session_ids}
        keys = [item_key(id, sk) for id in session_ids for sk in (items.HEAD, items.LABELS)]
        for item in self._table.get_many(keys):
            session = details[item["pk"]["S"]]
            try:
                if item["sk"]["S"] == items.HEAD:
                    session.head = read_head(item)
                else:
                    session.labels = items.read_labels(item)
            except ApiError:
                session.unreadable = True
        return details

    def key_uses(self, cursor: str | None, now: int) -> tuple[list[KeyUse], str | None]:
        """Give each pair of a session and a key once.

        A page can end inside a session, so its cursor lists that session's keys seen so far.
        """
        after, key_ids = (None, []) if cursor is None else read_cursor(cursor)
        seen = {(after["pk"]["S"], key_id) for key_id in key_ids} if after else set()
        found, last = self._table.scan("keyed", after)
        uses = []
        for item in found:
            use = item["pk"]["S"], _key_id(item)
            if use not in seen and not items.has_expired(item, now):
                seen.add(use)
                uses.append(KeyUse(*use, cursor_after(item)))
        if last is None:
            return uses, None
        return uses, cursor_after(last, *(key for id, key in seen if id == last["pk"]["S"]))

    def pending_teardowns(self) -> Iterator[tuple[str, Teardown]]:
        after = None
        while True:
            found, after = self._table.scan("deleting", after)
            yield from filter(None, map(read_pending_teardown, found))
            if after is None:
                return


def _key_id(item: Item) -> str:
    try:
        return check_name(item["keyId"]["S"], MAX_ID_BYTES)
    except (LookupError, ValueError):
        return UNKNOWN_KEY
