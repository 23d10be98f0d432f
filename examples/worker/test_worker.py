"""The worker as a process, against `plugstate dev`."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from plugstate import IamClient

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
PLUGSTATE = Path(sys.executable).with_name("plugstate")


@contextmanager
def started(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture
def url(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "PLUGSTATE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with started(PLUGSTATE, "dev", "--port", "0", "--data", tmp_path / "data") as server:
        url = server.stdout.readline().split()[-1]
        monkeypatch.setenv("PLUGSTATE_URL", url)
        yield url


def worker(*jobs, grace=60):
    Path("jobs.jsonl").write_text("\n".join(map(json.dumps, jobs)))
    return started(sys.executable, HERE / "worker.py", "jobs.jsonl", f"--grace={grace}")


def sandboxes():
    return list(Path(".sandboxes").iterdir())


def last_run(url, session):
    return IamClient(url).sessions.get(session).runs[0]


def test_sessions_share_one_client_and_an_agents_exit_status_counts(url):
    with worker(*map(json.loads, (HERE / "jobs.jsonl").read_text().splitlines())) as process:
        output = process.communicate(timeout=120)[0]

    outcomes = [last_run(url, f"pr-{n}").outcome for n in (1, 2, 3)]
    assert outcomes == ["succeeded", "succeeded", "failed"]
    assert "exit status 3" in output
    assert len(sandboxes()) == 3

    with worker(*({"session": f"pr-{n}"} for n in (1, 2, 3))) as process:
        assert process.wait(120) == 0
    assert sandboxes() == []


def test_a_shutdown_stops_the_agents_ends_their_runs_and_takes_no_more_jobs(url):
    agent = ["sh", "-c", "echo $$; exec sleep 600"]
    with worker(*({"session": f"pr-{n}", "command": agent} for n in range(9)), grace=0) as process:
        pids = [int(process.stdout.readline()) for _ in range(8)]
        process.terminate()
        output = process.communicate(timeout=120)[0]

    assert (process.returncode, output.count("cancelled")) == (0, 8)
    assert "1 left in the queue" in output
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
    assert {last_run(url, f"pr-{n}").failure.stage for n in range(8)} == {"stopped"}
    assert len(sandboxes()) == sum(
        len(IamClient(url).sessions.get(f"pr-{n}").records) for n in range(8)
    )
