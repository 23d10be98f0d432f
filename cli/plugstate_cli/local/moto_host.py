"""The stack of `plugstate dev --aws-port`: the API on moto, and moto's own endpoint."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from io import StringIO
from typing import TextIO
from urllib.parse import urlsplit

from plugstate._client.iam_client import IamClient
from plugstate._client.run_client import Client
from plugstate._client.transport import Response, Transport
from plugstate.errors import PlugstateError
from plugstate_cli.local import gateway
from plugstate_cli.local.database import Database
from plugstate_cli.local.loopback import LoopbackServer
from plugstate_cli.local.sqlite.stack import SqliteStack
from plugstate_cli.local.stack import Stack
from plugstate_cli.local.telemetry import LineTelemetry
from plugstate_cli.local.transport import URL
from plugstate_cli.local.views import api_view, aws_view


@contextmanager
def serve(database: Database, *, port: int, aws_port: int, log: TextIO) -> Iterator[dict[str, str]]:
    with closing(Stack(database, lambda _: LineTelemetry(log))) as stack:
        stack.sweep_what_waits()
        with (
            closing(LoopbackServer(aws_view(stack), aws_port)) as aws,
            closing(LoopbackServer(api_view(stack), port)) as api,
        ):
            yield {"API": api.url, "AWS": aws.url}


def try_moto() -> None:
    """Raise unless a value that is stored through this moto can be read back without it.

    It uses a database in memory, so a moto that has changed never writes to a data folder.
    """
    telemetry = LineTelemetry(StringIO())
    with closing(Database(None)) as database:
        on_moto = Stack(database, lambda _: telemetry)
        on_sqlite = SqliteStack(database, lambda: telemetry)
        token = IamClient(URL, transport=_transport(on_moto), attempts=1).runs.start("trial").token
        writer, reader = (
            Client(URL, token=token, session_id="trial", transport=_transport(each), attempts=1)
            for each in (on_moto, on_sqlite)
        )
        for id in ("kept", "cleared"):
            writer.sessions.plug_state.set(id, "plug", id)
        writer.sessions.plug_state.clear("cleared", "plug")
        on_moto.emulator.save_keys()
        if [each.value for each in reader.sessions.plug_state.list().records] != ["kept"]:
            raise PlugstateError("a write did not reach the database")


def _transport(stack: gateway.Settling) -> Transport:
    def post(url: str, headers: Mapping[str, str], body: bytes) -> Response:
        reply = gateway.forward(stack, "POST", urlsplit(url).path, headers, body)
        stack.settle()
        return Response(reply.status, reply.body)

    return post
