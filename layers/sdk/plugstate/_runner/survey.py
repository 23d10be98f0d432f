"""Comparing what is stored with the entries: what moves, what nothing owns, what may leak.

No I/O and no hook, so that `--strict` and `plugstate check` know all of it before anything changes.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from plugstate._config.entries import CheckedEntry
from plugstate._contract.manifest import Marker, RecordName
from plugstate._contract.wire.base import Reason
from plugstate._contract.wire.state import InterruptedCreate, Listing, Orphan
from plugstate._runner.failures import failed
from plugstate._runner.job import Job
from plugstate._runner.stored_state import StoredState
from plugstate.errors import WHY, ApiError, name_plug

_PLAIN_IN_YAML = re.compile(
    r"(?!(true|false|null|yes|no|on|off)$)[a-z][\w./-]*", re.ASCII | re.IGNORECASE
)


class StateWarning(NamedTuple):
    warning: str
    risk: str | None = None
    """What `--strict` stops for, in a few words."""


class Survey:
    def __init__(self, job: Job, listing: Listing) -> None:
        self._job = job
        self.stored = StoredState.of(listing)
        """The state as it will be after the moves."""
        self.moves: dict[RecordName, RecordName] = {}
        """Each old name's new one. All are planned first, so that a conflict changes nothing."""
        for entry in job.entries:
            if entry.moved_from and entry.key:
                self._plan_move(entry, RecordName(entry.moved_from, entry.plug.name), entry.key)
        reasons = self.stored.manifest.orphans if job.is_partial else self._unowned()
        self.orphans = [Orphan(**name._asdict(), reason=reasons[name]) for name in sorted(reasons)]

    def changed_inputs(self, entry: CheckedEntry) -> frozenset[str]:
        digests = entry.digests.for_teardown() if self._job.kind == "teardown" else entry.digests
        return digests.changed_since(self.stored.inputs.get(entry.key, {}) if entry.key else {})

    def check_room(self) -> None:
        manifest = self.stored.manifest
        for entry in self._job.entries:
            try:
                manifest = (
                    manifest.mark_creating(entry.key, Marker("", 0)) if entry.key else manifest
                )
            except ApiError as error:
                raise failed(
                    "state", f"nothing was created. {error.message}", entry, error
                ) from None

    def warnings(self) -> Iterator[StateWarning]:
        job, stored = self._job, self.stored
        names = [entry.key for entry in job.entries if entry.key]
        empty = [name for name in names if name not in stored.values]
        if not job.is_partial:
            yield from (_orphan(job, orphan, empty) for orphan in self.orphans)
        for name, create in stored.manifest.interrupted_creates.items():
            if name in names or not job.is_partial:
                yield _interrupted(create)
        for entry in job.entries:
            if entry.key and entry.key in stored.values:
                yield from self._about_record(entry, entry.key)
        # The teardown of a mistyped session succeeds, while the intended one goes on leaking.
        holds_some = (
            names != empty if job.is_partial else stored.values or stored.manifest.interrupted
        )
        if job.kind == "teardown" and empty and not holds_some:
            whose = f' of "{job.options.only}"' if job.is_partial else ""
            yield StateWarning(
                f"The session holds no records{whose}, so its plugs find nothing to remove. If it "
                "should hold some, check its id, and the URL or data folder."
            )

    def _about_record(self, entry: CheckedEntry, name: RecordName) -> Iterator[StateWarning]:
        who, is_teardown = name_plug(name.plug, name.id), self._job.kind == "teardown"
        if changed := ", ".join(sorted(self.changed_inputs(entry))):
            outcome = (
                "Its teardown may miss the resource, so the value is set aside."
                if is_teardown
                else "The resource is reused as it is. Put them back before its teardown."
            )
            yield StateWarning(
                f"{who}: inputs have changed since its resource was created: {changed}. {outcome}",
                f"{who} has changed inputs ({changed})",
            )
        if is_teardown and "on_teardown" not in entry.plug._hooks:
            yield StateWarning(
                f"{who}: it has no {entry.plug._spell('on_teardown')}, so its record is deleted "
                "and whatever that points at is left at the provider."
            )
        if not is_teardown and self.stored.manifest.entries[name].maybe_deleted:
            yield StateWarning(
                f"{who}: a teardown began and did not finish, or the value was brought back after "
                "one, so its resource may be deleted already. Run a teardown, and the next run "
                "creates a new one."
            )

    def _plan_move(self, entry: CheckedEntry, source: RecordName, target: RecordName) -> None:
        if not self.stored.has_trace_of(source):
            return
        try:
            self.stored = self.stored.move(source, target)
        except ApiError as error:
            show, forget = (self._job.suggest(["orphans", do], source) for do in ("show", "forget"))
            problem = (
                f'it has moved_from "{source.id}", but both ids hold a record, so there may be two '
                f"resources. Nothing was changed. See the old id's value with `{show}`, delete its "
                f"resource, and then run: {forget}"
            )
            raise failed("state", problem, entry, error) from None
        self.moves[source] = target

    def _unowned(self) -> dict[RecordName, Reason]:
        by_id = {entry.id: entry for entry in self._job.entries}
        reasons = {name: _reason(name, by_id.get(name.id)) for name in self.stored.values}
        return {name: reason for name, reason in reasons.items() if reason}


def _reason(name: RecordName, entry: CheckedEntry | None) -> Reason | None:
    if entry is None:
        return "removed"
    if entry.plug.name != name.plug:
        return "replaced"
    return None if entry.key else "undeclared"


def _orphan(job: Job, orphan: Orphan, empty: list[RecordName]) -> StateWarning:
    who = name_plug(orphan.plug, orphan.id)
    warning = f"{who}: its record is an orphan ({orphan.reason}): {WHY[orphan.reason]}. It is kept."
    if new_ids := [f'"{name.id}"' for name in empty if name.plug == orphan.plug]:
        old_id = orphan.id if _PLAIN_IN_YAML.fullmatch(orphan.id) else _quoted(orphan.id)
        warning += (
            f" If the id was renamed to {' or '.join(new_ids)}, add `moved_from: {old_id}` "
            "to that entry, or its resource is created twice."
        )
    show = job.suggest(["orphans", "show"], RecordName(orphan.id, orphan.plug))
    return StateWarning(f"{warning} See its value with: {show}", f"{who} has an orphan")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _interrupted(create: InterruptedCreate) -> StateWarning:
    who = name_plug(create.plug, create.id)
    when = f'in run "{create.run_id}" at {create.started_at:%Y-%m-%dT%H:%M:%SZ}'
    what = f"a create was interrupted {when}, so a resource"
    if create.count > 1:
        what = f"{create.count} creates were interrupted, the first {when}, so as many resources"
    return StateWarning(
        f"{who}: {what} may exist that no record points at. It stays listed until the plug or an "
        "operator resolves it.",
        f"{who} has an interrupted create",
    )
