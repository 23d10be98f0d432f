"""Leaving the terminal and the waiting shell as they would be after COMMAND alone."""

import os
import sys
import termios
from contextlib import suppress

_interrupted = False


def has_terminal() -> bool:
    """Whether this process is in the foreground job of a terminal."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


class Modes:
    """The terminal's settings, to restore after COMMAND is killed.

    A shell does that only for a job that a signal killed, and the runner exits normally.
    """

    def __init__(self, stdout: int) -> None:
        self._stdout = stdout
        # Only if the output goes to the terminal. In a pipeline, a pager may have changed them.
        self._saved = termios.tcgetattr(stdout) if os.isatty(stdout) and has_terminal() else None

    def restore(self) -> None:
        if self._saved and has_terminal():
            with suppress(termios.error):
                termios.tcsetattr(self._stdout, termios.TCSANOW, self._saved)


def note_interrupt() -> None:
    """Record that a SIGINT, which may have been Ctrl-C, is ending the command."""
    global _interrupted
    _interrupted = True


def pass_interrupt_to_shell() -> None:
    """A shell abandons its loop or script only if its command died of Ctrl-C, not at exit 130."""
    under_a_shell = os.getsid(0) != os.getpid()
    if _interrupted and under_a_shell and has_terminal():
        sys.excepthook = lambda *_: None
        raise KeyboardInterrupt  # Python cleans up as at any exit, and then dies of SIGINT.
