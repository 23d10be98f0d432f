"""Keeping standard output for COMMAND and for results. What plugs print goes to standard error."""

import atexit
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import partial
from typing import NamedTuple

from plugstate_cli.output.terminal import STDERR, STDOUT, showing_on
from plugstate_cli.process.child import run_command


class RealOutput(NamedTuple):
    descriptor: int

    def agent(self, command: Sequence[str]) -> Callable[[dict[str, str], Callable[[], None]], int]:
        """COMMAND as the runner calls it: `agent(env, check)` gives the exit status."""
        return partial(run_command, command, self.descriptor)


@contextmanager
def diverted() -> Iterator[RealOutput]:
    """Put this around loading and running plugs. `terminal.show` still reaches standard output.

    The descriptor itself is diverted, since a hook's subprocesses and C libraries write to that.
    """
    sys.stdout.flush()
    with ExitStack() as undo:
        undo.callback(atexit.register, _divert_until_exit)  # The last to register runs first.
        real = os.dup(STDOUT)
        undo.callback(os.close, real)
        undo.callback(os.dup2, real, STDOUT)
        undo.callback(sys.stdout.flush)
        os.dup2(STDERR, STDOUT)
        with showing_on(real), redirect_stdout(sys.stderr):
            yield RealOutput(real)


def open_missing() -> None:
    """Open /dev/null for a stream that was closed, as by `>&-`, so no file takes its descriptor."""
    for descriptor, name in enumerate(["stdin", "stdout", "stderr"]):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))


def _divert_until_exit() -> None:
    """A plug can still print as the process exits: from its own `atexit`, or a C buffer."""
    with suppress(OSError):
        sys.stdout.flush()
    os.dup2(STDERR, STDOUT)
