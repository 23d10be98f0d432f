"""One session's state. Callers see heads and changes, and this module turns them into items."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from plugstate._contract.history import Place
from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.runs import Origin
from plugstate.errors import ApiError
from plugstate_service.rules.head import Change, Head, PastRun, RunSource, Sealed, StoredVersion
from plugstate_service.storage import items
from plugstate_service.storage.attributes import item_key
from plugstate_service.storage.condition import condition
from plugstate_service.storage.head_item import head_item, read_head
from plugstate_service.storage.items import RecordMetadata
from plugstate_service.storage.table import Item, Refused, Table


@dataclass
class SessionContents:
    """What `sessions.get` shows of a session."""

    head: Head | None = None
    records: dict[RecordName | None, RecordMetadata] = field(default_factory=dict)
    past_runs: list[PastRun] = field(default_factory=list)
    sources: dict[str, RunSource] = field(default_factory=dict)
    """By run id."""
    origin: Origin | None = None
    labels: dict[str, str] = field(default_factory=dict)
    set_aside: list[StoredVersion] = field(default_factory=list)


class Store:
    def __init__(self, table: Table) -> None:
        self._table = table

    def head(self, session_id: str) -> Head | None:
        item = self._get(session_id, items.HEAD)
        return read_head(item) if item else None

    def past_run(self, session_id: str, run_id: str) -> PastRun | None:
        """A snapshot, since a plain read could miss the item of a run that is just ending."""
        [item] = self._table.snapshot([item_key(session_id, items.RUN + run_id)])
        return items.read_past_run(item) if item else None

    def label_names(self, session_id: str) -> set[str]:
        """Empty if the item is damaged, so that new labels can replace it."""
        item = self._get(session_id, items.LABELS)
        with suppress(ApiError):
            return set(items.read_labels(item)) if item else set()
        return set()

    def record(self, session_id: str, name: RecordName) -> Sealed | None:
        item = self._get(session_id, items.record_sort_key(name))
        return items.read_sealed(item) if item else None

    def record_under(self, head: Head, name: RecordName) -> Sealed | None:
        """Read the record while the head is still `head`, or raise `Refused`."""
        [item] = self._snapshot(head, [items.record_sort_key(name)])
        return items.read_sealed(item) if item else None

    def versions_under(self, head: Head, places: Sequence[Place]) -> list[StoredVersion | None]:
        """Like `record_under`, for earlier values. A missing or damaged one is None."""
        found = self._snapshot(head, [items.place_sort_key(place) for place in places])
        return [items.read_version(item) if item else None for item in found]

    def head_and_records(
        self, session_id: str
    ) -> tuple[Head | None, dict[RecordName | None, Sealed]]:
        """A write can land during this read, so check the records against the manifest.

        An item with a malformed name is under the key None.
        """
        head, records = None, {}
        for item in self._table.query(session_id, before=items.RUN):
            sort_key = item["sk"]["S"]
            if sort_key == items.HEAD:
                head = read_head(item)
            elif sort_key.startswith(items.RECORD):
                records[items.record_name(sort_key)] = items.read_sealed(item)
        return head, records

    def contents(self, session_id: str) -> SessionContents:
        contents = SessionContents()
        for item in self._table.query(session_id, before=items.VERSION):
            sort_key = item["sk"]["S"]
            if sort_key == items.HEAD:
                contents.head = read_head(item)
            elif sort_key == items.LABELS:
                contents.labels = items.read_labels(item)
            elif sort_key.startswith(items.RECORD):
                contents.records[items.record_name(sort_key)] = items.read_metadata(item)
            elif sort_key.startswith(items.RUN):
                contents.past_runs.append(items.read_past_run(item))
            elif sort_key.startswith(items.RUN_SOURCE):
                contents.sources[sort_key.removeprefix(items.RUN_SOURCE)] = items.read_source(item)
            elif sort_key == items.ORIGIN:
                contents.origin = items.read_origin(item)
            elif version := items.read_version(item):
                contents.set_aside.append(version)
        return contents

    def names_in_history(self, session_id: str) -> set[RecordName]:
        """This reads the whole session, since the head holds only hashes of the names."""
        stored = self._table.query(session_id, before=items.END)
        return {version.name for version in map(items.read_version, stored) if version}

    def places_in_use(self, session_id: str, now: int) -> list[Place]:
        """Read from the items, as `keys.status` does, since a restored head may lack some."""
        stored = self._table.query(session_id, before=items.END)
        sort_keys = [item["sk"]["S"] for item in stored if not items.has_expired(item, now)]
        return [place for place in map(items.read_place, sort_keys) if place]

    def commit(self, before: Head | None, change: Change, now: int) -> None:
        """Write all of `change` if the head is still `before`, or raise."""
        session_id = change.head.session_id
        puts = [items.record_item(session_id, *record, now) for record in change.put.items()]
        puts += [items.version_item(session_id, *version) for version in change.keep.items()]
        if change.ended:
            puts.append(items.run_item(session_id, change.ended))
        if change.source and change.head.run:
            puts += items.source_items(session_id, change.head.run, change.source)
        if change.labels is not None:
            puts.append(items.labels_item(session_id, change.labels))
        gone = [items.record_sort_key(name) for name in change.delete]
        if before and before.archive != change.head.archive:
            given_up = before.archive.places(now) - change.head.archive.places(now)
            gone += sorted(map(items.place_sort_key, given_up))
        deletes = [item_key(session_id, sort_key) for sort_key in gone]
        self._table.commit(head_item(change.head), condition(before, change, now), puts, deletes)

    def reserve(self, session_id: str, until_ms: int) -> None:
        self._table.reserve(item_key(session_id, items.HEAD), until_ms)

    def _get(self, session_id: str, sort_key: str) -> Item | None:
        return self._table.get(item_key(session_id, sort_key))

    def _snapshot(self, head: Head, sort_keys: Sequence[str]) -> list[Item | None]:
        keys = [item_key(head.session_id, sort_key) for sort_key in (items.HEAD, *sort_keys)]
        current, *found = self._table.snapshot(keys)
        if current is None or read_head(current) != head:
            raise Refused
        return found
