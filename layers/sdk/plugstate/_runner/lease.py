"""Holding a run: renew its lease, retry requests while that lasts, and finish it in any case."""

import secrets
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from types import TracebackType
from typing import Self, TypeVar

from plugstate._client.transport import pause_after
from plugstate._contract.store import RunControl, StateStore
from plugstate._contract.wire.base import Verdict
from plugstate._contract.wire.runs import Failure, Lease
from plugstate._runner.failures import failed, is_outage, report
from plugstate._runner.job import Host
from plugstate.errors import ApiError, PlugstateError

_T = TypeVar("_T")

_FEW_TRIES = 3


def heartbeat_interval(lease: Lease) -> float:
    """Also how long a cancelled or superseded run may take to notice."""
    third = lease.lease_seconds / 3
    return min(lease.heartbeat_seconds or third, third)


class Claim:
    """A runner's claim on a run. Make it before the request, since the lease counts from then."""

    def __init__(self) -> None:
        self.runner_id = secrets.token_urlsafe(9)
        self.asked = time.monotonic()


class HeldRun:
    """Enter it only once the claim has succeeded: until then the run may be another runner's."""

    def __init__(
        self, store: StateStore, control: RunControl, claim: Claim, lease: Lease, host: Host
    ) -> None:
        self.id = lease.run_id
        self.store = store
        self.exit_status = 0
        """The agent's. Any but 0 makes the run end as failed."""
        self._control = control
        self._runner_id = claim.runner_id
        self._lease = lease
        self._deadline = claim.asked + lease.lease_seconds
        self._host = host
        self._heartbeat_error: PlugstateError | None = None
        self._refusal: ApiError | None = None
        self._done = threading.Event()
        host.started(self.id)

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_renewing, name="plugstate-lease", daemon=True).start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if error is None:
            status = self.exit_status
            self._finish(Failure(stage="agent", exit_status=status) if status else None)
            return
        try:
            self._finish(report(error))
        except PlugstateError as refusal:
            if not (isinstance(refusal, ApiError) and refusal.code == "run_finished"):
                cause = "" if str(refusal) in str(error) else f" {refusal}"
                self._host.warn(f"The run stays active until its lease runs out.{cause}")

    def check(self) -> None:
        """Raise if the run was told to stop, or is no longer this runner's."""
        self._host.stopper.check()
        if self._refusal:
            raise failed("lease", f"The run was lost. {self._refusal}", error=self._refusal)
        if time.monotonic() > self._deadline:
            cause = (
                f" The last one failed: {self._heartbeat_error}" if self._heartbeat_error else ""
            )
            raise failed(
                "lease",
                "The run was lost: no heartbeat got through before its lease ran out. What was "
                f"stored is kept. Start a new run.{cause}",
            )

    def confirm(self) -> None:
        """Like `check`, but ask the service now. For a step that cannot be undone."""
        self.check()
        try:
            self.retry("Checking that the run is still active", self._heartbeat)
        except PlugstateError as error:
            raise failed("lease", f"The run was lost. {error}", error=error) from error
        self.check()

    def retry(self, what: str, call: Callable[[], _T], *, briefly: bool = False) -> _T:
        """Repeat `call` through an outage while the lease lasts, or `briefly` just a few times."""
        latest = time.monotonic() + self._lease.lease_seconds
        attempt = 1
        while True:
            try:
                return call()
            except ApiError as error:
                left = min(latest, self._deadline) - time.monotonic()
                has_tries = not briefly or attempt < _FEW_TRIES
                if not (is_outage(error) and has_tries and left > 0 and not self._refusal):
                    raise
                if not briefly and attempt == 1:
                    self._host.say(f"{what} failed, and is tried again for {left:.0f} s. {error}")
                attempt += 1
                time.sleep(min(pause_after(attempt, error), left))
            self._host.stopper.check()

    def _finish(self, failure: Failure | None) -> None:
        verdict: Verdict = "failed" if failure else "succeeded"
        finish = partial(self._control.finish, verdict, runner_id=self._runner_id, failure=failure)
        try:
            with self._host.stopper.shield("the run's finish"):
                self.retry("Finishing the run", finish, briefly=failure is not None)
        finally:
            self._done.set()

    def _keep_renewing(self) -> None:
        # A signal that this thread took would not interrupt a blocking call in a hook.
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        # A thread each, so that a heartbeat that hangs does not hold up the next.
        while not self._done.wait(heartbeat_interval(self._lease)):
            self._host.stopper.wake()
            threading.Thread(target=self._renew, name="plugstate-heartbeat", daemon=True).start()

    def _renew(self) -> None:
        try:
            self._heartbeat()
        except PlugstateError as error:
            self._note_failed_heartbeat(error)

    def _heartbeat(self) -> None:
        asked = time.monotonic()
        self._lease = self._control.heartbeat(runner_id=self._runner_id)
        self._deadline = max(self._deadline, asked + self._lease.lease_seconds)
        self._heartbeat_error = None

    def _note_failed_heartbeat(self, error: PlugstateError) -> None:
        if isinstance(error, ApiError) and error.code in ("run_finished", "run_claimed"):
            self._refusal = error
            self._done.set()
            self._host.stopper.wake()
        elif not self._done.is_set():
            earlier, self._heartbeat_error = self._heartbeat_error, error
            if earlier is None:
                self._host.warn(
                    f"A heartbeat failed. The run is lost if none gets through. {error}"
                )
