"""The process that `reap --checkout` starts for one commit. Its arguments are not public."""

import os
from pathlib import Path

import click

from plugstate_cli.commands import options
from plugstate_cli.main import main
from plugstate_cli.operations.reap_checkout import follow_orders
from plugstate_cli.target import Target


@click.command("reap")
@click.argument("exchange", type=Path)
@click.argument("working_folder", type=Path)
@click.argument("file", type=Path)
@options.with_target
def _reap(target: Target, exchange: Path, working_folder: Path, file: Path) -> None:
    os.chdir(working_folder)
    os.environ["PWD"] = str(working_folder)
    follow_orders(target, exchange, Path(os.path.relpath(file)))


if __name__ == "__main__":
    main(_reap)
