"""Writing to a terminal. Users' text stays text: it cannot move the cursor or reorder a line.

Any thread may write, and so may a signal handler.
"""

import codecs
import json
import os
import re
import sys
import threading
import traceback
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from plugstate.errors import PlugstateError

STDOUT, STDERR = 1, 2
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}

_one_result_at_a_time = threading.RLock()
_results: tuple[TextIO, int] | None = None
_debug = False


class OutputClosed(BaseException):
    """Nobody reads standard output any more, as after `| head`. No error is printed for it."""


def printable(text: str) -> str:
    """Escapes control and format characters as JSON does, so JSON text keeps its meaning."""
    if text.isprintable():
        return text
    return "".join(
        json.dumps(each)[1:-1]
        if each != "\n" and unicodedata.category(each) in _UNPRINTABLE
        else each
        for each in text
    )


def say(message: str) -> None:
    """plugstate's own words, on standard error."""
    _remark(f"plugstate: {message}")


def warn(message: str) -> None:
    say(f"warning: {message}")


def turn_on_debug() -> None:
    global _debug
    _debug = True


def trace(error: BaseException) -> None:
    """Under `--debug`, the whole traceback with its chain of causes."""
    if _debug:
        _remark("".join(traceback.format_exception(error)).rstrip())


def show(text: str = "") -> None:
    """A command's result, on standard output."""
    try:
        with _one_result_at_a_time:
            _write_line(text, *(_results or (sys.stdout, STDOUT)))
    except BrokenPipeError:
        raise OutputClosed from None
    except OSError as error:
        raise PlugstateError(f"The output is incomplete: {error.strerror}.") from error


def show_json(value: object) -> None:
    show_json_text(json.dumps(value, indent=2, ensure_ascii=False))


def show_json_text(text: str) -> None:
    """JSON must be UTF-8. Where standard output is not, this prints only ASCII, which is both."""
    stream = _results[0] if _results else sys.stdout
    if codecs.lookup(stream.encoding or "utf-8").name != "utf-8":
        text = re.sub(r"[^\0-\x7f]+", lambda found: json.dumps(found[0])[1:-1], text)
    show(text)


@contextmanager
def showing_on(descriptor: int) -> Iterator[None]:
    """Results go to this copy of standard output, whatever becomes of the original."""
    global _results
    outer, _results = _results, (sys.stdout, descriptor)
    try:
        yield
    finally:
        _results = outer


def _remark(text: str) -> None:
    with suppress(OSError):  # A run must still finish when its terminal has gone.
        _write_line(text, sys.stderr, STDERR)


def _write_line(text: str, stream: TextIO, descriptor: int) -> None:
    line = printable(text) + "\n"
    if stream not in (sys.__stdout__, sys.__stderr__):  # It was replaced, as by a test.
        stream.write(line)
        stream.flush()
        return
    # Write to the descriptor itself: the buffer raises if a signal handler interrupted its write.
    with suppress(RuntimeError):
        stream.flush()
    data = line.encode(stream.encoding, "backslashreplace")
    while data:
        data = data[os.write(descriptor, data) :]
