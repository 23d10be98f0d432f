"""The rules of an audit. Lists and sessions go in, and findings come out. There is no I/O here.

Someone will delete what is called unrecorded, so every rule errs on the side of saying less. An id
counts as listed only if every list has it, and as gone only if no list has it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from plugstate._audit.values import ValuePattern, has_string_or_integer, possible_ids
from plugstate._config.entries import CheckedEntry
from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.state import Listing, Record


@dataclass(frozen=True)
class Finding:
    """A difference between what the entry at `id` lists and what the records hold.

    - `unrecorded`: the provider has `resource`, and no record of the plug holds its id.
    - `missing`: the entry's record in `session_id` holds no id that the provider has.
    - `undecided`: no record was seen to hold `resource`, but it may belong to a session.
    """

    state: Literal["unrecorded", "missing", "undecided"]
    id: str
    plug: str
    resource: str | None = None
    session_id: str | None = None

    def as_json(self) -> dict[str, str | None]:
        """As `plugstate audit --json` prints it."""
        is_missing = self.state == "missing"
        subject = {"sessionId": self.session_id} if is_missing else {"resource": self.resource}
        return {"state": self.state, "id": self.id, "plug": self.plug, **subject}


@dataclass
class PlugEvidence:
    """What is known of one plug, over all its entries and all sessions."""

    listed: set[str] = field(default_factory=set)
    """The ids that any list has had."""
    recorded: set[str] = field(default_factory=set)
    """Those of them that a record was seen to hold."""
    has_records: bool = False
    pattern: ValuePattern | None = None
    creating_in: dict[str, str] = field(default_factory=dict)
    """By session, the id of an active run that may be about to record a resource of this plug."""
    interrupted_in: set[str] = field(default_factory=set)
    unreadable_in: set[str] = field(default_factory=set)

    @property
    def stores_other_ids(self) -> bool:
        """Whether the plug seems to list one kind of id and store another, as names and ARNs."""
        return self.has_records and bool(self.listed) and not self.recorded

    @property
    def is_undecided(self) -> bool:
        return bool(self.creating_in or self.unreadable_in) or self.stores_other_ids


class _UnmatchedRecord(NamedTuple):
    """A record that holds no listed id."""

    id: str
    """The entry's id, or its `moved_from` if no run has moved the record yet."""
    hashes: frozenset[int]
    """Of its strings, keys and integers, so that no value is kept."""


@dataclass
class _EntryEvidence:
    entry: CheckedEntry
    always_listed: set[str]
    ever_listed: set[str]
    unmatched: dict[str, _UnmatchedRecord] = field(default_factory=dict)
    """By session."""


