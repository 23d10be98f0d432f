"""When a request to stop a run takes effect: at once, unless that could lose a resource's id."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stopper:
    """A stop is an exception, raised in the run so that its hooks unwind and it ends as failed.

    The first stop waits until no `shield` block is open. A second one does not wait.
    """

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._stop: BaseException | None = None
        self._is_repeated = False
        self._raised_in: set[int] = set()
        """The threads in which the latest stop has been raised."""
        self._shields: dict[int, list[str]] = {}
        """By thread, what is under way and must not be cut short."""
        self._actions: list[Callable[[], None]] = []
        self._waiters: list[Callable[[], None]] = []
        self._may_interrupt: dict[int, Callable[[], bool]] = {}
        """By thread, the condition of its `interruptible_if` block."""

    @property
    def requested(self) -> bool:
        return self._stop is not None

    @property
    def is_repeated(self) -> bool:
        """Whether a second stop has come, after which nothing is waited for."""
        return self._is_repeated

    def interrupt(self, stop: BaseException) -> None:
        """For a signal handler. It raises `stop`, unless that has to wait for a shield."""
        self._note(stop)
        self._call_actions()
        self.wake()
        if not self._is_repeated and (shield := self._open_shield()):
            self._say(f"waiting for {shield} to end. A second signal stops at once.")
        may_interrupt = self._may_interrupt.get(threading.get_ident(), lambda: True)
        if self._is_repeated or may_interrupt():
            self.check()

    def request(self, stop: BaseException) -> None:
        """For another thread. The run raises `stop` at its next check outside a shield."""
        self._note(stop)
        if self._actions:  # They write files, and the caller may be an event loop.
            threading.Thread(target=self._call_actions, name="plugstate-stop").start()
        self.wake()

    def fail(self, failure: Exception) -> None:
        """Like `request`, for a cause inside the run. A signal after it is still a first one."""
        if self._stop is None:
            self.request(failure)

    def check(self) -> None:
        if self._stop and (self._is_repeated or not self._open_shield()):
            self._raised_in.add(threading.get_ident())
            raise self._stop

    def check_once(self) -> None:
        """Like `check`, but it lets a thread that is already unwinding finish its cleanup."""
        if threading.get_ident() not in self._raised_in:
            self.check()

    @contextmanager
    def shield(self, what: str) -> Iterator[None]:
        """A stop that arrives inside the block is raised after it, unless the block fails."""
        mine = self._shields.setdefault(threading.get_ident(), [])
        mine.append(what)
        try:
            yield
        finally:
            mine.pop()
            if self._stop:
                self.wake()
        if not self._raised_in:
            self.check()

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Set this thread's shields aside: an agent inside `creating()` can still be stopped."""
        thread = threading.get_ident()
        outer = self._shields.pop(thread, [])
        try:
            self.check()
            yield
        finally:
            self._shields[thread] = outer

    @contextmanager
    def interruptible_if(self, condition: Callable[[], bool]) -> Iterator[None]:
        """A first signal that finds `condition` false is raised only by the next check."""
        self._may_interrupt[threading.get_ident()] = condition
        try:
            yield
        finally:
            del self._may_interrupt[threading.get_ident()]

    @contextmanager
    def on_stop(self, action: Callable[[], None]) -> Iterator[None]:
        """Call `action` once if a stop comes during the block, or has come already.

        No shield delays it. It runs in the signal handler or on another thread, and must not
        raise. The block's end waits for a call that has begun, and none begins later.
        """
        lock, uncalled = threading.RLock(), [action]

        def call_once() -> None:
            with lock:
                if uncalled:
                    uncalled.pop()()

        self._actions.append(call_once)
        try:
            if self.requested:
                call_once()
            yield
        finally:
            self._actions.remove(call_once)
            with lock:
                uncalled.clear()

    @contextmanager
    def waking(self, waiter: Callable[[], None]) -> Iterator[None]:
        """Call `waiter` whenever a check may have begun to raise, so that no wait has to poll.

        It is called from any thread and from signal handlers, so it must not block.
        """
        self._waiters.append(waiter)
        try:
            yield
        finally:
            self._waiters.remove(waiter)

    def wake(self) -> None:
        """Make every wait check again. The lease calls this when the run may have been lost."""
        for waiter in list(self._waiters):
            waiter()

    def _note(self, stop: BaseException) -> None:
        self._is_repeated = not isinstance(self._stop, Exception | None)
        self._stop, self._raised_in = stop, set()

    def _call_actions(self) -> None:
        for action in list(self._actions):
            action()

    def _open_shield(self) -> str | None:
        return next((what for each in list(self._shields.values()) for what in each), None)
