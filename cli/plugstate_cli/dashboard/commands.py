"""The commands that the pages offer. Each names the API that the dashboard reads."""

from collections.abc import Sequence
from typing import Protocol

from plugstate._commands import command_line, option
from plugstate_cli.location import project_folder, session_in_scope
from plugstate_cli.output import phrases


class Named(Protocol):
    id: str
    plug: str


class Commands:
    def __init__(self, flags: Sequence[str]) -> None:
        self._flags = list(flags)
        self.project = project_folder(flags)
        """The folder of the sessions' blaise.yml, if it is known."""

    def first_run(self) -> str:
        url = self._flags[1] if "--url" in self._flags else ""
        return self._with_plugs("run", ["--session", session_in_scope(url, "demo")])

    def teardown(self, session_id: str, *more: str, only: str | None = None) -> str:
        which = [*option("--session", session_id), *(option("--only", only) if only else [])]
        return self._with_plugs("teardown", [*which, *more])

    def cancel(self, session_id: str, run_id: str) -> str:
        return phrases.cancel_command(session_id, run_id, self._flags)

    def on_record(self, command: str, session_id: str, record: Named, *more: object) -> str:
        options = [*map(str, more), *self._flags]
        return phrases.record_command(command.split(), session_id, record.id, record.plug, options)

    def audit(self) -> str:
        return self._with_plugs("audit", [])

    def check(self, session_id: str | None = None, labels: Sequence[str] = ()) -> str:
        which = option("--session", session_id) if session_id else ["--all"]
        return self._with_plugs("check", [*which, *_filters(labels)])

    def export(self, session_id: str | None = None, labels: Sequence[str] = ()) -> str:
        which = option("--session", session_id) if session_id else []
        return command_line(["export"], [], [*which, *_filters(labels), *self._flags])

    def reap(self, idle_days: int, labels: Sequence[str]) -> str:
        return self._with_plugs("reap", ["--idle", f"{idle_days}d", *_filters(labels)])

    def retire(self, id: str, labels: Sequence[str]) -> str:
        return self._with_plugs("reap", [*option("--only", id), *_filters(labels)])

    def _with_plugs(self, command: str, options: Sequence[str]) -> str:
        """It changes folder instead of using `-f`, since a plug may open files by relative path."""
        return command_line([command], [], [*options, *self._flags], folder=self.project)


def _filters(labels: Sequence[str]) -> list[str]:
    return [word for label in labels for word in option("--label", label)]
