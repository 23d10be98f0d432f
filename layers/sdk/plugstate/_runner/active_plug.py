"""A plug during one run: calling its hooks, and naming the plug in whatever they raise."""

import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from plugstate._config.entries import CheckedEntry
from plugstate._plugs.context import Agent, Session
from plugstate._plugs.plug import HookName
from plugstate._plugs.redaction import Redactor
from plugstate._remote.loops import RunLoops
from plugstate._runner.entry_record import EntryRecord
from plugstate._runner.failures import failed, is_own
from plugstate._runner.job import TOKEN_VARIABLE, Host, Job
from plugstate._runner.survey import Survey
from plugstate.errors import RunFailed, name_plug


class ActivePlug:
    def __init__(self, entry: CheckedEntry, scope: "RunScope") -> None:
        self.entry = entry
        self.redactor = scope.redactor
        self.spell = entry.plug._spell
        self.record = EntryRecord(entry, scope.survey.stored, scope.redactor, self.warn)
        self._scope = scope
        self._hooks = scope.loops.bind(
            entry.plug, entry.inputs, self.record, scope.session, scope.agent
        )

    def has(self, hook: HookName) -> bool:
        return hook in self.entry.plug._hooks

    def call(self, hook: HookName, *arguments: object, advice: str = "") -> object:
        pid = os.getpid()
        try:
            result = self._hooks[hook](*arguments)
        except BaseException as error:
            if os.getpid() != pid:
                self._end_forked_child(error)
            # sys.exit(0) must not pass for success.
            if is_own(error) or not isinstance(error, Exception | SystemExit):
                raise
            raise self.blame(hook, self.spell(hook), error, advice) from self.redactor.safe_cause(
                error
            )
        if os.getpid() != pid:
            self._end_forked_child(SystemExit())
        if inspect.isawaitable(result) or inspect.isgenerator(result):
            # A decorator can hide these from the check at declaration.
            getattr(result, "close", lambda: None)()
            raise self.failure(
                hook,
                "returned a coroutine or a generator, so its body never ran. If it is async, "
                "declare it, and any decorator's wrapper, with async def.",
            )
        return result

    def check_env(self, hook: HookName) -> None:
        """Check the agent's environment after each plug, so that an error can name that plug."""
        for name, value in self._scope.agent.env.items():
            if problem := _unfit_for_env(name, value):
                raise self.failure(hook, f"set ctx.agent.env[{name!r}], {problem}.")

    def warn(self, text: str) -> None:
        self._scope.warn(f"{name_plug(self.entry.plug.name, self.entry.id)}: {text}")

    def failure(self, hook: HookName, problem: str) -> RunFailed:
        return failed(hook, f"{self.spell(hook)} {problem}", self.entry)

    def blame(self, stage: str, what: str, error: BaseException, advice: str = "") -> RunFailed:
        problem = f"{what} raised {self.redactor.describe(error).rstrip('.')}. {advice}".rstrip()
        if error.__context__ and is_own(error.__context__):
            problem += f" Before that: {error.__context__}"
        return failed(stage, problem, self.entry, error)

    def _end_forked_child(self, error: BaseException) -> NoReturn:
        """A child that returned from the hook would run the outer hooks and finish the run."""
        code = (error.code or 0) if isinstance(error, SystemExit) else self.redactor.describe(error)
        with suppress(OSError, ValueError):
            if not isinstance(code, int):
                print(code, file=sys.stderr)
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code if isinstance(code, int) else 1)


class RunScope:
    """What the plugs of one run share."""

    def __init__(self, job: Job, survey: Survey, host: Host, loops: RunLoops) -> None:
        self.survey = survey
        self.loops = loops
        self.warn: Callable[[str], None] = host.warn
        self.session = Session(job.session_id)
        self.agent = Agent({k: v for k, v in host.environ.items() if k != TOKEN_VARIABLE})
        self.redactor = Redactor(reveal=job.options.debug)
        self.redactor.hide(list(survey.stored.values.values()))


def _unfit_for_env(name: object, value: object) -> str | None:
    for part, text in (("name", name), ("value", value)):
        if not isinstance(text, str | bytes | os.PathLike):
            return f"whose {part} is of type {type(text).__name__}. Make it a str"
        if "\0" in os.fsdecode(text) or (part == "name" and "=" in os.fsdecode(text)):
            return f"whose {part} holds a character that an environment cannot"
    return None
