"""The real handlers over SQLite: what API Gateway's routes, Lambda and the sweeper do."""

import uuid
from collections import deque
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from plugstate_cli.local.database import Database
from plugstate_cli.local.sqlite.keys import SqliteKeys
from plugstate_cli.local.sqlite.table import SqliteTable
from plugstate_service.clock import Clock
from plugstate_service.crypto.keys import KeyService
from plugstate_service.runtime.environment import Environment
from plugstate_service.runtime.telemetry import Telemetry
from plugstate_service.storage.table import Table

# Reading this from template.yaml would take longer than a whole run. A test holds the two equal.
FUNCTIONS = {
    "/v1/keys.rewrap": "rewrap_keys",
    "/v1/keys.status": "key_status",
    "/v1/runs.cancel": "cancel_run",
    "/v1/runs.finish": "finish_run",
    "/v1/runs.heartbeat": "heartbeat_run",
    "/v1/runs.start": "start_run",
    "/v1/sessions.get": "get_session",
    "/v1/sessions.list": "list_sessions",
    "/v1/sessions.plugState.clear": "clear_state",
    "/v1/sessions.plugState.history": "state_history",
    "/v1/sessions.plugState.list": "list_state",
    "/v1/sessions.plugState.markCreating": "mark_creating",
    "/v1/sessions.plugState.move": "move_state",
    "/v1/sessions.plugState.reportOrphans": "report_orphans",
    "/v1/sessions.plugState.resolveInterrupted": "resolve_interrupted",
    "/v1/sessions.plugState.set": "set_state",
}
FUNCTIONS |= {f"/scopes/{{scope}}{path}": f for path, f in FUNCTIONS.items() if "keys." not in path}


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
        function = FUNCTIONS.get(path) if method == "POST" else None
        return (function, not _handler(function).takes_token) if function else None

    def invoke(self, function: str, event: dict[str, Any]) -> dict[str, Any]:
        """As in Lambda, an environment serves one invocation at a time."""
        try:
            env = self._idle.pop()
        except IndexError:
            env = Environment(lambda: self.table, lambda: self.keys, self._telemetry(), self._clock)
        context = SimpleNamespace(aws_request_id=str(uuid.uuid4()))
        reply: dict[str, Any] = _handler(function).invoke(env, event, context)
        self._idle.append(env)
        return reply

    def settle(self) -> None:
        """Sweep every teardown that waits for it, whichever process committed it."""
        if self.table.scan("deleting", None, 1).items:
            self.invoke("sweep_schedule", {})

    def close(self) -> None:
        self.database.close()


def _handler(function: str) -> Any:
    return import_module(f"plugstate_functions.{function}").handler
