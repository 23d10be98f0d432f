"""The stack on SQLite. It runs the real handlers as Lambda does, and sweeps after them."""

import uuid
from collections import deque
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from plugstate_cli.local import gateway
from plugstate_cli.local.database import Database
from plugstate_cli.local.sqlite.keys import SqliteKeys
from plugstate_cli.local.sqlite.table import SqliteTable
from plugstate_service.clock import Clock
from plugstate_service.crypto.keys import KeyService
from plugstate_service.runtime.environment import Environment
from plugstate_service.runtime.function import Function
from plugstate_service.runtime.telemetry import Telemetry
from plugstate_service.storage.table import Table


class SqliteStack:
    def __init__(
        self,
        database: Database,
        telemetry: Callable[[], Telemetry],
        *,
        clock: Clock | None = None,
    ) -> None:
        self.database = database
        self.table: Table = SqliteTable(database)
        self.keys: KeyService = SqliteKeys(database)
        self._telemetry = telemetry
        self._clock = clock or Clock()
        self._idle: deque[Environment] = deque()

    def route(self, method: str, path: str) -> tuple[str, bool] | None:
        procedure = gateway.find_procedure(method, path)
        return (procedure.module, not procedure.takes_token) if procedure else None

    def invoke(self, function: str, event: dict[str, Any]) -> dict[str, Any]:
        """`function` is a module's name. As in Lambda, an environment serves one call at a time."""
        try:
            env = self._idle.pop()
        except IndexError:
            env = Environment(lambda: self.table, lambda: self.keys, self._telemetry(), self._clock)
        context = SimpleNamespace(aws_request_id=str(uuid.uuid4()))
        handler: Function = import_module(f"plugstate_functions.{function}").handler
        reply = handler.invoke(env, event, context)
        self._idle.append(env)
        return reply

    def settle(self) -> None:
        """Sweep every teardown that waits for it, whichever process committed it."""
        if self.table.scan("deleting", None, 1).items:
            self.invoke("sweep_schedule", {})

    def close(self) -> None:
        self.database.close()
