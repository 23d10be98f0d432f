"""`plugstate` itself, and the list of its commands."""

import click

from plugstate_cli.commands import (
    audit,
    bulk,
    keys,
    options,
    orphans,
    records,
    run,
    runs,
    serve,
    sessions,
    verify,
)


@click.group(
    cls=options.Group,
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


for command in (
    run.run,
    run.teardown,
    runs.runs,
    sessions.sessions,
    orphans.orphans,
    records.history,
    records.restore,
    records.import_,
    bulk.export,
    bulk.check,
    audit.audit,
    bulk.reap,
    keys.keys,
    serve.dashboard,
    serve.dev,
    verify.verify,
):
    plugstate.add_command(command)
