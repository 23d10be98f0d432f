"""Many `arun_session`s at once: their CPU, and how long they keep the caller's loop waiting."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bench.commands.project import PLUGSTATE, scratch
from bench.report import Findings, Goal, at_most, ms
from bench.rounds import Rounds, shuffled

ROUNDS = 5
FEW, MANY = 20, 200
LONGEST_DELAY_MS = 50


def measure() -> Findings:
    cpu: Rounds[int] = Rounds({FEW: [], MANY: []})
    delays: Rounds[int] = Rounds({FEW: [], MANY: []})
    with _api() as url:
        for order in shuffled(cpu, ROUNDS):
            for sessions in order:
                worker = [sys.executable, "-m", "bench.async_worker", url, str(sessions)]
                spent, delay = map(float, subprocess.check_output(worker).split())
                cpu[sessions].append(spent)
                delays[sessions].append(delay)
    longest = max(delays[MANY])
    return Findings(
        goals=[
            at_most(f"CPU of {MANY} `arun_session`s at once", cpu.ratio(MANY, FEW), 10, str(FEW)),
            Goal(
                "The longest that they block the caller's loop",
                f"≤ {LONGEST_DELAY_MS} ms",
                f"{ms(longest)} ms",
                longest <= LONGEST_DELAY_MS,
            ),
        ],
    )


@contextmanager
def _api() -> Iterator[str]:
    """In a process of its own, so that the service's work is not counted as the worker's."""
    with scratch() as folder:
        command = [PLUGSTATE, "dev", "--port", "0", "--data", str(folder / "data")]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            try:
                assert server.stdout is not None
                yield server.stdout.readline().split()[-1]
            finally:
                server.terminate()
