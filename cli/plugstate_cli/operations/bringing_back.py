"""What `import` and `restore` say when they store a value, and when they mark it as maybe deleted.

The mark makes every later run warn, until the record's teardown. So it needs a sign of a teardown,
while the operator is warned whenever the value may be out of date.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import PurePosixPath

from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.exported import ExportedRecord
from plugstate._contract.wire.sessions import RunInfo, SessionView
from plugstate._contract.wire.state import Version
from plugstate_cli.location import project_folder
from plugstate_cli.operations.lines import are_equal
from plugstate_cli.operations.naming import by_name, name_of
from plugstate_cli.output import phrases

CHECK_THE_RESOURCE = (
    "Its resource may be deleted already, or be in another record too. Check before the next run."
)
_FORGET_RUN = "forget_"


def new_forget_run_id() -> str:
    """`orphans forget` and `teardown --only` both clear a record in a maintenance run.

    Only the run's id tells afterwards which of the two it was.
    """
    return _FORGET_RUN + secrets.token_hex(8)


def import_follows_teardown(
    before: SessionView, line: ExportedRecord, histories: Mapping[RecordName, Sequence[Version]]
) -> bool:
    """`histories` are those of the plug's records, where `teardown --only` leaves its only trace.

    They include other ids, since the record may have been moved before its teardown.
    """
    later_runs = _runs_since(before, line)
    if before.state != "open" or any(run.kind == "teardown" for run in later_runs):
        return True
    return any(
        (line.exported and name == name_of(line)) or are_equal(version.value, line.value)
        for name, history in histories.items()
        for version in _not_forgotten(before, history)
        if version.why in ("cleared", "inputs_changed", "dropped")
    )


def import_may_be_outdated(before: SessionView, line: ExportedRecord) -> bool:
    """Whether other runs may have deleted the line's resource, or recorded it elsewhere."""
    later_runs = _runs_since(before, line)
    if line.run_id:  # Maintenance runs count, since `teardown --only` is one.
        return not all(map(_is_forget, later_runs))
    if line.exported and any(run.kind != "maintenance" for run in later_runs):
        return True
    return name_of(line) in by_name(before.cleared).keys() | by_name(before.set_aside).keys()


def restore_follows_teardown(
    before: SessionView, name: RecordName, version: Version, history: Sequence[Version]
) -> bool:
    if before.state != "open":
        return True
    teardowns = (run for run in before.runs if run.kind == "teardown")
    if any(run.ended_at and run.ended_at >= version.at for run in teardowns):
        return True
    # `teardown --only` is a maintenance run: it shows only as a record that was cleared.
    since = (each for each in _not_forgotten(before, history) if each.revision >= version.revision)
    is_gone = name not in by_name(before.records)
    return any(each.why == "cleared" or (is_gone and each.why != "dropped") for each in since)


def side_effects(before: SessionView, name: RecordName, flags: Sequence[str]) -> Iterator[str]:
    """The warnings for storing a record that is not an orphan."""
    for other in sorted(by_name(before.records).keys() - by_name(before.orphans).keys()):
        if other.id == name.id and other != name:
            yield f"the {other} is kept, and is now an orphan (replaced)."
    if before.state == "torn_down":
        yield (
            "the session is torn down, so `reap` passes it by. To delete what the record points "
            f"at, {_how_to_tear_down(before, flags)}"
        )


def _how_to_tear_down(session: SessionView, flags: Sequence[str]) -> str:
    file = PurePosixPath(session.origin.file).name if session.origin else "blaise.yml"
    options = flags if file == "blaise.yml" else [*phrases.option("--file", file), *flags]
    folder = project_folder(flags, file)
    command = phrases.teardown_command(session.session_id, options, folder)
    return f"run: {command}" if folder else f"run this in the folder of its {file}: {command}"


def _is_forget(run: RunInfo) -> bool:
    return run.run_id.startswith(_FORGET_RUN)


def _not_forgotten(before: SessionView, history: Sequence[Version]) -> Iterator[Version]:
    forgets = [(run.started_at, run.ended_at) for run in before.runs if _is_forget(run)]
    for version in history:
        if not any(end and start <= version.at <= end for start, end in forgets):
            yield version


def _runs_since(before: SessionView, line: ExportedRecord) -> list[RunInfo]:
    """The ended runs since the one that created the line's resource, or all if that is unknown."""
    create = None if line.exported else by_name(before.interrupted).get(name_of(line))
    creator = line.run_id or (create and create.run_id)
    return [run for run in takewhile(lambda run: run.run_id != creator, before.runs) if run.outcome]
