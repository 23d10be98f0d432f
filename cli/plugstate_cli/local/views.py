"""The stack over HTTP. Whatever a request changed is on disk before its reply leaves."""

import json
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from werkzeug.wrappers import Request, Response

from plugstate.errors import ApiError, PlugstateError
from plugstate_cli.local import gateway
from plugstate_cli.local.loopback import View

if TYPE_CHECKING:
    from plugstate_cli.local.stack import Stack  # It imports moto.

_SIGNED_FOR = re.compile(r"/(dynamodb|kms)/aws4_request")


def api_view(
    stack: gateway.Settling, lock: Callable[[], AbstractContextManager[None]] = nullcontext
) -> View:
    """Each request uses the stack inside `lock()`."""

    def view(request: Request) -> Response:
        body = request.stream.read(gateway.MAX_PAYLOAD_BYTES + 1)
        path, headers = _raw_path(request), dict(request.headers)
        try:
            with lock():
                reply = gateway.forward(stack, request.method, path, headers, body)
                stack.settle()
        except ApiError as error:
            return _error(error.status, error.code, error.message)
        except PlugstateError as fault:
            return _error(gateway.STORE_FAULT, "internal_error", str(fault))
        return Response(reply.body, reply.status, reply.headers)

    return view


def aws_view(stack: "Stack") -> View:
    """moto's endpoint, for looking at the table and the keys with any AWS client."""

    def view(request: Request) -> Response:
        signed_for = _SIGNED_FOR.search(request.headers.get("Authorization", ""))
        if not signed_for:
            return Response("Only signed calls to DynamoDB and KMS are served here.\n", 400)
        is_stream = "DynamoDBStreams" in request.headers.get("X-Amz-Target", request.path)
        service = "dynamodbstreams" if is_stream else signed_for[1]
        status, headers, body = stack.emulator.dispatch(service, request)
        stack.emulator.save_keys()
        stack.settle()
        return Response(body, status, headers)

    return view


def _raw_path(request: Request) -> str:
    """werkzeug's `path` is decoded, so an encoded slash would count there as a slash."""
    return str(request.environ.get("RAW_URI", request.path)).partition("?")[0]


def _error(status: int, code: str, message: str) -> Response:
    body = json.dumps({"error": {"code": code, "message": message}})
    return Response(body, status, content_type="application/json")
