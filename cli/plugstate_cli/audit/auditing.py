"""An audit from its file to its exit status."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from plugstate._api import CheckedEntry
from plugstate._api.auditing import why_not_audited
from plugstate.errors import PlugstateError, name_plug
from plugstate_cli.audit.gathering import gather
from plugstate_cli.audit.report import AGREES, NOT_JUDGED, Report
from plugstate_cli.operations.loading import loaded_plugs
from plugstate_cli.output.terminal import say, trace
from plugstate_cli.target import Target


def audit(target: Target, file: Path, *, only: str | None, as_json: bool, debug: bool) -> int:
    """Gives the exit status."""
    try:
        with loaded_plugs(file, debug=debug) as (entries, _):
            chosen = _choose(entries, only)
            if not chosen:
                say("nothing was audited.")
                return AGREES
            evidence = gather(target, entries, chosen)
            report = Report(evidence, target, file)
            if as_json:
                report.show_json()
            else:
                report.show_table()
            report.explain()
            if evidence.has_abandoned_a_hook:
                _exit_without_waiting_for_threads(report.exit_status)
            return report.exit_status
    except PlugstateError as error:  # Status 1 would tell a script that there is a finding.
        trace(error)
        say(f"error: nothing was judged. {error}")
        return NOT_JUDGED


def _exit_without_waiting_for_threads(status: int) -> None:
    """Exit after click has cleaned up. A normal exit would wait for a hook's hanging thread."""
    click.get_current_context().find_root().call_on_close(lambda: os._exit(status))


def _choose(entries: Sequence[CheckedEntry], only: str | None) -> list[CheckedEntry]:
    asked = [entry for entry in entries if only in (None, entry.id)]
    if only and not asked:
        ids = ", ".join(f'"{entry.id}"' for entry in entries if entry.id) or "none"
        raise PlugstateError(f'No entry has the id "{only}". Give --only one of: {ids}.')
    for entry in asked:
        if why := why_not_audited(entry):
            say(f"{name_plug(entry.plug.name, entry.id)} is not audited: {why}.")
    return [entry for entry in asked if not why_not_audited(entry)]
