"""`plugstate orphans`"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from plugstate_cli.commands import options
from plugstate_cli.commands.records import REVISION, names_a_record
from plugstate_cli.output.terminal import show_json

if TYPE_CHECKING:
    from plugstate_cli.target import Target

_revision = click.option(
    "--revision", type=REVISION, metavar="N", help="This set-aside value, not the record."
)


@click.group()
def orphans() -> None:
    """Clean up by hand what no plug can tear down.

    \b
    Example:
      plugstate sessions list --with-orphans   find them
      plugstate orphans show pr-42 db          see what one points at, and delete that yourself
      plugstate orphans forget pr-42 db        then clear the record
    """


@orphans.command()
@names_a_record
@_revision
@options.with_target
def show(target: Target, session_id: str, id: str, plug: str | None, revision: int | None) -> None:
    """Print the value of the record at ID in session S, as JSON.

    Where ID has no record, this prints the value that was last set aside there.

    \b
    Example:
      plugstate orphans show pr-42 db
    """
    from plugstate_cli.operations.naming import Wanted
    from plugstate_cli.operations.orphans import read_value

    show_json(read_value(target, Wanted(session_id, id, plug), revision))


@orphans.command(cls=options.Destructive)
@names_a_record
@_revision
@click.option("--interrupted", is_flag=True, help="The interrupted create, not the record.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@options.with_target
def forget(
    target: Target,
    session_id: str,
    id: str,
    plug: str | None,
    revision: int | None,
    interrupted: bool,
    yes: bool,
) -> None:
    """Clear the record at ID in session S, after asking.

    This deletes nothing at the provider: clean up what the record points at first. It also clears
    a record that can no longer be read. Where ID has no record, it forgets the interrupted create
    there, or else the values that are set aside.

    \b
    Example:
      plugstate orphans forget pr-42 db
    """
    from plugstate_cli.operations import orphans
    from plugstate_cli.operations.naming import Wanted

    if interrupted and revision is not None:
        raise click.UsageError("Give --interrupted or --revision, not both.")

    def confirm() -> None:
        if not yes:
            click.confirm("Forget it?", abort=True, err=True)

    wanted = Wanted(session_id, id, plug)
    orphans.forget(target, wanted, only_interrupted=interrupted, revision=revision, confirm=confirm)
