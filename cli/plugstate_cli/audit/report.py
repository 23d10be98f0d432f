"""An audit's result: the findings on standard output, and what to do on standard error."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from plugstate._api.auditing import BLANK, Finding, PlugEvidence, ValuePattern
from plugstate._commands import command_line, option
from plugstate.errors import name_plug
from plugstate_cli.audit.gathering import Evidence
from plugstate_cli.location import session_in_scope
from plugstate_cli.operations.naming import name_of
from plugstate_cli.output.phrases import cancel_command, count, orphans_command
from plugstate_cli.output.table import show_table
from plugstate_cli.output.terminal import say, show_json_text, trace, warn
from plugstate_cli.target import Target

AGREES, HAS_FINDINGS, NOT_JUDGED = 0, 1, 3
"""The exit statuses."""

_T = TypeVar("_T")

_MOST_NAMED = 5
"""How many sessions or commands one message names at most."""


class Report:
    def __init__(self, evidence: Evidence, target: Target, file: Path) -> None:
        self._evidence = evidence
        self._findings = list(evidence.comparison.findings())
        self._states = Counter(finding.state for finding in self._findings)
        self._url, self._flags = target.url, target.flags
        self._file = file

    @property
    def exit_status(self) -> int:
        if self._states["unrecorded"] or self._states["missing"]:
            return HAS_FINDINGS
        is_incomplete = self._evidence.failures or self._unreadable_sessions
        return NOT_JUDGED if self._states["undecided"] or is_incomplete else AGREES

    def show_json(self) -> None:
        for finding in self._findings:
            show_json_text(json.dumps(finding.as_json(), ensure_ascii=False))

    def show_table(self) -> None:
        rows = [
            (each.state, each.id, each.plug, _cell(each.resource), _cell(each.session_id))
            for each in self._findings
        ]
        if rows:
            show_table(["STATE", "ID", "PLUG", "RESOURCE", "SESSION"], rows)

    def explain(self) -> None:
        for failure in self._evidence.failures:
            trace(failure)
            warn(f"{failure} This entry is not judged.")
        for session_id in self._unreadable_sessions:
            error = self._evidence.unreadable[session_id]
            warn(f'session "{session_id}" is unreadable, and its records are not judged. {error}')
        groups = defaultdict(list)
        for finding in self._findings:
            groups[finding.state, finding.plug, finding.id].append(finding)
        advice = {
            "unrecorded": self._about_unrecorded,
            "missing": self._about_missing,
            "undecided": self._about_undecided,
        }
        for (state, plug, id), findings in groups.items():
            lines = advice[state](findings, self._evidence.comparison.plugs[plug])
            say(f"{name_plug(plug, id)}: " + "\n  ".join(lines))
        say(self._summary())

    @property
    def _unreadable_sessions(self) -> list[str]:
        """Those that may hold a record of an audited plug."""
        plugs = self._evidence.comparison.plugs.values()
        return sorted({session_id for plug in plugs for session_id in plug.unreadable_in})

    def _summary(self) -> str:
        match self._flags:
            case ["--data", folder]:
                stack = f"the local stack in {folder}"
            case _:
                stack = f"the stack at {self._url}"
        results = [f"{number:,} {state}" for state, number in self._states.most_common()]
        if not results:
            is_whole = self.exit_status == AGREES
            results = ["no finding" if is_whole else "no finding in what could be judged"]
        sessions = count(self._evidence.session_count, "session")
        return f"audited {stack}, which has {sessions}: {', '.join(results)}."

    def _about_unrecorded(self, findings: Sequence[Finding], plug: PlugEvidence) -> Iterator[str]:
        yield f"the provider has {count(len(findings), 'resource')} that no record holds."
        if not plug.has_records:
            yield "Check that this is the right stack: it has no record of this plug at all."
        set_aside_in = self._evidence.set_aside_in.get(findings[0].plug, ())
        for sessions, what in (
            (plug.interrupted_in, "an interrupted create"),
            (set_aside_in, "a set-aside value"),
        ):
            if sessions:
                yield f"Likely sessions, with {what} of this plug: {_some_of(sessions)}."
        pattern = plug.pattern or ValuePattern()
        yield "To have the plug delete one, record it in a new session and tear that down:"
        yield from _commands(findings, lambda finding: self._removal(finding, pattern))
        if pattern.has_blanks:
            yield f"First replace each {BLANK} with the JSON that the plug would have stored there."

    def _about_missing(self, findings: Sequence[Finding], plug: PlugEvidence) -> Iterator[str]:
        yield f"the provider has no resource for {count(len(findings), 'record')}."
        if not plug.listed:
            yield "Check the credentials first: the provider lists no resource of this plug at all."
        yield "Forget such a record, and its session's next run creates a new resource:"
        yield from _commands(findings, self._forgetting)

    def _about_undecided(self, findings: Sequence[Finding], plug: PlugEvidence) -> Iterator[str]:
        yield f"do not delete the {count(len(findings), 'undecided resource')} yet."
        if plug.stores_other_ids:
            yield (
                "The plug has records, and none holds a listed id. It may list names and store "
                "ARNs: make it list the ids as it stores them. Otherwise, every recorded resource "
                "is gone."
            )
        if plug.unreadable_in:
            yield f"An unreadable session may hold the record: {_some_of(plug.unreadable_in)}."
        if plug.creating_in:
            yield (
                "Audit again later, as an active run may be about to store the id: "
                f"{_some_of(plug.creating_in)}. If a run's process has died, end the run first:"
            )
            runs = sorted(plug.creating_in.items())
            yield from _commands(runs, lambda run: cancel_command(*run, self._flags))

    def _forgetting(self, finding: Finding) -> str:
        session_id = finding.session_id or ""
        record = self._evidence.comparison.missing_record(name_of(finding), session_id)
        return orphans_command("forget", session_id, *record, self._flags)

    def _removal(self, finding: Finding, pattern: ValuePattern) -> str:
        """A new session, since the likely one may have recorded another resource by now."""
        resource = finding.resource or ""
        digest = sha256(json.dumps([finding.plug, resource]).encode()).hexdigest()
        session_id = session_in_scope(self._url, f"unrecorded-{digest[:12]}")
        record = [*option("--plug", finding.plug), "--value", pattern.filled_with(resource)]
        setup = [*option("--session", session_id), "-f", str(self._file)]
        return (
            command_line(["import"], [session_id, finding.id], [*record, *self._flags])
            + " && "
            + command_line(["teardown"], [], [*setup, *self._flags], folder=Path.cwd())
        )


def _cell(text: str | None) -> str:
    """A provider's id may hold a line break, which would otherwise pass for another row."""
    if text is None:
        return "-"
    return text if text.isprintable() and text == text.strip() else json.dumps(text)


def _commands(subjects: Sequence[_T], spell: Callable[[_T], str]) -> Iterator[str]:
    for subject in subjects[:_MOST_NAMED]:
        yield f"  {spell(subject)}"
    if len(subjects) > _MOST_NAMED:
        yield f"  and likewise for the other {len(subjects) - _MOST_NAMED:,}."


def _some_of(session_ids: Collection[str]) -> str:
    named = ", ".join(f'"{each}"' for each in sorted(session_ids)[:_MOST_NAMED])
    others = len(session_ids) - _MOST_NAMED
    return f"{named} and {others:,} more" if others > 0 else named
