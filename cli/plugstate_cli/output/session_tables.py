"""Sessions and what they hold, for a terminal."""

import json
import textwrap
from collections.abc import Sequence

from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.sessions import RunInfo, SessionSummary, SessionView
from plugstate._contract.wire.state import History
from plugstate_cli.output import phrases
from plugstate_cli.output.phrases import WHY, WHY_SET_ASIDE, age, orphans_command, size, timestamp
from plugstate_cli.output.table import show_table
from plugstate_cli.output.terminal import say, show, warn

_RUNS_SHOWN = 10
_SHORT_HASH = 12
_TEXT_WIDTH = 90


def show_sessions(sessions: Sequence[SessionSummary], flags: Sequence[str]) -> None:
    if not sessions:
        say("no sessions found.")
        return
    numbers = ["RECORDS", "ORPHANS", "INTERRUPTED", "SET ASIDE"]
    show_table(
        ["SESSION", "STATE", "LAST RUN", "OUTCOME", *numbers, "LABELS"],
        [
            (
                each.session_id,
                "unreadable" if each.unreadable else each.state,
                f"{age(each.last_run_at)} ago",
                phrases.last_outcome(each),
                _record_count(each),
                each.orphan_count,
                each.interrupted_count,
                each.set_aside_count,
                phrases.labels(each.labels),
            )
            for each in sessions
        ],
    )
    for each in sessions:
        if each.unreadable or each.found_unreadable:
            command = phrases.command_line(["sessions", "show"], [each.session_id], flags)
            warn(f'the state of session "{each.session_id}" could not be read. See: {command}')


def _record_count(session: SessionSummary) -> str:
    marked = f" ({session.maybe_deleted_count} may be deleted)"
    return f"{session.record_count}{marked if session.maybe_deleted_count else ''}"


def show_history(history: History) -> None:
    rows = [
        (each.revision, timestamp(each.at), each.why, json.dumps(each.value, ensure_ascii=False))
        for each in history.versions
    ]
    if rows:
        show_table(["REVISION", "UNTIL", "WHY", "VALUE"], rows)


def show_session(view: SessionView, flags: Sequence[str]) -> None:
    show(f"Session  {view.session_id}")
    show(f"State    {view.state}")
    for name, value in view.labels.items():
        show(f"Label    {name}={value}")
    _show_records(view)
    _show_unreadable(view, flags)
    _show_maybe_deleted(view)
    _show_orphans(view, flags)
    _show_interrupted(view, flags)
    _show_set_aside(view, flags)
    _show_runs(view)


def _show_records(view: SessionView) -> None:
    show("\nRecords" if view.records else "\nNo records.")
    if view.records:
        rows = [
            (each.id, each.plug, size(each.size), age(each.updated_at)) for each in view.records
        ]
        show_table(["ID", "PLUG", "SIZE", "AGE"], rows)


def _show_maybe_deleted(view: SessionView) -> None:
    if marked := [(each.id, each.plug) for each in view.records if each.maybe_deleted]:
        show("\nRecords whose resource may be deleted already")
        show_table(["ID", "PLUG"], marked)
        show(
            "\nA teardown has worked on each. Tear it down again, and the next run makes a new one."
        )


def unreadable_records(view: SessionView) -> list[RecordName]:
    """Those whose item is gone from the table, and the one that a run could not read."""
    names = {RecordName(each.id, each.plug) for each in view.records if each.size is None}
    if (found := view.found_unreadable) and found.id and found.plug:
        names.add(RecordName(found.id, found.plug))
    return sorted(names)


def _show_unreadable(view: SessionView, flags: Sequence[str]) -> None:
    names = unreadable_records(view)
    if not (names or view.found_unreadable):
        return
    show("\nUnreadable state")
    if names:
        show_table(["ID", "PLUG"], names)
        show()
    show("Runs fail until the state can be read. This gives the cause:")
    session = phrases.option("--session", view.session_id)
    show("  " + phrases.command_line(["export"], [], [*session, *flags]) + " > /dev/null")
    if names:
        show("If that is a key, repair the key. If a record is lost for good, delete its resource")
        show("and forget it:")
        for name in names:
            show("  " + orphans_command("forget", view.session_id, *name, flags))


def _show_orphans(view: SessionView, flags: Sequence[str]) -> None:
    if not view.orphans:
        return
    show("\nOrphans")
    rows = [(each.id, each.plug, f"{each.reason}: {WHY[each.reason]}") for each in view.orphans]
    show_table(["ID", "PLUG", "REASON"], rows)
    show()
    for reason in sorted({each.reason for each in view.orphans}):
        show(textwrap.fill(f"{reason}: {phrases.ORPHAN_ADVICE[reason]}", _TEXT_WIDTH))
    show("Otherwise see what each points at, delete that, then forget it:")
    for each in view.orphans:
        for action in ("show", "forget"):
            show("  " + orphans_command(action, view.session_id, each.id, each.plug, flags))


def _show_interrupted(view: SessionView, flags: Sequence[str]) -> None:
    if not view.interrupted:
        return
    show("\nInterrupted creates")
    rows = [
        (each.id, each.plug, each.count, each.run_id, timestamp(each.started_at))
        for each in view.interrupted
    ]
    show_table(["ID", "PLUG", "COUNT", "FIRST RUN", "STARTED"], rows)
    show("\nLook for each at its provider. Delete it, or keep it with `plugstate import` if its id")
    show("has no record. Once none is left, run:")
    for each in view.interrupted:
        only = ["--interrupted", *flags]
        show("  " + orphans_command("forget", view.session_id, each.id, each.plug, only))


def _show_set_aside(view: SessionView, flags: Sequence[str]) -> None:
    if not view.set_aside:
        return
    show("\nSet-aside values")
    rows = [
        (each.id, each.plug, each.revision, timestamp(each.expires_at), WHY_SET_ASIDE[each.why])
        for each in view.set_aside
    ]
    show_table(["ID", "PLUG", "REVISION", "KEPT UNTIL", "WHY"], rows)
    show("\nEach may point at a live resource. See it, then either restore it, or delete the")
    show("resource and forget it. If inputs have changed, put them back before you restore it:")
    for each in view.set_aside:
        which = ["--revision", str(each.revision), *flags]
        for command in (["orphans", "show"], ["restore"], ["orphans", "forget"]):
            show("  " + phrases.record_command(command, view.session_id, each.id, each.plug, which))


def _show_runs(view: SessionView) -> None:
    # Imports and other maintenance that went well would push the runs that matter out of sight.
    notable = [run for run in view.runs if (run.kind, run.outcome) != ("maintenance", "succeeded")]
    runs = (notable or view.runs)[:_RUNS_SHOWN]
    is_part = view.run_count > len(runs)
    show(f"\nRuns ({len(runs)} of {view.run_count:,})" if is_part else "\nRuns")
    headers = ["RUN", "KIND", "STARTED", "OUTCOME", "WHY", "COMMIT", "FILE", "STARTED BY"]
    show_table(headers, map(_run_row, runs))
    if view.origin:
        show(f"\nIt last ran from {phrases.origin(view.origin)}.")


def _run_row(run: RunInfo) -> list[str]:
    started, outcome = f"{age(run.started_at)} ago", run.outcome or "active"
    origin = [run.origin.commit[:_SHORT_HASH], run.origin.file] if run.origin else ["", ""]
    why = phrases.why_ended(run)
    return [run.run_id, run.kind, started, outcome, why, *origin, run.started_by or ""]
