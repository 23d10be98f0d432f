"""The order in which an audit asks the providers and the stack, so that it raises no false alarm.

It lists, reads every session, and lists again. If all agrees, that is the end. Otherwise it reads
again whatever may have changed, waits for the runs that are active, and lists a last time.

No time from the service is compared with this machine's clock. Each session is read after the
first list, so a create that began before that list ended belongs to a run that the read either
finds active or finds ended.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from plugstate._api import CheckedEntry
from plugstate._api.auditing import Comparison, Providers
from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.sessions import SessionSummary, SessionView
from plugstate.errors import PlugstateError, RunFailed
from plugstate_cli.audit.progress import Progress
from plugstate_cli.operations.walk import Missed, find_sessions, may_hold_records, read_each, walk
from plugstate_cli.output.phrases import count
from plugstate_cli.target import Target

WAIT_SECONDS = 60.0
_INDEX_LAG_SECONDS = 2.0
"""DynamoDB's index of sessions usually follows a write within a fraction of a second."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 8.0


@dataclass(frozen=True)
class Evidence:
    comparison: Comparison
    session_count: int
    failures: Sequence[RunFailed]
    """Of the `on_list` hooks."""
    has_abandoned_a_hook: bool
    unreadable: dict[str, PlugstateError]
    set_aside_in: dict[str, set[str]]
    """By plug, the sessions with a set-aside value. Filled only if a resource has no record."""


class _Session(NamedTuple):
    session_id: str


def gather(
    target: Target, entries: Sequence[CheckedEntry], chosen: Sequence[CheckedEntry]
) -> Evidence:
    """`entries` are all those of the file, and `chosen` the ones to audit."""
    with closing(Providers(chosen)) as providers, closing(Progress()) as progress:
        return _Audit(target, entries, providers, progress).carry_out()


class _Audit:
    def __init__(
        self,
        target: Target,
        entries: Sequence[CheckedEntry],
        providers: Providers,
        progress: Progress,
    ) -> None:
        self._target = target
        self._providers = providers
        self._progress = progress
        self._comparison = Comparison(entries, self._list())
        self._summaries: dict[str, int] = {}
        """By session, a hash of what the index last said of it."""
        self._with_set_aside: set[str] = set()
        self._unreadable: dict[str, PlugstateError] = {}

    def carry_out(self) -> Evidence:
        comparison = self._comparison
        self._read(self._new_or_changed_sessions())
        comparison.add_lists(self._list())
        if comparison.has_unmatched_resources or comparison.sessions_with_unmatched_records:
            self._confirm()
        return Evidence(
            comparison,
            len(self._summaries),
            self._providers.failures,
            self._providers.has_abandoned_a_hook,
            self._unreadable,
            self._find_set_aside() if comparison.has_unmatched_resources else {},
        )

    def _confirm(self) -> None:
        if not self._target.is_local:
            time.sleep(_INDEX_LAG_SECONDS)
        self._read(self._new_or_changed_sessions())
        deadline = time.monotonic() + WAIT_SECONDS
        self._wait_for_runs(deadline)
        self._read(self._sessions_to_read_last())
        self._wait_for_runs(deadline)
        # List again, so that a resource that was torn down meanwhile is not called unrecorded.
        self._comparison.add_lists(self._list())

    def _list(self) -> dict[RecordName, set[str]]:
        self._progress.show("asking the providers")
        return self._providers.list()

    def _new_or_changed_sessions(self) -> Iterator[str]:
        """Those that may hold something, and that this audit has not seen as they are now."""
        for number, session in enumerate(find_sessions(self._target, {}), start=1):
            self._progress.count(number)
            session_id, summary = session.session_id, _hash_of(session)
            is_changed = self._summaries.get(session_id) != summary
            self._summaries[session_id] = summary
            if session.set_aside_count:
                self._with_set_aside.add(session_id)
            if is_changed and (may_hold_records(session) or session.interrupted_count):
                yield session_id

    def _wait_for_runs(self, deadline: float) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while running := self._comparison.worth_waiting_for:
            left = deadline - time.monotonic()
            if left <= 0:
                return
            self._progress.show(f"waiting up to {left:.0f} s for {count(len(running), 'run')}")
            time.sleep(min(pause, left))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            self._read(sorted(running))

    def _sessions_to_read_last(self) -> list[str]:
        """Those with a record that seems missing, and those whose next run may adopt a resource."""
        comparison = self._comparison
        interrupted = (plug.interrupted_in for plug in comparison.plugs.values())
        return sorted(comparison.sessions_with_unmatched_records.union(*interrupted))

    def _read(self, session_ids: Iterable[str]) -> None:
        for (session_id,), listing in read_each(self._target, map(_Session, session_ids)):
            if isinstance(listing, Missed):
                self._note_unreadable(session_id, listing.error)
            else:
                self._comparison.add_session(session_id, listing)

    def _note_unreadable(self, session_id: str, error: PlugstateError) -> None:
        """`sessions.get` needs no key, so it can often still say which plugs have records."""
        self._unreadable[session_id] = error
        [(_, view)] = self._views([session_id])
        if isinstance(view, Missed) or view.active_run:
            self._comparison.add_unreadable(session_id, None)
        else:
            self._comparison.add_unreadable(session_id, {each.plug for each in view.records})

    def _find_set_aside(self) -> dict[str, set[str]]:
        by_plug = defaultdict(set)
        for session_id, view in self._views(self._with_set_aside):
            for value in () if isinstance(view, Missed) else view.set_aside:
                by_plug[value.plug].add(session_id)
        return by_plug

    def _views(self, session_ids: Collection[str]) -> Iterator[tuple[str, SessionView | Missed]]:
        get = self._target.iam.sessions.get
        sessions = map(_Session, sorted(session_ids))
        for session, view in walk(self._target, sessions, lambda each: get(each.session_id)):
            yield session.session_id, view


def _hash_of(session: SessionSummary) -> int:
    """Changes after each session run or teardown, and after maintenance that adds a record."""
    counts = session.record_count, session.interrupted_count, session.set_aside_count
    return hash((session.state, session.last_run_at, session.last_outcome, *counts))
