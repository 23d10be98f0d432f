"""How long a page waits for the API. A client alone would retry a silent one for minutes."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from plugstate import IamClient
from plugstate.errors import NoAnswer

_T = TypeVar("_T")

CALL_SECONDS = 7.0
PAGE_SECONDS = 8.0


def in_background(work: Callable[[], _T]) -> Future[_T]:
    """On a daemon thread: an executor would make Ctrl-C wait for a call that never ends."""
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def in_time(call: Callable[[], _T]) -> _T:
    reply = in_background(call)
    if not wait([reply], CALL_SECONDS).done:
        raise NoAnswer(
            "unavailable",
            f"The API gave no answer within {CALL_SECONDS:g} s. Check the URL and the network.",
        )
    return reply.result()


def try_api(client: IamClient) -> None:
    """Raises for a wrong URL or credential. A silent API is left for the page to report."""
    reply = in_background(lambda: client.sessions.list(limit=1))
    if wait([reply], CALL_SECONDS).done:
        reply.result()
