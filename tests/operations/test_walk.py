"""Going through many sessions at a URL."""

import threading
from types import SimpleNamespace

import pytest

from plugstate._client.transport import Response
from plugstate_cli import pacing
from plugstate_cli.operations import walk


@pytest.fixture
def slept(cli, service, monkeypatch, no_pauses):
    """Ten sessions at a URL. Only the pacing's own pauses move its clock, and these are they."""
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    monkeypatch.setattr(pacing, "time", clock)
    cli.is_local = False
    for number in range(10):
        service.seed(f"s{number}", "acme/db", db={"name": "x"})
    return pauses


def refusing_starts(service, status, times):
    refusals = iter(range(times))

    def transport(url, headers, body):
        if url.endswith("runs.start") and next(refusals, None) is not None:
            return Response(status, b'{"message": "no"}')
        return service.transport(url, headers, body)

    return transport, refusals


def test_every_page_is_walked(cli, slept, monkeypatch):
    monkeypatch.setattr(walk, "_PAGE_SIZE", 3)

    assert len(set(cli("export").out.splitlines())) == 10


@pytest.mark.parametrize(
    "line", ["export", "check --all", "reap --only db --yes", "import --from -"]
)
def test_a_walk_makes_50_calls_a_second(cli, service, slept, line):
    exported, calls = cli("export").out, []
    slept.clear()
    cli.transport = lambda *request: calls.append(request) or service.transport(*request)

    cli(line, input=exported)

    assert len(calls) >= 20
    assert sum(slept) == pytest.approx((len(calls) - 1) / 50)


def test_a_local_walk_never_pauses(cli, slept):
    cli.is_local = True

    assert "10 exported" in cli("export").err
    assert not slept


def test_a_throttled_walk_eases_off_and_misses_nothing(cli, service, slept):
    refusing, _ = refusing_starts(service, 429, times=4 * 6)
    threads = []
    cli.transport = lambda *request: (
        threads.append(threading.current_thread()) or refusing(*request)
    )

    assert "10 exported" in cli("export").err
    assert set(threads[1 : 4 * 6 + 1]).isdisjoint({threading.main_thread()})
    assert set(threads[4 * 6 + 1 :]) == {threading.main_thread()}


@pytest.mark.parametrize(("status", "most_starts"), [(503, 7 * 6), (403, 4)])
def test_an_api_that_refuses_everything_ends_the_walk(cli, service, slept, status, most_starts):
    cli.transport, refusals = refusing_starts(service, status, times=1000)

    assert "error: API Gateway" in cli("export", status=1).err
    assert next(refusals) <= most_starts


def test_hooks_run_on_the_main_thread_only(cli, slept, provider):
    threads = []
    provider.before_delete = lambda session: threads.append(threading.current_thread())

    cli("reap --only db --yes")

    assert threads == [threading.main_thread()] * 10
