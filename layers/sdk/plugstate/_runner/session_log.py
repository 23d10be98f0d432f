"""The `plugstate` logger. Many runs may share a process, so each record names its session."""

import json
import logging

LOGGER = logging.getLogger("plugstate")


class SessionLog:
    """Gives each record the attributes `session_id` and `run_id`, which is None until the start."""

    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._run_id: str | None = None

    def started(self, run_id: str | None) -> None:
        self._run_id = run_id

    def say(self, text: str) -> None:
        self._log(logging.INFO, text)

    def warn(self, text: str) -> None:
        self._log(logging.WARNING, text)

    def _log(self, level: int, text: str) -> None:
        quoted = json.dumps(self._session_id, ensure_ascii=False)
        names = {"session_id": self._session_id, "run_id": self._run_id}
        LOGGER.log(level, "Session %s: %s", quoted, text, extra=names)
