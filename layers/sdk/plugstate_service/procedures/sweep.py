"""Deleting the records of sessions whose teardown succeeded."""

import logging
from typing import Any

from plugstate.errors import ApiError
from plugstate_service.rules import records
from plugstate_service.rules.head import Change, Head, Teardown
from plugstate_service.runtime.environment import Environment
from plugstate_service.runtime.function import Function

# One batch can use most of the 1,000 write units that a partition allows each second. So a
# throttled batch is normal, and is sent again a second later.
_PAUSE_SECONDS = 1
_ATTEMPTS_PER_BATCH = 4


class ScheduledSweep(Function):
    """Sweeps the teardowns that the stream missed, and reports the oldest one left."""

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

    failures = 0
    while True:
        try:
            head = env.writer.write(session_id, decide)
        except ApiError as error:
            failures += 1
            if error.code != "unavailable" or failures == _ATTEMPTS_PER_BATCH:
                raise
            env.clock.sleep(_PAUSE_SECONDS)
        else:
            if not (head and head.teardown and head.teardown.fence == fence):
                return
            failures = 0
