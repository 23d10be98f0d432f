"""`plugstate audit`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plugstate_cli.commands import options

if TYPE_CHECKING:
    from plugstate_cli.target import Target


@click.command()
@options.file
@click.option("--only", type=options.id, metavar="ID", help="Audit only this entry.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each finding.")
@options.debug
@options.with_target
def audit(target: Target, file: Path, only: str | None, as_json: bool, debug: bool) -> None:
    """Compare what exists at the providers with the records.

    It calls each entry's on_list, reads every session, and changes nothing. Before it names a
    finding, it waits up to a minute for the runs that are active.

    \b
      unrecorded   the provider has a resource that no record holds
      missing      a record holds no resource that the provider has
      undecided    no record holds the resource, but it may belong to a session

    The exit status is 1 if something is unrecorded or missing, and otherwise 3 if something could
    not be judged.

    \b
    Example:
      plugstate audit
      plugstate audit --only db --json
    """
    from plugstate_cli.audit import auditing

    sys.exit(auditing.audit(target, file, only=only, as_json=as_json, debug=debug))
