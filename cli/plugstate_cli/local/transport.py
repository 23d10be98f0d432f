"""Reaching the local stack: in this process, or through a `dev --aws-port` that holds it."""

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from urllib.parse import urlsplit

from plugstate._client.transport import Response, Transport
from plugstate.errors import PlugstateError
from plugstate_cli.local import gateway
from plugstate_cli.local.disk.faults import StoreFault
from plugstate_cli.local.folder import DataFolder
from plugstate_cli.local.sqlite.stack import SqliteStack
from plugstate_cli.local.telemetry import ErrorLog
from plugstate_service.clock import Clock

URL = "http://localhost"
"""The URL that clients are given for the local stack. Nothing is sent there."""


class LocalTransport:
    """Looks for a server at each request, so a command carries on when one starts or ends.

    Nothing is lost between the two: the folder holds every acknowledged write, and the key that
    signs tokens. `if_missing` makes the store or raises, at the first request.
    """

    def __init__(self, folder: DataFolder, if_missing: Callable[[DataFolder], None]) -> None:
        self._folder = folder
        self._if_missing = if_missing
        self._stack: SqliteStack | None = None
        self._has_caught_up = False
        self._opening = threading.Lock()

    def __call__(self, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        stack, path = self._open(), urlsplit(url).path
        with self._folder.share() as dev_url:
            if dev_url:
                return self._ask_dev(dev_url + path, headers, body)
            if not self._has_caught_up:
                stack.database.expire(Clock().now())
                stack.settle()
                self._has_caught_up = True
            reply = gateway.forward(stack, "POST", path, headers, body)
            # A sweep that fails does not change the reply. The next request tries it again.
            with suppress(PlugstateError):
                stack.settle()
        return Response(reply.status, reply.body, reply.headers.get("retry-after"))

    def close(self) -> None:
        if self._stack:
            self._stack.close()

    def _open(self) -> SqliteStack:
        with self._opening:
            if self._stack is None:
                if not self._folder.has_store():
                    self._if_missing(self._folder)
                self._stack = SqliteStack(self._folder.open(), lambda: ErrorLog(self._folder.log))
            return self._stack

    def _ask_dev(self, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        response = self._http(url, headers, body)
        if response.status == gateway.STORE_FAULT:
            raise StoreFault(json.loads(response.body)["error"]["message"])
        return response

    @cached_property
    def _http(self) -> Transport:
        from plugstate._client.http import HttpTransport  # `requests` is slow to import.

        return HttpTransport(use_proxy=False)
