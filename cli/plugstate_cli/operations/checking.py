"""What the next run would do to each session's stored state."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from plugstate._api import CheckedEntry, Job, RunOptions
from plugstate._api.preview import Preview, preview
from plugstate._contract.manifest import RecordName
from plugstate.errors import WHY, PlugstateError, name_plug
from plugstate_cli.operations.choosing import Chosen, read_records
from plugstate_cli.operations.naming import name_of
from plugstate_cli.output.phrases import count
from plugstate_cli.output.table import show_table
from plugstate_cli.output.tally import tallied
from plugstate_cli.output.terminal import show, trace
from plugstate_cli.target import Target

_COLUMNS = {
    "fits": "FIT",
    "migrates": "MIGRATE",
    "drops": "DROP",
    "fails": "FAIL",
    "inputs": "CHANGED INPUTS",
    "moves": "MOVE",
    "orphan": "ORPHAN",
}
_FATES = {
    "fits": None,
    "migrates": "its value would be migrated.",
    "drops": "its value would be dropped, and set aside.",
}


class _Finding(NamedTuple):
    name: RecordName
    column: str
    words: str | None


def check(
    target: Target,
    entries: Sequence[CheckedEntry],
    sessions: Iterable[Chosen],
    *,
    debug: bool,
) -> None:
    """Findings are shown as they come, and only their numbers are kept."""
    counts: dict[RecordName, Counter[str]] = defaultdict(Counter)
    with tallied("session") as tally:
        with_records = (session for session in sessions if session.may_hold_records)
        for session, listing in read_records(target, with_records, tally):
            job = Job(entries, session.session_id, "session", RunOptions(debug=debug))
            seen = preview(job, listing)
            _report(job.session_id, seen, counts)
            for warning in seen.warnings:
                tally.warn(job.session_id, warning)
            tally.results["would fail" if seen.failure else "would run"] += 1
        _show_counts(counts)
    if failing := tally.results["would fail"] + tally.results["unreadable"]:
        raise PlugstateError(
            f"A run would fail in {count(failing, 'session')}, named above. No record was changed."
        )
    if unchecked := tally.results["failed"]:
        raise PlugstateError(f"{count(unchecked, 'session')} could not be checked. Try again.")


def _report(session_id: str, seen: Preview, counts: dict[RecordName, Counter[str]]) -> None:
    for name, column, words in _findings(seen):
        counts[name][column] += 1
        if words:
            show(f"{session_id}: {name_plug(name.plug, name.id)}: {words}")
    problems = [each.problem for each in seen.records if each.problem]
    if seen.failure:
        trace(seen.failure)
        for problem in dict.fromkeys([str(seen.failure), *problems]):
            show(f"{session_id}: would fail: {problem}")


def _findings(seen: Preview) -> Iterator[_Finding]:
    for source, target in seen.moves.items():
        yield _Finding(target, "moves", f'its state would be moved from "{source.id}".')
    for record in seen.records:
        yield _Finding(record.name, record.fate, _FATES.get(record.fate))
        if changed := ", ".join(sorted(record.changed_inputs)):
            yield _Finding(record.name, "inputs", f"inputs have changed: {changed}.")
    for orphan in seen.orphans:
        words = f"its record would be an orphan: {WHY[orphan.reason]}."
        yield _Finding(name_of(orphan), "orphan", words)


def _show_counts(counts: dict[RecordName, Counter[str]]) -> None:
    if not counts:
        return
    if any(each.keys() != {"fits"} for each in counts.values()):
        show()
    rows = [(*name, *(counts[name][column] for column in _COLUMNS)) for name in sorted(counts)]
    show_table(["ID", "PLUG", *_COLUMNS.values()], rows)
