"""`plugstate history`, `restore` and `import`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

import click

from plugstate_cli.commands import options
from plugstate_cli.output.terminal import show_json

if TYPE_CHECKING:
    from plugstate_cli.target import Target

REVISION = click.IntRange(min=0)


def names_a_record(command: Callable[..., None]) -> Callable[..., None]:
    """Adds S, ID and --plug."""
    plug = click.option(
        "--plug", type=options.plug_name, metavar="NAME", help="Which plug's, if several used ID."
    )
    id = click.argument("id", metavar="ID", type=options.id)
    return click.argument("session_id", metavar="S", type=options.id)(id(plug(command)))


@click.command()
@names_a_record
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@options.with_target
def history(target: Target, session_id: str, id: str, plug: str | None, as_json: bool) -> None:
    """Print the earlier values of a record, newest first.

    The record at ID in session S keeps its last five until its teardown. A value that was set aside
    stays for 30 days, even after a teardown.

    \b
    Example:
      plugstate history pr-42 db
    """
    from plugstate_cli.operations.history import read_history
    from plugstate_cli.operations.naming import Wanted
    from plugstate_cli.output.session_tables import show_history

    found = read_history(target, Wanted(session_id, id, plug))
    if as_json:
        shown = {"versions": {"__all__": {"revision", "value", "at", "why"}}}
        show_json(found.model_dump(mode="json", include=shown))
    else:
        show_history(found)


@click.command(cls=options.Destructive)
@names_a_record
@click.option(
    "--revision", type=REVISION, metavar="N", required=True, help="As `plugstate history` shows it."
)
@options.with_target
def restore(target: Target, session_id: str, id: str, plug: str | None, revision: int) -> None:
    """Store an earlier value of a record again.

    The value that it replaces, at ID in session S, is set aside, and the restored value
    no longer is. This changes nothing at the provider.

    \b
    Example:
      plugstate restore pr-42 db --revision 3
    """
    from plugstate_cli.operations import history
    from plugstate_cli.operations.naming import Wanted

    history.restore(target, Wanted(session_id, id, plug), revision)


@click.command("import", cls=options.Destructive)
@click.argument("session_id", metavar="[S", type=options.id, required=False)
@click.argument("id", metavar="ID]", type=options.id, required=False)
@click.option("--plug", type=options.plug_name, metavar="NAME", help="The name given to Plug.")
@click.option("--value", metavar="JSON", help="What the plug would have stored.")
@click.option(
    "--from",
    "source",
    type=click.File("rb"),
    metavar="FILE",
    help="Lines that `plugstate export` wrote, or that a run saved. - is standard input.",
)
@options.with_target
def import_(
    target: Target,
    session_id: str | None,
    id: str | None,
    plug: str | None,
    value: str | None,
    source: BinaryIO | None,
) -> None:
    """Record resources that exist already: one, or a file of them.

    The plug then reuses the resource and tears it down. This never overwrites a record. From a
    file, a record that is there already is skipped, so it is safe to run again.

    \b
    Example:
      plugstate import pr-42 db --plug acme/db-branch --value '{"branch_id": "br_1"}'
      plugstate import --from state.jsonl
    """
    from plugstate._contract.wire.exported import ExportedRecord
    from plugstate_cli.operations.importing import import_lines, import_record
    from plugstate_cli.operations.lines import parse_value, read_lines

    if source and (session_id, id, plug, value) == (None, None, None, None):
        import_lines(target, read_lines(source))
    elif not source and session_id and id and plug and value is not None:
        line = ExportedRecord(session_id=session_id, id=id, plug=plug, value=parse_value(value))
        import_record(target, line)
    else:
        raise click.UsageError("Give either S, ID, --plug and --value, or only --from FILE.")
