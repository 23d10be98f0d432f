"""The warnings and the last line of a command that goes through many sessions."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from plugstate_cli.output.phrases import count
from plugstate_cli.output.terminal import say, warn

_QUOTED_WIDTH = 80


class Tally:
    def __init__(self) -> None:
        self.results: Counter[str] = Counter()
        self._sessions_by_warning: dict[str, list[str]] = {}

    def warn(self, session_id: str, warning: str) -> None:
        """Each warning is said once. The other sessions that have it are named at the end."""
        # A command that it suggests may differ in the session's id.
        text, program, arguments = warning.partition(" plugstate ")
        words = ("S" if word == session_id else word for word in arguments.split(" "))
        sessions = self._sessions_by_warning.setdefault(text + program + " ".join(words), [])
        if not sessions:
            warn(f'session "{session_id}": {warning}')
        sessions.append(session_id)

    def name_other_sessions(self) -> None:
        for warning, (first, *others) in self._sessions_by_warning.items():
            if others:
                start = textwrap.shorten(warning, _QUOTED_WIDTH, placeholder=" ...")
                names = ", ".join(f'"{each}"' for each in others)
                warn(
                    f'the warning about "{first}" ({start}) also holds for '
                    f"{count(len(others), 'more session')}: {names}."
                )

    def summary(self, noun: str) -> str:
        results = (f"{number:,} {result}" for result, number in (+self.results).most_common())
        return f"{count(self.results.total(), noun)}: {', '.join(results)}"


@contextmanager
def tallied(noun: str) -> Iterator[Tally]:
    """The summary is printed however the block ends, also after a signal."""
    tally = Tally()
    try:
        yield tally
    except BaseException:
        tally.name_other_sessions()
        if tally.results.total():
            say(f"cut short after {tally.summary(noun)}. It is safe to run this again.")
        raise
    tally.name_other_sessions()
    say(f"{tally.summary(noun)}." if tally.results.total() else f"no {noun}s found.")
