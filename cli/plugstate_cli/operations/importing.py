"""Storing records that come from outside. One that exists is never overwritten."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from plugstate._client.run_client import PlugState
from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.exported import ExportedRecord
from plugstate._contract.wire.sessions import SessionView
from plugstate._contract.wire.state import Orphan
from plugstate.errors import ApiError, PlugstateError
from plugstate_cli.operations import bringing_back
from plugstate_cli.operations.lines import Lines, are_equal
from plugstate_cli.operations.naming import by_name, name_of
from plugstate_cli.operations.walk import Missed, walk
from plugstate_cli.output.phrases import count, orphans_command
from plugstate_cli.output.tally import tallied
from plugstate_cli.output.terminal import say, warn
from plugstate_cli.target import Target

_Fate = Literal["stored", "already there", "refused", "failed"]


def import_record(target: Target, line: ExportedRecord) -> None:
    name = name_of(line)
    session = _SessionImport(target, line.session_id, {name: line})
    session.carry_out()
    if session.fates[name] != "stored":
        raise PlugstateError(_never_overwrites(line, target.flags))
    say(f'the {name} is stored in session "{line.session_id}".')
    session.say_what_was_resolved()
    for warning in session.warnings():
        warn(warning)
    if session.was_new:
        warn("the session has had no other run lately. Check its id.")


def import_lines(target: Target, lines_by_session: Mapping[str, Lines]) -> None:
    """A session that is busy, or that refuses a line, stops no other."""
    sessions = (_SessionImport(target, *each) for each in lines_by_session.items())
    unfinished = 0
    with tallied("record") as tally:
        for session, outcome in walk(target, sessions, _SessionImport.carry_out):
            tally.results.update(session.fates.values())
            session.say_what_was_resolved()
            for warning in session.warnings():
                tally.warn(session.session_id, warning)
            if isinstance(outcome, Missed):
                tally.warn(session.session_id, f"its import is not complete. {outcome.error}")
            unfinished += isinstance(outcome, Missed) or "refused" in session.fates.values()
    if unfinished:
        raise PlugstateError(
            f"The import of {count(unfinished, 'session')} is not complete. Keep the file, fix the "
            "causes above and import it again: what is stored already is skipped."
        )


class _SessionImport:
    """Imports one session's lines. `fates` stays accurate if `carry_out` fails or is repeated."""

    def __init__(self, target: Target, session_id: str, lines: Lines) -> None:
        self.session_id = session_id
        self.fates: dict[RecordName, _Fate] = dict.fromkeys(lines, "failed")
        self._target = target
        self._lines = lines
        self._before: SessionView | None = None
        self._torn_down: set[RecordName] = set()
        """The lines whose resource a teardown may have deleted."""
        self._resolved: set[RecordName] = set()
        """The lines that resolved an interrupted create."""

    @property
    def was_new(self) -> bool:
        return self._before is not None and self._before.run_count == 1 and not self._before.records

    def carry_out(self) -> None:
        target = self._target
        # A first signal waits, so that no record is left without its marks.
        with (
            target.host.stopper.shield("a session's import"),
            target.maintenance(self.session_id, labels=self._labels()) as client,
        ):
            state, view = client.sessions.plug_state, target.iam.sessions.get(self.session_id)
            self._before = before = self._before or view
            self._compare(state, view)
            try:
                for name in [name for name in self._lines if self.fates[name] == "failed"]:
                    self._store(state, before, self._lines[name])
            except ApiError as error:
                if error.status < 500:  # The service still answers: mark what it has stored.
                    self._mark(state, view)
                raise
            self._mark(state, view)

    def say_what_was_resolved(self) -> None:
        for name in sorted(self._resolved):
            say(f'the interrupted create of the {name} in "{self.session_id}" is resolved.')

    def warnings(self) -> Iterator[str]:
        if (before := self._before) is None:
            return
        flags, creates = self._target.flags, by_name(before.interrupted)
        for name, line in self._lines.items():
            fate = self.fates[name]
            if fate == "refused":
                yield _never_overwrites(line, flags)
            if fate == "stored":
                if line.reason is None:
                    yield from bringing_back.side_effects(before, name, flags)
                if why := self._why_to_check(before, line):
                    yield f"{why}. {bringing_back.CHECK_THE_RESOURCE}"
            if fate in ("stored", "already there") and name in creates.keys() - self._resolved:
                only = ["--interrupted", *flags]
                yield (
                    f"the {name} keeps {count(creates[name].count, 'interrupted create')} listed, "
                    "since another resource may exist. Look at the provider, delete any other, and "
                    f"run: {orphans_command('forget', self.session_id, *name, only)}"
                )

    def _why_to_check(self, before: SessionView, line: ExportedRecord) -> str | None:
        name = name_of(line)
        if name in self._torn_down or line.maybe_deleted:
            return f"the {name} may have been through a teardown"
        if bringing_back.import_may_be_outdated(before, line):
            return f"the session has had other runs since the {name} held this value"
        return None

    def _labels(self) -> dict[str, str] | None:
        """The labels to set: the file's, unless the session has its own."""
        labels = next((line.labels for line in self._lines.values() if line.labels), None)
        try:
            if labels and self._target.iam.sessions.get(self.session_id).labels:
                return None
        except ApiError as error:
            if error.code != "not_found":
                raise
        return labels

    def _compare(self, state: PlugState, view: SessionView) -> None:
        """Values are read only for a name that is taken, so a damaged record blocks no other."""
        if taken := self._lines.keys() & by_name(view.records).keys():
            listing = state.list()
            stored = by_name(listing.displaced + listing.records)
            earlier = by_name(self._before.records if self._before else ())
            for name in taken:
                if not are_equal(stored[name].value, self._lines[name].value):
                    self.fates[name] = "refused"
                else:
                    self.fates[name] = "already there" if name in earlier else "stored"

    def _store(self, state: PlugState, before: SessionView, line: ExportedRecord) -> None:
        name = name_of(line)
        emptied = by_name(before.cleared).keys() | by_name(before.set_aside).keys()
        histories = {at: state.history(*at).versions for at in emptied if at.plug == name.plug}
        if bringing_back.import_follows_teardown(before, line, histories):
            self._torn_down.add(name)
        state.set(*name, line.value, inputs=line.inputs or None)
        self.fates[name] = "stored"
        if _answers_create(before, line):
            state.resolve_interrupted(*name)
            self._resolved.add(name)

    def _mark(self, state: PlugState, view: SessionView) -> None:
        """Lines that were there already are marked too: an import that was killed set no marks."""
        lines = {
            name: line
            for name, line in self._lines.items()
            if self.fates[name] in ("stored", "already there")
        }
        imported = {
            name: Orphan(id=name.id, plug=name.plug, reason=line.reason)
            for name, line in lines.items()
            if line.reason
        }
        maybe_deleted = [
            name for name, line in lines.items() if line.maybe_deleted or name in self._torn_down
        ]
        if imported or maybe_deleted:
            # A report replaces the last one, so it must repeat the session's other orphans.
            orphans = {**by_name(view.orphans), **imported}
            state.report_orphans(orphans.values(), tearing_down=maybe_deleted)


def _answers_create(before: SessionView, line: ExportedRecord) -> bool:
    """Whether storing this line resolves its record's interrupted create.

    The service resolves all of a record's at once, but one value accounts for only one create.
    """
    create = by_name(before.interrupted).get(name_of(line))
    if create is None or line.exported:
        return False
    return create.count == 1 and line.run_id in (None, create.run_id)


def _never_overwrites(line: ExportedRecord, flags: Sequence[str]) -> str:
    show, forget = (
        orphans_command(action, line.session_id, line.id, line.plug, flags)
        for action in ("show", "forget")
    )
    return (
        f'The {name_of(line)} in session "{line.session_id}" holds a value already, which is '
        "kept: import never overwrites. If the two values point at different resources, delete "
        "the one that you do not want at its provider.\n"
        f"  To see the stored value:  {show}\n"
        f"  To replace it, such as by a newer one that a run saved:  {forget}\n"
        "  and then import again."
    )
