"""The stack on moto. It runs the template's functions as Lambda and its stream poller do."""

import pkgutil
import threading
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from plugstate_cli.local import gateway, template
from plugstate_cli.local.database import Database
from plugstate_cli.local.emulator import Emulator
from plugstate_cli.local.sqlite.table import SqliteTable
from plugstate_service.clock import Clock
from plugstate_service.runtime.environment import Environment
from plugstate_service.runtime.function import Function
from plugstate_service.runtime.on_aws import aws_environment
from plugstate_service.runtime.telemetry import Telemetry


class Stack:
    emulator_type = Emulator

    def __init__(
        self,
        database: Database,
        telemetry: Callable[[Mapping[str, str]], Telemetry],
        *,
        clock: Clock | None = None,
    ) -> None:
        """`telemetry` is given the variables of each new execution environment."""
        self.database = database
        self.emulator = self.emulator_type(database)
        self._telemetry = telemetry
        self._clock = clock or Clock()
        self._settling = threading.Lock()
        self.deploy({})

    def deploy(self, parameters: Mapping[str, str]) -> None:
        """Set the template's parameters. Every function starts cold, as after a deployment."""
        self._parameters = parameters
        self._idle: dict[str, deque[Environment]] = defaultdict(deque)

    def route(self, method: str, path: str) -> tuple[str, bool] | None:
        if procedure := gateway.find_procedure(method, path):
            return template.function_of(procedure.module), not procedure.takes_token
        return None

    def invoke(self, function: str, event: dict[str, Any]) -> dict[str, Any]:
        """As in Lambda, an environment serves one function, and one invocation at a time."""
        handler: Function = pkgutil.resolve_name(template.handler_path(function))
        idle = self._idle[function]
        try:
            env = idle.pop()
        except IndexError:
            env = self._new_environment(function)
        try:
            return handler.invoke(env, event, SimpleNamespace(aws_request_id=str(uuid.uuid4())))
        finally:
            idle.append(env)

    def settle(self) -> None:
        """Save all writes, then feed the sweeper. An event that fails waits for the next call."""
        with self._settling:
            self.emulator.save_stream()
            while events := self.database.events():
                delivered = [self._deliver(id, record) for id, record in events.items()]
                if not all(delivered):
                    return

    def sweep_what_waits(self) -> None:
        """Finish the sweeps of killed processes. The SQLite stack queues no event for them."""
        self.settle()
        if SqliteTable(self.database).scan("deleting", None, 1).items:
            self.invoke("SweepSchedule", {})
            self.settle()

    def close(self) -> None:
        with self._settling:
            self.database.close()

    def _deliver(self, id: int, record: dict[str, Any]) -> bool:
        reply = self.invoke(template.stream_consumer().function, {"Records": [record]})
        self.emulator.save_stream()
        if reply["batchItemFailures"]:
            return False
        self.database.remove_event(id)
        return True

    def _new_environment(self, function: str) -> Environment:
        variables = template.variables(function, {**self.emulator.outputs, **self._parameters})
        variables["AWS_LAMBDA_FUNCTION_NAME"] = function
        return aws_environment(
            variables, self.emulator.client, self._telemetry(variables), self._clock
        )
