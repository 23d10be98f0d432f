"""Going through many sessions: a few at a time, and one at a time once the API is overloaded."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from datetime import datetime
from functools import partial
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

from plugstate._contract.wire.base import SessionState
from plugstate._contract.wire.sessions import SessionSummary
from plugstate._contract.wire.state import Listing
from plugstate.errors import ApiError, NoAnswer, PlugstateError
from plugstate_cli.operations.paging import pages
from plugstate_cli.target import Target

_PAGE_SIZE = 200
_AT_ONCE = 4
_OUTAGES_IN_A_ROW = 3


class _Session(Protocol):
    @property
    def session_id(self) -> str: ...


_S = TypeVar("_S", bound=_Session)
_T = TypeVar("_T")


class Missed(NamedTuple):
    """Why the service refused or failed a request about one session."""

    code: str
    error: PlugstateError

    @property
    def affects_all(self) -> bool:
        """Refused credentials, or a service that is too old, fail every other session alike."""
        is_from_gateway = isinstance(_refusal(self.error), NoAnswer)
        return self.code == "invalid_request" or (self.code == "forbidden" and is_from_gateway)

    @classmethod
    def of(cls, error: PlugstateError) -> "Missed | None":
        refusal = _refusal(error)
        return cls(refusal.code, error) if refusal else None


def _refusal(error: PlugstateError) -> ApiError | None:
    return next((each for each in (error, error.__cause__) if isinstance(each, ApiError)), None)


def find_sessions(
    target: Target,
    labels: Mapping[str, str],
    *,
    state: SessionState | None = None,
    idle_since: datetime | None = None,
    with_orphans: bool = False,
    page_size: int | None = None,
) -> Iterator[SessionSummary]:
    fetch = partial(
        target.iam.sessions.list,
        state=state,
        with_orphans=with_orphans,
        idle_since=idle_since,
        labels=labels,
        limit=page_size or _PAGE_SIZE,
    )
    for page in pages(lambda cursor: fetch(cursor=cursor)):
        yield from page.sessions


def may_hold_records(session: SessionSummary) -> bool:
    """Most sessions of an old stack are torn down and empty, and need not be read."""
    kept = session.orphan_count if session.state == "deleting" else session.record_count
    return kept > 0 or session.last_outcome is None or session.unreadable


def read_each(target: Target, sessions: Iterable[_S]) -> Iterator[tuple[_S, Listing | Missed]]:
    """Each session's state. This writes nothing, and neither waits for a run nor delays one."""
    return walk(target, sessions, lambda session: target.reader(session.session_id).list())


def walk(
    target: Target, sessions: Iterable[_S], visit: Callable[[_S], _T]
) -> Iterator[tuple[_S, _T | Missed]]:
    """Call `visit` for each session, and give the results in order.

    `visit` may be repeated, and may run on another thread, so it must call no hook. No visit is
    under way while the caller handles a result.
    """
    target.pace()
    attempt, left = partial(_attempt, visit), iter(sessions)
    width, outages = 1 if target.is_local else _AT_ONCE, 0
    while batch := list(islice(left, width)):
        outcomes = _on_threads(attempt, batch) if width > 1 else [attempt(batch[0])]
        for session, outcome in zip(batch, outcomes, strict=True):
            target.host.stopper.check()
            if _is_outage(outcome):  # The client's own retries did not help, so send fewer calls.
                width, outcome = 1, attempt(session)
            outages = outages + 1 if _is_outage(outcome) else 0
            if isinstance(outcome, Missed) and outages == _OUTAGES_IN_A_ROW:
                raise outcome.error
            yield session, outcome


def _on_threads(call: Callable[[_S], _T], batch: Sequence[_S]) -> list[_T]:
    """Not a ThreadPoolExecutor: Python waits for its threads at exit, also for one that hangs."""

    def fill(future: Future[_T], session: _S) -> None:
        try:
            future.set_result(call(session))
        except BaseException as error:
            future.set_exception(error)

    futures = [Future[_T]() for _ in batch]
    for pair in zip(futures, batch, strict=True):
        threading.Thread(target=fill, args=pair, daemon=True).start()
    for future in futures:
        future.exception()  # Wait for all, so that one's error does not cut another's run short.
    return [future.result() for future in futures]


def _attempt(visit: Callable[[_S], _T], session: _S) -> _T | Missed:
    try:
        return visit(session)
    except PlugstateError as error:
        missed = Missed.of(error)
        if missed is None or missed.affects_all:
            raise
        return missed


def _is_outage(outcome: object) -> bool:
    return isinstance(outcome, Missed) and outcome.code == "unavailable"