class Comparison:
    """Give it a first list, then every session, then further lists and sessions in any order."""

    def __init__(
        self, entries: Sequence[CheckedEntry], lists: Mapping[RecordName, Collection[str]]
    ) -> None:
        """`entries` are all those of the file, and `lists` has the ones that are audited."""
        self.plugs = {name.plug: PlugEvidence() for name in lists}
        self.running: set[str] = set()
        """The sessions that had an active run when they were last read."""
        self._entries = {
            entry.key: _EntryEvidence(entry, set(lists[entry.key]), set())
            for entry in entries
            if entry.key and entry.key in lists
        }
        self._entries_by_plug = Counter(entry.key.plug for entry in entries if entry.key)
        self._lists_taken = 0
        self.add_lists(lists)

    def add_lists(self, lists: Mapping[RecordName, Collection[str]]) -> None:
        """An entry that is left out, because its `on_list` failed, is no longer judged."""
        self._lists_taken += 1
        self._entries = {name: each for name, each in self._entries.items() if name in lists}
        for name, evidence in self._entries.items():
            evidence.always_listed.intersection_update(lists[name])
            evidence.ever_listed.update(lists[name])
            self.plugs[name.plug].listed.update(lists[name])
            if evidence.unmatched:
                hashes = set(map(hash, lists[name]))
                evidence.unmatched = {
                    session_id: held
                    for session_id, held in evidence.unmatched.items()
                    if held.hashes.isdisjoint(hashes)
                }

    def add_session(self, session_id: str, listing: Listing) -> None:
        records = listing.records + listing.displaced
        for record in records:
            if plug := self.plugs.get(record.plug):
                _note_ids(plug, record)
        for create in listing.interrupted:
            if plug := self.plugs.get(create.plug):
                plug.interrupted_in.add(session_id)
        self._note_run(session_id, listing, records)
        for evidence in self._entries.values():
            held = _unmatched_record(evidence, listing, records)
            # A record that appears or changes after the second list is newer than that list.
            if held and (self._lists_taken == 1 or evidence.unmatched.get(session_id) == held):
                evidence.unmatched[session_id] = held
            else:
                evidence.unmatched.pop(session_id, None)

    def add_unreadable(self, session_id: str, plugs: Collection[str] | None) -> None:
        """`plugs` are those that have a record there. None means that any may have one."""
        self.running.discard(session_id)
        for evidence in self._entries.values():
            evidence.unmatched.pop(session_id, None)
        for name, plug in self.plugs.items():
            plug.creating_in.pop(session_id, None)
            if plugs is None or name in plugs:
                plug.unreadable_in.add(session_id)

    @property
    def has_unmatched_resources(self) -> bool:
        return any(self._unmatched_resources(name) for name in self._entries)

    @property
    def sessions_with_unmatched_records(self) -> set[str]:
        return {session_id for each in self._entries.values() for session_id in each.unmatched}

    @property
    def worth_waiting_for(self) -> set[str]:
        """The running sessions whose next write could take a finding away.

        Any run could record a resource, since a plug need not announce its create.
        """
        if self.has_unmatched_resources:
            return set(self.running)
        return self.running & self.sessions_with_unmatched_records

    def findings(self) -> Iterator[Finding]:
        """In the file's order. A resource that two entries list is named under the first."""
        named: dict[str, set[str]] = {name: set() for name in self.plugs}
        for name, evidence in self._entries.items():
            plug = self.plugs[name.plug]
            for id in sorted(self._unmatched_resources(name) - named[name.plug]):
                named[name.plug].add(id)
                yield Finding("undecided" if plug.is_undecided else "unrecorded", *name, id)
            if not plug.stores_other_ids:
                for session_id in sorted(evidence.unmatched):
                    yield Finding("missing", *name, session_id=session_id)

    def missing_record(self, entry: RecordName, session_id: str) -> RecordName:
        """The name that the record of a `missing` finding has in its session."""
        return entry._replace(id=self._entries[entry].unmatched[session_id].id)

    def _unmatched_resources(self, name: RecordName) -> set[str]:
        return self._entries[name].always_listed - self.plugs[name.plug].recorded

    def _note_run(self, session_id: str, listing: Listing, records: Sequence[Record]) -> None:
        self.running.discard(session_id)
        for plug in self.plugs.values():
            plug.creating_in.pop(session_id, None)
        if (run := listing.active_run) is None:
            return
        self.running.add(session_id)
        creating = {create.plug for create in listing.creating}
        if run.kind == "session":
            orphans = {(each.id, each.plug) for each in listing.orphans}
            owned = [each for each in records if (each.id, each.plug) not in orphans]
            creating.update(self._plugs_yet_to_store(owned))
        for name in creating & self.plugs.keys():
            self.plugs[name].creating_in[session_id] = run.run_id

    def _plugs_yet_to_store(self, records: Sequence[Record]) -> Iterable[str]:
        """The plugs that may be creating outside `creating()`, which leaves no marker."""
        if records and not any(record.plug in self._entries_by_plug for record in records):
            return ()  # The session belongs to another blaise.yml.
        stored = Counter(each.plug for each in records if has_string_or_integer(each.value))
        return self._entries_by_plug - stored


def _note_ids(plug: PlugEvidence, record: Record) -> None:
    held = set(possible_ids(record.value))
    matches = held & plug.listed
    plug.has_records |= bool(held)
    plug.recorded |= matches
    if plug.pattern is None and len(matches) == 1:
        plug.pattern = ValuePattern.of(record.value, *matches)


def _unmatched_record(
    evidence: _EntryEvidence, listing: Listing, records: Sequence[Record]
) -> _UnmatchedRecord | None:
    """The entry's record, if it should hold a listed id and does not."""
    entry = evidence.entry
    by_id = {record.id: record for record in records if record.plug == entry.plug.name}
    record = next((by_id[id] for id in (entry.id, entry.moved_from) if id in by_id), None)
    if record is None or not evidence.ever_listed.isdisjoint(possible_ids(record.value)):
        return None
    name = RecordName(record.id, record.plug)
    if (
        has_string_or_integer(record.value)
        and _has_inputs_of(entry, name, listing)
        and not _is_being_changed(name, listing)
    ):
        return _UnmatchedRecord(record.id, frozenset(map(hash, possible_ids(record.value))))
    return None


def _has_inputs_of(entry: CheckedEntry, name: RecordName, listing: Listing) -> bool:
    """Under other or unknown inputs, the resource may be where `on_list` does not look."""
    stored = next((each.digests for each in listing.inputs if (each.id, each.plug) == name), {})
    if not stored:
        return not entry.digests.by_name
    lost_an_input = not stored.keys() <= entry.digests.by_name.keys() | entry.digests.secret
    return not lost_an_input and not entry.digests.changed_since(stored)


def _is_being_changed(name: RecordName, listing: Listing) -> bool:
    """Whether the active run is deleting the record's resource, or making one in its place."""
    run = listing.active_run
    if run is None:
        return False
    # `teardown --only` is a maintenance run, and marks the record before it deletes.
    marks = [*listing.creating, *(listing.maybe_deleted if run.kind == "maintenance" else ())]
    return run.kind == "teardown" or any((each.id, each.plug) == name for each in marks)
