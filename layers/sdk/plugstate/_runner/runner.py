"""One run, from its claim to its finish. The command line, programs and the harness all use it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial

from plugstate._contract.manifest import RecordName
from plugstate._plugs.plug import HookName
from plugstate._remote.loops import RunLoops
from plugstate._runner.active_plug import ActivePlug, RunScope
from plugstate._runner.entry_record import WriteAccess
from plugstate._runner.failures import failed, is_own, is_plug_failure, joined
from plugstate._runner.job import Host, Job, RunResult
from plugstate._runner.lease import HeldRun
from plugstate._runner.migration import Loaded, load_value
from plugstate._runner.nesting import NestedHooks
from plugstate._runner.survey import Survey
from plugstate._runner.unstored import Save, saving_at_the_end
from plugstate.errors import ApiError, PlugstateError, RunFailed, name_plug

Hold = Callable[[Host], AbstractContextManager[HeldRun]]
"""Starts or claims the run, and finishes it when the block ends."""


def run_job(job: Job, hold: Hold, host: Host, save: Save) -> RunResult:
    """Every failure is a `RunFailed`. One that the service caused has its `ApiError` as cause."""
    warnings: list[str] = []

    def warn_once(warning: str) -> None:
        if warning not in warnings:
            warnings.append(warning)
            host.warn(warning)

    own_host = replace(host, warn=warn_once)
    try:
        with (
            hold(own_host) as run,
            saving_at_the_end() as unstored,
            closing(RunLoops(host.stopper, host.loop)) as loops,
        ):
            result = _Runner(WriteAccess(job, run, own_host, save, unstored), loops).carry_out()
    except RunFailed:
        raise
    except PlugstateError as error:
        details = error.details if isinstance(error, ApiError) else {}
        raise RunFailed(str(error), plug=details.get("plug"), id=details.get("id")) from error
    return replace(result, warnings=warnings)


class _Runner:
    def __init__(self, access: WriteAccess, loops: RunLoops) -> None:
        job, run, host = access.job, access.run, access.host
        self._job = job
        self._run = run
        self._access = access
        self._host = host
        self._survey = Survey(job, run.retry("Reading the state", run.store.list, briefly=True))
        self._scope = RunScope(job, self._survey, host, loops)
        self._failures: list[RunFailed] = []

    def carry_out(self) -> RunResult:
        job, survey = self._job, self._survey
        for each in survey.warnings():
            self._host.warn(each.warning)
        if not job.options.strict:
            self._move_and_report_orphans()
        if job.kind == "session":  # A full session must still be able to tear down.
            survey.check_room()
        loads = dict(self._load_values())
        if job.options.strict:
            self._stop_at_any_risk(loads)
            self._move_and_report_orphans()
        plugs = [plug for plug, loaded in loads.items() if self._open(plug, loaded)]
        self._call_hooks([plug for plug in plugs if self._call_on_load(plug)])
        return RunResult(self._scope.agent.env, survey.orphans, exit_status=self._run.exit_status)

    def _move_and_report_orphans(self) -> None:
        survey, store = self._survey, self._run.store
        for source, target in survey.moves.items():
            self._run.retry(f"Moving the {source}", partial(store.move, *target, from_id=source.id))
        if not self._job.is_partial and (survey.orphans or survey.stored.manifest.orphans):
            self._report(tearing_down=[])
        if survey.orphans and self._job.options.fail_on_orphans:
            names = ", ".join(name_plug(orphan.plug, orphan.id) for orphan in survey.orphans)
            raise failed("strict", f"Stopped before any hook, because of orphans: {names}.")

    def _load_values(self) -> Iterator[tuple[ActivePlug, Loaded]]:
        """Stores nothing yet, so that one failed migration leaves every record as it was."""
        values = self._survey.stored.values
        for entry in self._job.entries:
            self._run.check()
            plug, loaded = ActivePlug(entry, self._scope), Loaded("fits", None)
            with self._skipping_on_failure():
                if entry.key and entry.key in values:
                    loaded = load_value(plug, values[entry.key])
                yield plug, loaded

    def _stop_at_any_risk(self, loads: dict[ActivePlug, Loaded]) -> None:
        risks = [each.risk for each in self._survey.warnings() if each.risk]
        for plug, loaded in loads.items():
            who = name_plug(plug.entry.plug.name, plug.entry.id)
            if loaded.fate == "drops":
                risks.append(f"{who} has a value that {plug.spell('on_migrate')} would drop")
            if loaded.withheld and self._job.kind == "teardown":
                risks.append(f"{who} would not get all of its value ({', '.join(loaded.withheld)})")
            keeps_state = loaded.shaped or (plug.entry.key and self._job.kind == "session")
            if keeps_state and not plug.has("on_teardown"):
                risks.append(f"{who} keeps state and has no {plug.spell('on_teardown')}")
        if risks:
            raise failed(
                "strict", f"Stopped by --strict, and nothing was changed: {'; '.join(risks)}."
            )

    def _open(self, plug: ActivePlug, loaded: Loaded) -> bool:
        plug.record.open(self._access, loaded.shaped, loaded.withheld)
        with self._skipping_on_failure():
            if loaded.fate == "drops":
                plug.record.drop()
            else:
                plug.record.write_back(is_changed=loaded.is_rewritten)
            return True
        return False

    def _call_on_load(self, plug: ActivePlug) -> bool:
        with self._skipping_on_failure():
            if plug.has("on_load"):
                self._run.check()
                plug.call("on_load")
                if self._job.agent:
                    plug.check_env("on_load")
            return True
        return False

    def _call_hooks(self, plugs: Sequence[ActivePlug]) -> None:
        job, is_teardown = self._job, self._job.kind == "teardown"
        hook: HookName = "on_teardown" if is_teardown else "on_session"
        hooked = [plug for plug in plugs if plug.has(hook)]
        if is_teardown:
            self._report([plug.entry.key for plug in hooked if plug.entry.key])
        agent = self._call_agent if job.agent else None
        on_failure = self._failures.append if job.options.keep_going else None
        NestedHooks(hooked, hook, agent, self._run, self._host.stopper, on_failure).call_from(0)
        if self._failures:
            raise joined(self._failures)
        self._host.stopper.check()
        if is_teardown:
            for plug in plugs:
                plug.record.close_teardown(is_swept=not job.is_partial)

    def _call_agent(self) -> None:
        assert self._job.agent is not None
        redactor = self._scope.redactor
        try:
            self._run.exit_status = self._job.agent(self._scope.agent.env, self._run.check)
        except Exception as error:
            if is_own(error):
                raise
            problem = f"The agent raised {redactor.describe(error).rstrip('.')}."
            raise failed("agent", problem, error=error) from redactor.safe_cause(error)

    def _report(self, tearing_down: list[RecordName]) -> None:
        report = partial(
            self._run.store.report_orphans, self._survey.orphans, tearing_down=tearing_down
        )
        self._run.retry("Reporting orphans", report)

    @contextmanager
    def _skipping_on_failure(self) -> Iterator[None]:
        """Under `--keep-going`, a plug that fails in the block is left out from then on."""
        try:
            yield
        except RunFailed as failure:
            if not (self._job.options.keep_going and is_plug_failure(failure)):
                raise
            self._failures.append(failure)
