"""Runs on a service, deployed or local: starting or claiming one, and carrying it out."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from plugstate._api.saving import save_to_file
from plugstate._client.caller import default_transport
from plugstate._client.iam_client import IamClient
from plugstate._client.run_client import Client
from plugstate._client.transport import DEFAULT_ATTEMPTS, Transport, timed
from plugstate._commands import command_line, option
from plugstate._contract.wire.base import Kind
from plugstate._contract.wire.runs import Lease, StartedRun
from plugstate._runner.job import Host, Job, RunOptions, RunResult
from plugstate._runner.lease import Claim, HeldRun
from plugstate._runner.runner import run_job
from plugstate.errors import ApiError, RunFailed

_T = TypeVar("_T")

# Short, so that an operator's command that was killed does not hold a session for long.
MAINTENANCE_LEASE_SECONDS = 60
_MAINTENANCE_WAIT_SECONDS = MAINTENANCE_LEASE_SECONDS + 15
_LONGEST_POLL_SECONDS = 2.0


class Service:
    def __init__(
        self, url: str, transport: Transport | None = None, flags: Sequence[str] | None = None
    ) -> None:
        self.flags = ["--url", url] if flags is None else list(flags)
        """The options that make a `plugstate` command talk to this service, from any folder."""
        self._url = url
        self._transport = transport or default_transport(url)

    @cached_property
    def iam(self) -> IamClient:
        return IamClient(self._url, transport=self._transport)

    def client(self, session_id: str, token: str, attempts: int = DEFAULT_ATTEMPTS) -> Client:
        return Client(
            self._url,
            token=token,
            session_id=session_id,
            attempts=attempts,
            transport=self._transport,
        )

    def start(self, session_id: str, kind: Kind, options: RunOptions, host: Host) -> StartedRun:
        """Start a run for a runner elsewhere."""
        return self._when_free(
            partial(self._start, session_id, kind, options, host), kind, session_id, options, host
        )

    def reader(self, session_id: str) -> Client:
        """Start a read-only run. It blocks no other run, lasts a minute, and needs no finish."""
        started = self.iam.runs.start(session_id, read_only=True)
        return self.client(session_id, started.token)

    @contextmanager
    def maintenance(
        self,
        session_id: str,
        host: Host,
        labels: Mapping[str, str] | None = None,
        run_id: str | None = None,
    ) -> Iterator[Client]:
        """An operator's short run. No other run can change the session meanwhile."""
        options = RunOptions(lease=MAINTENANCE_LEASE_SECONDS, labels=labels, run_id=run_id)
        with self._hold(session_id, "maintenance", options, host) as (token, _):
            yield self.client(session_id, token)

    @contextmanager
    def hold(self, job: Job, host: Host) -> Iterator[HeldRun]:
        with self._hold(job.session_id, job.run_kind, job.options, host) as (_, run):
            yield run

    def through(self, wrap: Callable[[Transport], Transport]) -> "Service":
        return Service(self._url, wrap(self._transport), self.flags)

    @contextmanager
    def _hold(
        self, session_id: str, kind: Kind, options: RunOptions, host: Host
    ) -> Iterator[tuple[str, HeldRun]]:
        def begin() -> tuple[str, HeldRun]:
            # A signal waits until there is a run to finish, or it would stay active for its lease.
            with host.stopper.shield("the run's start"):
                claim = Claim()
                lease: Lease
                if (token := options.token) is not None:
                    control = self.client(session_id, token).runs
                    lease = control.heartbeat(runner_id=claim.runner_id, kind=kind)
                else:
                    lease = started = self._start(session_id, kind, options, host, claim.runner_id)
                    token = started.token
                # Few attempts, since `HeldRun.retry` makes more, and tells the user.
                client = self.client(session_id, token, attempts=2)
                run = HeldRun(client.sessions.plug_state, client.runs, claim, lease, host)
                held.enter_context(run)
                if lease.heartbeat_seconds is None:  # Leaving `held` finishes the run.
                    raise ApiError(
                        "invalid_request",
                        "The service is older than this runner: deploy the service first. No "
                        "hook was called, and no record was changed.",
                    )
                return token, run

        with ExitStack() as held:
            yield self._when_free(begin, kind, session_id, options, host)

    def _start(
        self,
        session_id: str,
        kind: Kind,
        options: RunOptions,
        host: Host,
        runner_id: str | None = None,
    ) -> StartedRun:
        started = self.iam.runs.start(
            session_id,
            kind=kind,
            run_id=options.run_id,
            lease_seconds=options.lease,
            supersede=options.supersede,
            labels=options.labels or None,
            runner_id=runner_id,
            if_idle_since=options.if_idle_since,
            origin=options.origin if kind == "session" else None,
        )
        host.started(started.run_id)
        if dropped := started.dropped_labels:
            names = ", ".join(f'"{name}"' for name in dropped)
            host.warn(
                f"This run dropped the label{'s' * (len(dropped) > 1)} {names}, so a filter such "
                "as `reap --label` no longer finds the session that way. A run's labels replace "
                "the session's: give each run all of them, or none."
            )
        return started

    def _when_free(
        self, begin: Callable[[], _T], kind: Kind, session_id: str, options: RunOptions, host: Host
    ) -> _T:
        began, pause, waited_for = time.monotonic(), 0.05, None
        while True:
            try:
                return begin()
            except ApiError as error:
                if error.code != "run_active":
                    raise
                other_id, other_kind = error.details["runId"], error.details.get("kind", "session")
                longest_wait = options.wait.total_seconds() if options.wait else 0
                if other_kind == "maintenance" and (kind != "maintenance" or options.only):
                    longest_wait = max(longest_wait, _MAINTENANCE_WAIT_SECONDS)
                left = began + longest_wait - time.monotonic()
                if left <= 0:
                    raise self._busy(error, session_id, kind) from error
            if other_id != waited_for:
                host.say(f'waiting up to {left:.0f} s for {other_kind} run "{other_id}" to end.')
            waited_for, pause = other_id, min(pause * 2, _LONGEST_POLL_SECONDS)
            time.sleep(min(pause, left))
            host.stopper.check()

    def _busy(self, error: ApiError, session_id: str, kind: Kind) -> RunFailed:
        names = [*option("--session", session_id), *option("--run-id", error.details["runId"])]
        return RunFailed(
            f"{error} Its lease runs to {error.details['expiresAt']}. If its runner has died, "
            f"{'' if kind == 'maintenance' else 'add --supersede or '}run: "
            + command_line(["runs", "cancel"], options=[*names, *self.flags])
        )


def carry_out(service: Service, job: Job, host: Host) -> RunResult:
    """Raises `RunFailed`, whose cause is the `ApiError` if the run could not start."""
    if job.options.debug:
        service = service.through(partial(timed, say=host.say))
    job = replace(job, flags=service.flags)
    return run_job(job, partial(service.hold, job), host, partial(save_to_file, service.flags))
