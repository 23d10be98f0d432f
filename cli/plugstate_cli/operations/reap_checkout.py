"""`reap --checkout`: tearing sessions down from the commit of their last run.

Each commit gets a process of its own, since its plugs import modules of the same names as another
commit's. That process is `plugstate_cli.reap_child`. It reads its orders from one file, and adds a
line to another for each session that it is done with.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from plugstate._api import RunOptions
from plugstate._contract.wire.runs import Origin
from plugstate.errors import PlugstateError
from plugstate_cli.operations.loading import loaded_plugs
from plugstate_cli.operations.reaping import Due, Reaper, Result
from plugstate_cli.operations.worktree import Repository
from plugstate_cli.output.tally import Tally
from plugstate_cli.output.terminal import printable, trace
from plugstate_cli.process.signals import STOPPING, Stopped
from plugstate_cli.process.streams import RealOutput
from plugstate_cli.target import Target

_ORDERS, _RESULTS = "orders.json", "results.jsonl"
_RESULT = TypeAdapter(Result)


class _Orders(BaseModel):
    sessions: Sequence[Due]
    only: str | None
    debug: bool
    dry_run: bool


class Checkouts:
    def __init__(self, reaper: Reaper, file: Path, output: RealOutput) -> None:
        """Make it before a hook can change the working folder. `file` is the one of `reap`."""
        self._reaper = reaper
        self._output = output
        self._repository = Repository(file.absolute().parent)
        self._working_folder = Path.cwd()
        self._is_beside_file = file.parent.resolve() == self._working_folder

    def reap(
        self,
        origin: Origin,
        sessions: Sequence[Due],
        report: Callable[[Due, Result], None],
        *,
        dry_run: bool,
    ) -> None:
        """`report` is called for each session in turn. A commit that fails stops no other."""
        options, waiting = self._reaper.options, list(sessions)
        orders = _Orders(sessions=sessions, only=options.only, debug=options.debug, dry_run=dry_run)
        try:
            with self._repository.worktree(origin) as folder:
                file = folder / origin.file
                status = self._run_child(
                    orders,
                    file,
                    self._working_folder_in(folder, file),
                    lambda result: report(waiting.pop(0), result),
                )
            if status - 128 in STOPPING:
                raise Stopped(status - 128)
            problem = f"The process for its commit ended with status {status}."
        except PlugstateError as error:
            problem = str(error)
        for session in waiting:
            report(session, Result("failed", problem))

    def _run_child(
        self, orders: _Orders, file: Path, working_folder: Path, report: Callable[[Result], None]
    ) -> int:
        with tempfile.TemporaryDirectory(prefix="plugstate-reap-") as exchange:
            Path(exchange, _ORDERS).write_bytes(orders.model_dump_json().encode())
            with Path(exchange, _RESULTS).open("a+b") as results:
                results.seek(0)
                unfinished = b""

                def report_new_results() -> None:
                    nonlocal unfinished
                    *lines, unfinished = (unfinished + results.read()).split(b"\n")
                    for line in lines:
                        report(_RESULT.validate_json(line))

                paths = [exchange, str(working_folder), str(file)]
                child = [sys.executable, "-P", "-m", "plugstate_cli.reap_child", *paths]
                # It is run as COMMAND is, so it gets this process's signals and never outlives it.
                run = self._output.agent([*child, *self._reaper.target.flags])
                try:
                    return run(dict(os.environ), report_new_results)
                finally:
                    report_new_results()

    def _working_folder_in(self, worktree: Path, file: Path) -> Path:
        """The worktree's counterpart of this command's working folder, or the file's folder."""
        root = self._repository.root
        if self._is_beside_file or not self._working_folder.is_relative_to(root):
            return file.parent
        same = worktree / self._working_folder.relative_to(root)
        return same if same.is_dir() else file.parent


def follow_orders(target: Target, exchange: Path, file: Path) -> None:
    """The child's side. It makes all of `reap`'s checks again, with the commit's own plugs."""
    orders = _Orders.model_validate_json((exchange / _ORDERS).read_bytes())
    tally, left = Tally(), len(orders.sessions)

    def answer(result: Result) -> None:
        with (exchange / _RESULTS).open("ab") as results:
            results.write(_RESULT.dump_json(result._replace(why=printable(result.why))) + b"\n")

    try:
        with loaded_plugs(file, debug=orders.debug) as (entries, _):
            reaper = Reaper(target, entries, None, RunOptions(only=orders.only, debug=orders.debug))
            for _, result in reaper.tear_down_each(orders.sessions, tally, dry_run=orders.dry_run):
                answer(result)
                left -= 1
    except PlugstateError as error:
        trace(error)
        for _ in range(left):
            answer(Result("failed", str(error)))
    finally:
        tally.name_other_sessions()
