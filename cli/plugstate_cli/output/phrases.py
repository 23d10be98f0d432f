"""How the terminal and the dashboard put a session's facts into words."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from plugstate._commands import command_line as command_line
from plugstate._commands import option as option
from plugstate.errors import WHY as WHY

if TYPE_CHECKING:
    from plugstate._contract.wire.runs import Failure, Origin
    from plugstate._contract.wire.sessions import RunInfo, SessionSummary

SECONDS_BY_UNIT = {"d": 86_400, "h": 3600, "m": 60, "s": 1}

WHY_SET_ASIDE = {
    "dropped": "a migration dropped it, or its teardown's plug did not get all of it",
    "inputs_changed": "its plug's inputs had changed, or `restore` replaced it",
}

ORPHAN_ADVICE = {
    "removed": "Put its entry back. If only the entry's id has changed, add `moved_from` to it.",
    "replaced": "If the plug was only renamed and has no record under its new name yet, give the "
    "value to `plugstate import` with that name, and then forget the orphan.",
    "undeclared": "Declare the plug's `persisted` again.",
}
"""By reason, how an entry comes to own an orphan's resource again."""

WHY_ENDED = {
    "failed": "its runner did not say why",
    "expired": "its lease ran out: its runner died, never started or could not reach the API",
    "cancelled": "it was ended by `plugstate runs cancel`, or by its dispatcher",
    "superseded": "a newer run ended it and took its place",
}
"""By outcome, for a run that has no `failure`."""

_FAILED_STAGES = {
    "state": "the stored state could not be read, written or used",
    "strict": "--strict or --fail-on-orphans stopped it",
    "agent": "the agent failed",
    "stopped": "a signal or its caller stopped it",
    "lease": "its runner lost the lease",
}


def age(moment: datetime | None) -> str:
    """How long ago, in the largest unit that fits: `3d`."""
    if moment is None:
        return "-"
    seconds = (datetime.now(UTC) - moment).total_seconds()
    fitting = (
        f"{seconds // size:.0f}{unit}" for unit, size in SECONDS_BY_UNIT.items() if seconds >= size
    )
    return next(fitting, "0s")


def in_words(duration: timedelta) -> str:
    """In the largest unit that divides it: `90 minutes`."""
    seconds, names = int(duration.total_seconds()), ("day", "hour", "minute", "second")
    units = zip(names, SECONDS_BY_UNIT.values(), strict=True)
    return next(count(seconds // size, name) for name, size in units if seconds % size == 0)


def timestamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def size(count: int | None) -> str:
    return "missing" if count is None else f"{count:,} B"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def labels(by_name: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(by_name.items()))


def origin(source: "Origin") -> str:
    return f"{source.file} at commit {source.commit}"


def last_outcome(session: "SessionSummary") -> str:
    """It says "teardown" for one that did not succeed, since that has left resources behind."""
    outcome = session.last_outcome or "active"
    is_named = session.last_kind == "teardown" and outcome != "succeeded"
    return f"teardown {outcome}" if is_named else outcome


def failure(reported: "Failure") -> str:
    """Such as: on_session failed in plug "acme/db" (id "db"): TimeoutError"""
    words = _FAILED_STAGES.get(reported.stage, f"{reported.stage} failed")
    if reported.plug:
        words += f' in plug "{reported.plug}"'
    if reported.id:
        words += f' (id "{reported.id}")'
    status = None if reported.exit_status is None else f"exit status {reported.exit_status}"
    details = ", ".join(filter(None, [reported.error_type, status]))
    return f"{words}: {details}" if details else words


def why_ended(run: "RunInfo") -> str:
    """Empty for a run that is active or succeeded."""
    return failure(run.failure) if run.failure else WHY_ENDED.get(run.outcome or "", "")


def record_command(
    command: Sequence[str], session_id: str, id: str, plug: str, flags: Sequence[str] = ()
) -> str:
    return command_line(command, [session_id, id], [*option("--plug", plug), *flags])


def orphans_command(
    action: str, session_id: str, id: str, plug: str, flags: Sequence[str] = ()
) -> str:
    return record_command(["orphans", action], session_id, id, plug, flags)


def teardown_command(session_id: str, flags: Sequence[str] = (), folder: Path | None = None) -> str:
    """`folder` holds the session's blaise.yml."""
    return command_line(["teardown"], [], [*option("--session", session_id), *flags], folder=folder)


def cancel_command(session_id: str, run_id: str, flags: Sequence[str] = ()) -> str:
    run = [*option("--session", session_id), *option("--run-id", run_id)]
    return command_line(["runs", "cancel"], [], [*run, *flags])
