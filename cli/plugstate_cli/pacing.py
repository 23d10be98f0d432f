"""Keeping a command that goes through many sessions within the API's throttle."""

import threading
import time
from collections.abc import Mapping

from plugstate._client.transport import Response, Transport

# A stack takes 100 calls a second by default, and real runs need their share.
_CALLS_PER_SECOND = 50


def paced(transport: Transport) -> Transport:
    """Spaces the calls of all threads evenly, retries included."""
    turn, earliest = threading.Lock(), time.monotonic()

    def post(url: str, headers: Mapping[str, str], body: bytes) -> Response:
        nonlocal earliest
        with turn:
            time.sleep(max(0, earliest - time.monotonic()))
            earliest = time.monotonic() + 1 / _CALLS_PER_SECOND
        return transport(url, headers, body)

    return post
