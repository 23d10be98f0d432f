"""Calling the entries' `on_list` hooks, so that one that fails or hangs stops no other."""

import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import AsyncIterable, Iterable, Sequence
from concurrent.futures import Future, wait
from queue import SimpleQueue

from plugstate._config.entries import CheckedEntry
from plugstate._contract.manifest import RecordName
from plugstate._plugs.redaction import Redactor
from plugstate.errors import RunFailed

SILENCE_SECONDS = 60.0
"""How long a hook may go without giving a new id. One that yields its ids may take any time."""
_SECONDS_TO_CANCEL = 5.0


def why_not_audited(entry: CheckedEntry) -> str | None:
    if "on_list" not in entry.plug._hooks:
        return f"it has no {entry.plug._spell('on_list')}"
    return None if entry.key else "it keeps no state, so no record could hold what it lists"


class Providers:
    """Close it when the audit is over."""

    def __init__(self, entries: Sequence[CheckedEntry]) -> None:
        self.failures: list[RunFailed] = []
        self.has_abandoned_a_hook = False
        self._entries = {
            entry.key: entry for entry in entries if entry.key and not why_not_audited(entry)
        }
        self._worker = _Worker()

    def list(self) -> dict[RecordName, set[str]]:
        """Each entry's ids. An entry whose hook fails is left out, now and from now on."""
        lists = {}
        for name, entry in dict(self._entries).items():
            try:
                lists[name] = self._ids_of(entry)
            except RunFailed as failure:
                self.failures.append(failure)
                del self._entries[name]
        return lists

    def close(self) -> None:
        self._worker.calls.put(None)

    def _ids_of(self, entry: CheckedEntry) -> set[str]:
        call, hook = _Call(entry), entry.plug._spell("on_list")
        self._worker.calls.put(call)
        try:
            while wait([call.ended], call.seconds_left).not_done and call.seconds_left:
                pass
        finally:
            if timed_out := not call.ended.done():
                call.abandon()
        if timed_out:
            # The hook may never give its thread back, so the other entries get a new one.
            self.close()
            self._worker, self.has_abandoned_a_hook = _Worker(), True
            raise entry.failure(
                f"{hook} gave no id for {SILENCE_SECONDS:g} s. Check that its provider answers. If "
                "the list takes longer, yield the ids page by page."
            )
        error = call.ended.exception()
        if isinstance(error, _NotIds):
            raise entry.failure(f"{hook} must give a list of ids as strings, and gave {error}.")
        if error is not None:
            problem = Redactor().describe(error).rstrip(".")
            raise entry.failure(f"{hook} raised {problem}.") from error
        return call.ids


class _NotIds(Exception):
    """Its text says what the hook gave instead."""


class _Call:
    """One call of one hook. `run` is for the worker's thread, and the rest for the audit's."""

    def __init__(self, entry: CheckedEntry) -> None:
        self.ids: set[str] = set()
        self.ended: Future[None] = Future()
        self._entry = entry
        self._deadline = time.monotonic() + SILENCE_SECONDS
        self._is_abandoned = False
        self._task: asyncio.Task[None] | None = None

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def abandon(self) -> None:
        """An async hook is cancelled, and gets a moment to clean up."""
        self._is_abandoned = True
        if self._task:
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
            wait([self.ended], _SECONDS_TO_CANCEL)

    def run(self, loop: asyncio.Runner) -> None:
        try:
            # Outside the loop, so that a sync hook can start a loop of its own.
            given = self._entry.plug._hooks["on_list"](self._entry.inputs)
            if inspect.isawaitable(given) or isinstance(given, AsyncIterable):
                loop.run(self._take_async(given))
            else:
                self._take_all(given)
        except BaseException as error:  # sys.exit() must not pass for an empty list.
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    async def _take_async(self, given: object) -> None:
        self._task = asyncio.current_task()
        if inspect.isawaitable(given):
            given = await given
        if isinstance(given, AsyncIterable):
            async for id in given:
                self._take(id)
        else:
            self._take_all(given)

    def _take_all(self, given: object) -> None:
        if isinstance(given, str):
            raise _NotIds("a single string")
        if isinstance(given, bytes) or not isinstance(given, Iterable):
            raise _NotIds("nothing" if given is None else f"a value of type {type(given).__name__}")
        for id in given:
            self._take(id)

    def _take(self, id: object) -> None:
        if self._is_abandoned:
            raise TimeoutError
        if not isinstance(id, str):
            raise _NotIds(f"an item of type {type(id).__name__}")
        if not id:
            raise _NotIds("an empty string among them")
        if id not in self.ids:  # A hook that fetches one page for ever counts as hanging.
            self.ids.add(id)
            self._deadline = time.monotonic() + SILENCE_SECONDS


class _Worker:
    """A thread and an event loop for all of an audit's calls, since a hook may keep a client."""

    def __init__(self) -> None:
        self.calls: SimpleQueue[_Call | None] = SimpleQueue()
        """None ends the thread."""
        threading.Thread(
            target=contextvars.copy_context().run,
            args=[self._serve],
            name="plugstate-on-list",
            daemon=True,
        ).start()

    def _serve(self) -> None:
        with asyncio.Runner() as loop:
            while call := self.calls.get():
                call.run(loop)
