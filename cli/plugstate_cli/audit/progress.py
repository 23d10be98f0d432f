"""One line on a terminal that says what the audit is doing, and is erased at the end."""

import os
import shutil
import sys
import time
from contextlib import suppress

_SECONDS_BETWEEN_COUNTS = 0.1
_ERASE_LINE = "\r\x1b[K"


class Progress:
    """It writes nothing to a pipe or a log. Give it no text that comes from a user."""

    def __init__(self) -> None:
        self._is_on = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._next_count = 0.0

    def show(self, step: str) -> None:
        if self._is_on:
            self._draw(f"plugstate: {step}"[: shutil.get_terminal_size().columns - 1])

    def count(self, sessions: int) -> None:
        if self._is_on and time.monotonic() >= self._next_count:
            self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
            self.show(f"reading sessions: {sessions:,}")

    def close(self) -> None:
        if self._is_on:
            self._draw("")

    def _draw(self, line: str) -> None:
        with suppress(OSError):
            sys.stderr.write(_ERASE_LINE + line)
            sys.stderr.flush()
