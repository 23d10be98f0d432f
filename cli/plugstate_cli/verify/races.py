"""Checks of calls that are made at the same moment."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from plugstate import ApiError, Client
from plugstate_cli.output.phrases import count
from plugstate_cli.verify.failures import CheckFailed
from plugstate_cli.verify.probe import PLUG, Probe, Run

_START_ROUNDS = 3
_WRITERS = 4
# All these writes together must fit in one session, and in the staging stack's ThrottleBurst.
_WRITES_EACH = 8

UNCONDITIONAL_WRITES = (
    "the table does not enforce the conditions of writes, as when the functions reach a cache or "
    "an emulator in place of DynamoDB, or the functions are not this release's."
)


def one_of_two_starts_wins(probe: Probe) -> None:
    probe.start(probe.session).finish()
    for _ in range(_START_ROUNDS):
        with ThreadPoolExecutor() as pool:
            started = [run for run in pool.map(_try_start, [probe, probe]) if run]
        if len(started) != 1:
            raise CheckFailed(
                f"{len(started)} of two runs started. Two runs at once both create the resources.",
                UNCONDITIONAL_WRITES,
            )
        started[0].finish()


def _try_start(probe: Probe) -> Run | None:
    try:
        return probe.start_if_idle(probe.session)
    except ApiError as error:
        if error.code != "run_active":
            raise
        return None


def finish_keeps_exactly_the_acknowledged_writes(probe: Probe) -> None:
    run = probe.start(probe.session)
    race = _Race()
    with ThreadPoolExecutor(_WRITERS) as pool:
        try:
            writers = [
                # Without retries, a refusal means that the write was not stored.
                pool.submit(race.write, probe.client(probe.session, run.token, attempts=1), number)
                for number in range(_WRITERS)
            ]
            race.under_way.wait()
            run.finish()
        finally:
            race.over.set()
    for writer in writers:
        writer.result()

    later = probe.start(probe.session)
    stored = later.values().keys()
    later.finish()
    if lost := race.acknowledged - stored:
        what = f"{count(len(lost), 'write')} got a success and left no record."
        raise CheckFailed(what, UNCONDITIONAL_WRITES)
    if extra := race.refused & stored:
        what = f"{count(len(extra), 'write')} got a refusal and left a record."
        raise CheckFailed(what, UNCONDITIONAL_WRITES)
    if race.unanswered and not race.acknowledged:
        raise race.unanswered[0]


@dataclass
class _Race:
    acknowledged: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)
    unanswered: list[ApiError] = field(default_factory=list)
    """The errors of writes that may or may not have been stored."""
    under_way: threading.Event = field(default_factory=threading.Event)
    over: threading.Event = field(default_factory=threading.Event)

    def write(self, client: Client, writer: int) -> None:
        try:
            for number in range(_WRITES_EACH):
                if self.over.is_set():
                    return
                self._set(client, f"race-{writer}-{number}")
                if len(self.acknowledged) >= _WRITERS:
                    self.under_way.set()
        finally:
            self.under_way.set()

    def _set(self, client: Client, id: str) -> None:
        try:
            client.sessions.plug_state.set(id, PLUG, id)
        except ApiError as error:
            if error.code == "unavailable":
                self.unanswered.append(error)
            elif error.code in ("run_finished", "stale_revision"):
                self.refused.add(id)
            else:
                raise
        else:
            self.acknowledged.add(id)
