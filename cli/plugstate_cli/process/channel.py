"""The pipes between the runner, which gives orders, and COMMAND's keeper, which reports.

Orders:  start JOB, signal NUMBER, ping, stop, hurry, leave. A closed pipe means stop.
Reports: started PID, failed REASON, heard NUMBER, suspended NUMBER, resumed, ended CODE, pong,
         survived PID.
"""

import marshal
import os
import select


class Channel:
    """Two pipes that carry messages: a word, and a value of a built-in type."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, word: str, value: int | str | dict[str, object] | None = None) -> None:
        body = marshal.dumps((word, value))
        data = len(body).to_bytes(4) + body
        try:
            while data:
                data = data[os.write(self._outgoing, data) :]
        except BrokenPipeError:
            pass  # The next `receive` returns "gone".

    def receive(self, seconds: float | None, wake: int | None = None) -> tuple[str, object]:
        """The word is "" after `seconds` or if `wake` has input, and "gone" if the pipe closed."""
        waiting = select.poll()
        for descriptor in {self._incoming, wake or self._incoming}:
            waiting.register(descriptor, select.POLLIN)
        if self._incoming not in dict(waiting.poll(seconds and seconds * 1000)):
            return "", None
        try:
            word, value = marshal.loads(self._read(int.from_bytes(self._read(4))))
        except EOFError:
            return "gone", None
        return word, value

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := os.read(self._incoming, size - len(data))):
                raise EOFError
            data += more
        return data
