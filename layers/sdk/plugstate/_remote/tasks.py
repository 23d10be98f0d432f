"""Running coroutines for the run's thread, which is synchronous, so that a stop cancels them."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent import futures
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from plugstate._stopping import Stopper

_T = TypeVar("_T")


def call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """From any thread. A loop that is closed has nothing left to tell."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback)


class LoopTask(Generic[_T]):
    """A task on another thread's loop. It gets a copy of this thread's context variables."""

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Callable[[], Awaitable[_T]]) -> None:
        self.outcome: futures.Future[_T] = futures.Future()
        self._loop = loop
        loop.call_soon_threadsafe(self._start, work)

    def cancel(self) -> None:
        # After the task's first step, or Python would warn of a coroutine that was never awaited.
        call_soon(self._loop, lambda: self._loop.call_soon(self._task.cancel))

    def _start(self, work: Callable[[], Awaitable[_T]]) -> None:
        self._task = self._loop.create_task(self._run(work))
        self._task.add_done_callback(self._report_early_cancel)

    async def _run(self, work: Callable[[], Awaitable[_T]]) -> None:
        try:
            self.outcome.set_result(await work())
        except asyncio.CancelledError as cancel:
            # An ordinary exception, so that a cancel that no stop caused fails the run by name.
            self.outcome.set_exception(CancelledError().with_traceback(cancel.__traceback__))
        except BaseException as error:  # Left to the task, a SystemExit would end the whole loop.
            self.outcome.set_exception(error)

    def _report_early_cancel(self, _: object) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(CancelledError())


class CancelledError(Exception):
    """A `LoopTask` ended by being cancelled."""


def await_on(
    loop: asyncio.AbstractEventLoop,
    work: Awaitable[_T],
    stopper: Stopper,
    check: Callable[[], None],
) -> _T:
    """If `check` or a signal raises, cancel `work` and wait for its end, or for a second stop."""
    wakeups: SimpleQueue[None] = SimpleQueue()
    task = LoopTask(loop, lambda: work)
    task.outcome.add_done_callback(lambda _: wakeups.put(None))

    def wait(check: Callable[[], None]) -> None:
        try:
            while not task.outcome.done():
                check()
                wakeups.get()
        except BaseException:
            task.cancel()
            raise

    with stopper.waking(lambda: wakeups.put(None)):
        try:
            wait(check)
        except BaseException:
            # The hooks may remove what the work is using, so it must end before they unwind.
            wait(lambda: stopper.check_once() if stopper.is_repeated else None)
            raise
    return task.outcome.result()


class LoopThread:
    """A new event loop, which runs on a thread of its own until it is closed."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._run, name="plugstate-loop", daemon=True)
        self._thread.start()

    def close(self, *, wait: bool) -> None:
        """Tasks that are still running are cancelled."""
        call_soon(self.loop, self.loop.stop)
        if wait:
            self._thread.join()

    def _run(self) -> None:
        with self._runner:
            self.loop.run_forever()


class InlineLoop:
    """A new event loop, which runs on the calling thread, and only during `run`."""

    def __init__(self, stopper: Stopper) -> None:
        self._stopper = stopper
        self._runner = asyncio.Runner()
        self._task: asyncio.Task[Any] | None = None
        self._stop: BaseException | None = None

    @staticmethod
    def can_run() -> bool:
        """Not on a thread that is running a loop already, as that of an async test is."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return True
        return False

    def run(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        loop, self._stop = self._runner.get_loop(), None
        try:
            with (
                self._stopper.waking(lambda: call_soon(loop, self._cancel_if_stopped)),
                # Raised in a callback or in another task, a stop would never reach this one.
                self._stopper.interruptible_if(lambda: asyncio.current_task(loop) is self._task),
            ):
                return self._runner.run(self._watch(coroutine))
        except asyncio.CancelledError as cancel:
            raise self._stop or cancel from None

    def close(self) -> None:
        self._runner.close()

    async def _watch(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        self._task = asyncio.current_task()
        asyncio.get_running_loop().call_soon(self._cancel_if_stopped)
        return await coroutine

    def _cancel_if_stopped(self) -> None:
        if self._task and not self._task.done():
            try:
                self._stopper.check_once()
            except BaseException as stop:
                self._stop = stop
                self._task.cancel()
