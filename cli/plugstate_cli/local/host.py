"""The stack that `plugstate dev` serves on loopback: on SQLite, or on moto."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import distributions
from typing import TextIO

from plugstate.errors import PlugstateError
from plugstate_cli.local.database import Database
from plugstate_cli.local.folder import DataFolder
from plugstate_cli.local.loopback import LoopbackServer
from plugstate_cli.local.sqlite.stack import SqliteStack
from plugstate_cli.local.telemetry import LineTelemetry
from plugstate_cli.local.views import api_view
from plugstate_service.clock import Clock

WORKING_MOTO = "moto>=5.0.27,<=5.2.7"
"""From the oldest version that pyproject.toml allows to the one that the tests run on."""


@contextmanager
def serve_sqlite(folder: DataFolder, *, port: int, log: TextIO) -> Iterator[dict[str, str]]:
    """Yield the URL by its name. Like any other command, it shares the folder for each request."""
    with closing(folder.open()) as database:
        with folder.share_or_refuse():
            _check_and_expire(database)
            stack = SqliteStack(database, lambda: LineTelemetry(log))
            stack.settle()
        with closing(LoopbackServer(api_view(stack, folder.share_or_refuse), port)) as api:
            yield {"API": api.url}


@contextmanager
def serve_moto(
    folder: DataFolder, *, port: int, aws_port: int, log: TextIO
) -> Iterator[dict[str, str]]:
    """Yield the URLs by their names. Other commands send their requests here meanwhile."""
    try:
        from plugstate_cli.local import moto_host  # Nothing else may depend on moto.

        moto_host.try_moto()
    except Exception as error:
        raise PlugstateError(
            f"Install '{WORKING_MOTO}', or leave out --aws-port: it does not work with moto "
            f"{_moto_version()} ({type(error).__name__}: {error}). No other command needs moto."
        ) from error
    with closing(folder.open()) as database, folder.hold():
        _check_and_expire(database)
        with moto_host.serve(database, port=port, aws_port=aws_port, log=log) as urls:
            folder.publish(urls["API"])
            yield urls


def _check_and_expire(database: Database) -> None:
    database.check_every_page()
    database.expire(Clock().now())


def _moto_version() -> str:
    return next((each.version for each in distributions(name="moto")), "missing")
