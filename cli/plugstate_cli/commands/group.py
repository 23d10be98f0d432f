"""`plugstate` itself, and the list of its commands."""

import pkgutil
from collections import UserDict
from typing import Any

import click

from plugstate_cli.commands import options

_COMMANDS = {
    "audit": "audit:audit",
    "check": "bulk:check",
    "dashboard": "serve:dashboard",
    "dev": "serve:dev",
    "export": "bulk:export",
    "history": "records:history",
    "import": "records:import_",
    "keys": "keys:keys",
    "orphans": "orphans:orphans",
    "reap": "bulk:reap",
    "restore": "records:restore",
    "run": "run:run",
    "runs": "runs:runs",
    "sessions": "sessions:sessions",
    "teardown": "run:teardown",
    "verify": "verify:verify",
}


class _ImportedOnUse(UserDict[str, Any]):
    """Commands by name. Only the one that is asked for is imported."""

    def __getitem__(self, name: str) -> Any:
        return pkgutil.resolve_name(f"plugstate_cli.commands.{self.data[name]}")


@click.group(
    cls=options.Group,
    commands=_ImportedOnUse(_COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="plugstate")
def plugstate() -> None:
    """Keep the ids of what your plugs create, from a session's first run to its teardown.

    \b
    In a folder with a blaise.yml:
      plugstate run --session s1 -- env     prepare the environment, and run a command in it
      plugstate sessions show s1            see what is recorded
      plugstate teardown --session s1       remove what the plugs created

    Commands use a local stack in .plugstate/, which needs no set-up. Give --url, or set
    PLUGSTATE_URL, to use a deployed API with your AWS credentials.
    """
