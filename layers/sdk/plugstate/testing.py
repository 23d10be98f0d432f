"""Testing a plug: the real runner over a store in memory. It needs no server and no AWS."""

import sys
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from plugstate._api.agents import Agent, plain_agent
from plugstate._api.embedding import Setup, open_entries
from plugstate._client.memory import Crash, MemorySession
from plugstate._config.entries import Entry
from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.exported import ExportedRecord
from plugstate._contract.wire.state import InterruptedCreate, Orphan, Record, SetAside, Version
from plugstate._plugs.plug import Plug
from plugstate._runner.job import Host, Job, RunAgent, RunOptions, RunResult
from plugstate._runner.lease import Claim, HeldRun
from plugstate._runner.runner import run_job
from plugstate._runner.unstored import Saved
from plugstate.errors import RunFailed

if TYPE_CHECKING:
    from plugstate._api.auditing import Finding

__all__ = ["MemoryStateStore", "PlugHarness", "RunResult"]


class MemoryStateStore:
    """One session's state, starting with `records`. Its properties give copies."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._session = MemorySession()
        self._saved: list[Record] = []
        run = self._session.start("maintenance")
        for record in records:
            run.set(record.id, record.plug, record.value)
        run.finish("succeeded")

    @property
    def records(self) -> dict[str, Record]:
        """By id, the record written last."""
        return {record.id: record for record in self._session.listing().records}

    @property
    def displaced(self) -> list[Record]:
        """The records of plugs at whose id another plug has written since."""
        return self._session.listing().displaced

    @property
    def orphans(self) -> list[Orphan]:
        return self._session.listing().orphans

    @property
    def interrupted(self) -> list[InterruptedCreate]:
        return self._session.listing().interrupted

    @property
    def set_aside(self) -> list[SetAside]:
        """Values that a migration dropped, or that a teardown may not have cleaned up after."""
        return self._session.set_aside()

    @property
    def saved(self) -> list[Record]:
        """The values that could not be stored, which a real run saves in files."""
        return [record.model_copy(deep=True) for record in self._saved]

    def history(self, id: str, plug: str | None = None) -> list[Version]:
        """Newest first. Without `plug`, those of every plug that has used the id."""
        known = {name.plug for name, _, _ in self._session.versions.values()}
        plugs = known if plug is None else {plug}
        found = [v for each in plugs for v in self._session.history(RecordName(id, each)).versions]
        return sorted(found, key=lambda version: -version.revision)

    def fail_next_write(self) -> None:
        """The next `set` or `clear` stores nothing and raises, as in an outage."""
        self._session.fail_next_write = True

    def crash_on_next_set(self) -> None:
        """The run dies just before its next `set`: after the create, with nothing recorded."""
        self._session.crash_on_next_set = True

    def __repr__(self) -> str:
        return f"MemoryStateStore({len(self._session.records)} records)"

    def _save(self, line: ExportedRecord) -> Saved:
        if isinstance(sys.exception(), Crash):
            return Saved(None, problem="a process that dies saves nothing")
        record = Record(id=line.id, plug=line.plug, value=line.value)
        self._saved.append(record)
        return Saved("the store's `saved`", remove=partial(self._saved.remove, record))


class PlugHarness:
    """Runs one plug, a list of entries, or the blaise.yml at a path. Each call is a fresh run.

    `agent` runs innermost in a session run. If it has a parameter, it is given the environment.
    """

    def __init__(
        self,
        plug: Plug[Any, Any] | Setup,
        *,
        id: str | None = None,
        store: MemoryStateStore | None = None,
        inputs: object = None,
        moved_from: str | None = None,
        session_id: str = "test-session",
        agent: Agent | None = None,
    ) -> None:
        if isinstance(plug, Plug):
            plug = [Entry(plug, id=id, inputs=inputs, moved_from=moved_from)]
        elif (id, inputs, moved_from) != (None, None, None):
            raise TypeError("With a list or a file, give id, inputs and moved_from to each entry.")
        self.store = store or MemoryStateStore()
        self._setup = plug
        self._session_id = session_id
        self._agent: Agent = agent or (lambda: None)

    def session(self, *, strict: bool = False) -> RunResult:
        """Raises `RunFailed` if the run fails."""
        options, host = RunOptions(strict=strict), Host.for_session(self._session_id)
        return self._run("session", options, plain_agent(self._agent), host)

    def teardown(
        self, *, strict: bool = False, keep_going: bool = False, only: str | None = None
    ) -> RunResult:
        """Raises `RunFailed` if the run fails."""
        options = RunOptions(strict=strict, keep_going=keep_going, only=only)
        return self._run("teardown", options, None, Host.for_session(self._session_id))

    async def asession(self, *, strict: bool = False) -> RunResult:
        """`session`, with async hooks and an async agent on this loop, as in `arun_session`."""
        from plugstate._api.threaded import on_a_thread  # It imports asyncio.

        run = partial(self._run, "session", RunOptions(strict=strict))
        return await on_a_thread(run, self._session_id, self._agent)

    async def ateardown(
        self, *, strict: bool = False, keep_going: bool = False, only: str | None = None
    ) -> RunResult:
        """`teardown`, with async hooks on this loop."""
        from plugstate._api.threaded import on_a_thread  # It imports asyncio.

        options = RunOptions(strict=strict, keep_going=keep_going, only=only)
        return await on_a_thread(partial(self._run, "teardown", options), self._session_id)

    def audit(self) -> "list[Finding]":
        """Compare each `on_list` with the store, as `plugstate audit` does. Empty if they agree.

        Raises `RunFailed` if an `on_list` fails, or if no entry has one.
        """
        from plugstate._api.auditing import audit_session  # It imports asyncio.

        with open_entries(self._setup) as entries:
            return audit_session(entries, self._session_id, self.store._session.listing())

    def _run(
        self,
        kind: Literal["session", "teardown"],
        options: RunOptions,
        agent: RunAgent | None,
        host: Host,
    ) -> RunResult:
        try:
            with open_entries(self._setup) as entries:
                job = Job(entries, self._session_id, kind, options, agent)
                return run_job(job, partial(self._hold, job), host, self.store._save)
        except Crash as crash:
            problem = "the run crashed before its set, as the test asked."
            raise RunFailed(problem, plug=crash.name.plug, id=crash.name.id) from None

    def _hold(self, job: Job, host: Host) -> HeldRun:
        run, claim = self.store._session.start(job.run_kind), Claim()
        lease = run.heartbeat(runner_id=claim.runner_id)
        return HeldRun(run, run, claim, lease, host)
