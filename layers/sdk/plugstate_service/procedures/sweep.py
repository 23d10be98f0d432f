"""Deleting the records of sessions whose teardown succeeded."""

import logging
from typing import Any

from plugstate.errors import ApiError
from plugstate_service.rules import records
from plugstate_service.rules.head import Change, Head, Teardown
from plugstate_service.runtime.environment import Environment
from plugstate_service.runtime.function import Function


class ScheduledSweep(Function):
    """Sweeps whatever the stream lost, and reports the age of the oldest teardown that is left."""

    def handle(self, env: Environment, event: dict[str, Any]) -> dict[str, Any]:
        swept, left = 0, []
        for session_id, teardown in env.directory.pending_teardowns():
            if try_sweep(env, session_id, teardown):
                swept += 1
            else:
                left.append(teardown.since_ms)
        now = env.clock.now()
        env.telemetry.metric("OldestTeardownAge", (now - min(left, default=now)) / 1000, "Seconds")
        return {"swept": swept, "failed": len(left)}


def try_sweep(env: Environment, session_id: str, teardown: Teardown) -> bool:
    """One session's failure is logged and counted, and does not hold up the others."""
    try:
        _sweep(env, session_id, teardown.fence)
    except ApiError as error:
        env.telemetry.log(
            logging.ERROR, "sweep failed", session_id=session_id, detail=error.message
        )
    except Exception as error:
        env.telemetry.log_fault(error, session_id=session_id)
    else:
        return True
    env.telemetry.metric("SweepFailures")
    return False


def _sweep(env: Environment, session_id: str, fence: str) -> None:
    def decide(head: Head | None, now: int) -> Change | None:
        return records.sweep(head, fence)

    head = env.writer.write(session_id, decide)
    while head and head.teardown and head.teardown.fence == fence:
        head = env.writer.write(session_id, decide)
