"""`plugstate export`, `check` and `reap`, which go through many sessions."""

from __future__ import annotations

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plugstate.errors import PlugstateError
from plugstate_cli.commands import options
from plugstate_cli.output.phrases import count, in_words
from plugstate_cli.output.terminal import printable

if TYPE_CHECKING:
    from plugstate_cli.target import Target

_one_session = click.option(
    "--session", "session_id", type=options.id, metavar="S", help="Only this session."
)


@click.command()
@_one_session
@options.label_filter
@options.with_target
def export(target: Target, session_id: str | None, labels: dict[str, str]) -> None:
    """Print every record with its value, one JSON line each.

    `plugstate import --from` stores such lines in another stack. A session with an active run is
    included and named. One that cannot be read is left out, and the exit status is then 1.

    \b
    Example:
      plugstate export | grep br_7f3a                        who owns this resource?
      plugstate export --label repo=acme/shop > state.jsonl
    """
    from plugstate_cli.operations import exporting
    from plugstate_cli.operations.choosing import one_or_all

    exporting.export(target, one_or_all(target, session_id, labels))


@click.command()
@_one_session
@click.option("--all", "every", is_flag=True, help="Every session that has records.")
@options.label_filter
@options.file
@options.debug
@options.with_target
def check(
    target: Target,
    session_id: str | None,
    every: bool,
    labels: dict[str, str],
    file: Path,
    debug: bool,
) -> None:
    """Say what a run would do to the stored state, and change none.

    Each value is validated and migrated in memory, and no other hook is called. The exit status is
    1 if a run would fail, or if a session could not be checked.

    \b
    Example:
      plugstate check --all --label repo=acme/shop
    """
    from plugstate_cli.operations import checking
    from plugstate_cli.operations.choosing import one_or_all
    from plugstate_cli.operations.loading import loaded_plugs

    if every == (session_id is not None):
        raise click.UsageError("Give either --session S or --all.")
    with loaded_plugs(file, debug=debug) as (entries, _):
        checking.check(target, entries, one_or_all(target, session_id, labels), debug=debug)


@click.command(cls=options.Destructive)
@click.option(
    "--idle",
    type=options.idle_time,
    metavar="DURATION",
    help="Sessions with no run for this long, such as 7d. Required, except with --only.",
)
@options.label_filter
@options.file
@click.option(
    "--only", type=options.id, metavar="ID", help="Tear down this entry, and leave sessions open."
)
@click.option("--dry-run", is_flag=True, help="Show the plan, and tear nothing down.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--force", is_flag=True, help="Skip nothing, even if that leaves an orphan.")
@click.option(
    "--checkout",
    is_flag=True,
    help="Tear down a session that would be skipped, or fail to migrate, from the commit of its "
    "last run. This runs that commit's code with your credentials, also under --dry-run.",
)
@options.debug
@options.with_target
def reap(
    target: Target,
    idle: timedelta | None,
    labels: dict[str, str],
    file: Path,
    only: str | None,
    dry_run: bool,
    yes: bool,
    force: bool,
    checkout: bool,
    debug: bool,
) -> None:
    """Tear down every open session that has been idle for long.

    It shows its plan and asks. A session that is used meanwhile is left alone. One that seems to
    have run with another FILE or other plugs is skipped. The exit status is 1 if a session failed
    or was skipped. It is safe to stop and run again.

    \b
    Example:
      plugstate reap --idle 7d --label repo=acme/shop
      plugstate reap --only cache --label repo=acme/shop     retire one plug
    """
    from plugstate._api import RunOptions, origin_of
    from plugstate_cli.operations import reap_plan
    from plugstate_cli.operations.loading import loaded_plugs
    from plugstate_cli.operations.reap_checkout import Checkouts
    from plugstate_cli.operations.reaping import Reaper

    if idle is None and only is None:
        raise click.UsageError("Missing option '--idle'.")
    if force and checkout:
        raise click.UsageError("Give --force or --checkout, not both.")
    if empty := [name for name, value in labels.items() if not value]:
        raise click.UsageError(f"--label {empty[0]}= has no value. Is a shell variable unset?")
    if not (dry_run or yes or sys.stdin.isatty()):
        raise PlugstateError(
            "There is no terminal to ask on. Nothing was torn down. Add --dry-run to see the plan, "
            "or --yes to carry it out."
        )

    def confirm(number: int) -> None:
        what = f'"{only}" in ' if only else ""
        which = f" idle for {in_words(idle)} or more" if idle else ""
        if not yes:
            question = f"Tear down {what}{count(number, 'session')}{which}?"
            click.confirm(printable(question), abort=True, err=True)

    idle_since = None if idle is None else datetime.now(UTC) - idle

    with loaded_plugs(file, debug=debug) as (entries, output):
        reaper = Reaper(target, entries, origin_of(file), RunOptions(only=only, debug=debug), force)
        checkouts = Checkouts(reaper, file, output) if checkout else None
        reap_plan.reap(reaper, labels, idle_since, checkouts, None if dry_run else confirm)
