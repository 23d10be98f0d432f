"""Real threads write while their run finishes."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

WRITERS = 8
ROUNDS = 3
_TIMEOUT_SECONDS = 60


def write_until_refused(run, writer, acknowledged):
    """Set and clear this writer's own ids. Return what the acknowledgements add up to."""
    values = {}
    for n in itertools.count():
        id, clears = f"{writer}-{n % 3}", n % 4 == 3
        answer = run.clear(id) if clears else run.set(id, n)
        if answer.refusal == (409, "run_finished"):
            break
        if answer.refusal != (503, "unavailable"):  # Outrun by the others on every attempt.
            answer.ok()
            values[id] = None if clears else n
            acknowledged.release()
    return values


def race(run, head_start, afterwards):
    """Finish amid writes. Return what was acknowledged, and `afterwards()` as of the finish."""
    acknowledged = threading.Semaphore(0)
    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(write_until_refused, run, n, acknowledged) for n in range(WRITERS)]
        try:
            for _ in range(head_start):
                assert acknowledged.acquire(timeout=_TIMEOUT_SECONDS)
            run.finish().ok()
            seen = afterwards()
        finally:
            run.service.clock.advance(86_400)  # Stops the writers, whatever went wrong.
    values = {id: value for writer in writers for id, value in writer.result().items()}
    return {id: value for id, value in values.items() if value is not None}, seen


@pytest.mark.parametrize("head_start", [1, 6])
def test_exactly_the_acknowledged_writes_are_stored(service, head_start):
    for session in map(str, range(ROUNDS)):

        def next_run_sees(session=session):
            return service.start(session).values()

        acknowledged, at_the_finish = race(service.start(session), head_start, next_run_sees)

        assert at_the_finish == acknowledged
        assert next_run_sees() == acknowledged


def test_no_write_that_races_a_teardown_outlives_it(service):
    for session in map(str, range(ROUNDS)):
        run = service.start(session, kind="teardown")
        run.report().ok()

        race(run, head_start=3, afterwards=lambda: None)

        assert service.view(session)["state"] == "torn_down"
        assert service.table.records(session) == []
