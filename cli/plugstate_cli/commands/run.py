"""`plugstate run` and `plugstate teardown`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from plugstate.errors import PlugstateError
from plugstate_cli.commands import options
from plugstate_cli.output.phrases import count
from plugstate_cli.output.terminal import say

if TYPE_CHECKING:
    from plugstate._api import RunResult
    from plugstate_cli.target import Target


def _run_options(command: Callable[..., None]) -> Callable[..., None]:
    fail_on_orphans = click.option(
        "--fail-on-orphans", is_flag=True, help="Stop before any hook if a record has no owner."
    )
    strict = click.option(
        "--strict",
        is_flag=True,
        help="Change nothing if there is an orphan, an interrupted create, a changed input, a "
        "value that would be dropped, or state without an on_teardown.",
    )
    shared: list[Callable[[Any], Any]] = [
        options.session,
        options.file,
        options.wait,
        options.supersede,
        strict,
        fail_on_orphans,
        options.lease,
        options.labels,
        options.debug,
        options.with_target,
    ]
    for option in reversed(shared):
        command = option(command)
    return command


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@_run_options
def run(target: Target, command: tuple[str, ...], **arguments: Any) -> None:
    """Prepare a session's environment, and run COMMAND in it.

    Each plug's state is loaded, and migrated if its shape changed. The on_session hooks then run
    nested in file order, with COMMAND innermost. The exit status and standard output are COMMAND's.

    \b
    Example:
      plugstate run --session pr-42 -- sh -c 'echo $DATABASE_BRANCH'

    With PLUGSTATE_RUN_TOKEN set, this carries out the run that the token belongs to, and needs
    --url but no AWS credentials.
    """
    sys.exit(_carry_out(target, "session", command, **arguments).exit_status)


@click.command(cls=options.Destructive)
@click.option("--keep-going", is_flag=True, help="If a plug fails, still tear down the others.")
@click.option(
    "--only",
    type=options.id,
    metavar="ID",
    help="Tear down this entry, and leave the session open.",
)
@_run_options
def teardown(target: Target, session_id: str, only: str | None, **arguments: Any) -> None:
    """Remove what a session's plugs created, then delete their records.

    If an on_teardown hook fails, no record is deleted but those that a plug cleared: fix the cause
    and run it again. Orphans and interrupted creates are always kept, for `plugstate orphans`.

    \b
    Example:
      plugstate teardown --session pr-42

    With PLUGSTATE_RUN_TOKEN set, this carries out the teardown run that the token belongs to.
    """
    result = _carry_out(target, "teardown", (), session_id=session_id, only=only, **arguments)
    if only is None:
        kept = f", except for {count(len(result.orphans), 'orphan')}" if result.orphans else ""
        say(f'session "{session_id}" is torn down{kept}.')
    else:
        say(f'"{only}" of session "{session_id}" is torn down.')


def _carry_out(
    target: Target,
    kind: Literal["session", "teardown"],
    command: tuple[str, ...],
    *,
    session_id: str,
    file: Path,
    labels: tuple[tuple[str, str], ...],
    **given: Any,
) -> RunResult:
    from plugstate._api import TOKEN_VARIABLE, Job, RunOptions, carry_out, origin_of
    from plugstate_cli.operations.loading import loaded_plugs

    # Taken out of the environment, so that no process that a plug starts inherits it.
    token = os.environ.pop(TOKEN_VARIABLE, "") or None
    if token and target.is_local:
        raise PlugstateError(f"{TOKEN_VARIABLE} is set, so --url or PLUGSTATE_URL must be too.")
    origin = origin_of(file) if kind == "session" and not token else None
    run_options = RunOptions(token=token, labels=dict(labels), origin=origin, **given)
    with loaded_plugs(file, debug=run_options.debug) as (entries, output):
        agent = output.agent(command) if command else None
        return carry_out(
            target.service, Job(entries, session_id, kind, run_options, agent), target.host
        )
