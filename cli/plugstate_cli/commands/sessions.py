"""`plugstate sessions`"""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

import click

from plugstate._contract.limits import MAX_PAGE_SIZE
from plugstate_cli.commands import options
from plugstate_cli.output.terminal import show_json

if TYPE_CHECKING:
    from plugstate._contract.wire.base import SessionState
    from plugstate_cli.target import Target


@click.group()
def sessions() -> None:
    """See sessions, their records and their orphans. Never a value.

    \b
    Example:
      plugstate sessions list --label repo=acme/shop
      plugstate sessions show pr-42
    """


@sessions.command("list")
@options.label_filter
@click.option(
    "--with-orphans", is_flag=True, help="Only those with orphans or interrupted creates."
)
@click.option("--with-set-aside", is_flag=True, help="Only those with set-aside values.")
@click.option(
    "--idle", type=options.ago, metavar="AGE", help="Only those with no run for this long: 7d, 12h."
)
@click.option(
    "--state",
    type=click.Choice(["open", "deleting", "torn_down"]),
    help="Only those in this state.",
)
@options.as_json
@options.with_target
def list_(
    target: Target,
    labels: dict[str, str],
    with_orphans: bool,
    with_set_aside: bool,
    idle: datetime | None,
    state: SessionState | None,
    as_json: bool,
) -> None:
    """List all sessions, the most recently run first.

    \b
    Example:
      plugstate sessions list --label repo=acme/shop   one repository's
      plugstate sessions list --with-orphans           what leaked
      plugstate sessions list --state open --idle 7d   what nobody tore down
    """
    from plugstate._contract.wire.sessions import SessionPage
    from plugstate_cli.operations.walk import find_sessions
    from plugstate_cli.output.session_tables import show_sessions

    listed = find_sessions(
        target,
        labels,
        state=state,
        idle_since=idle,
        with_orphans=with_orphans,
        page_size=MAX_PAGE_SIZE,
    )
    found = [session for session in listed if session.set_aside_count or not with_set_aside]
    found.sort(key=lambda session: session.last_run_at, reverse=True)
    if as_json:
        show_json(SessionPage(sessions=found, cursor=None).model_dump(mode="json"))
    else:
        show_sessions(found, target.flags)


@sessions.command()
@click.argument("session_id", metavar="S", type=options.id)
@options.as_json
@options.with_target
def show(target: Target, session_id: str, as_json: bool) -> None:
    """Show session S: its records, what may have leaked, and its runs with why they failed.

    \b
    Example:
      plugstate sessions show pr-42
    """
    from plugstate_cli.output.session_tables import show_session

    view = target.iam.sessions.get(session_id)
    if as_json:
        show_json(view.model_dump(mode="json"))
    else:
        show_session(view, target.flags)
