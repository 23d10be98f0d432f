"""A worker that runs agent sessions from a queue, several at once, on one event loop.

    plugstate dev &
    PLUGSTATE_URL=http://127.0.0.1:4580 python worker.py jobs.jsonl

SIGTERM or Ctrl-C shuts it down: it takes no more jobs, gives those that are running a grace
period, and then cancels them.
"""

import argparse
import asyncio
import json
import logging
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import CalledProcessError

from provider import Client
from sandbox import sandbox_plug

from plugstate import Entry, RunFailed, arun_session, arun_teardown

CONCURRENCY = 8
SECONDS_TO_EXIT = 10
"""How long a cancelled agent has between SIGTERM and SIGKILL."""


@dataclass
class Job:
    session: str
    command: list[str] | None = None
    """The agent. A job without one tears its session down."""


async def run_agent(command: list[str], env: dict[str, str]) -> None:
    """plugstate ignores what an agent returns, so a status other than 0 is raised."""
    # In a process group of its own, so that what the agent starts can be stopped with it.
    process = await asyncio.create_subprocess_exec(*command, env=env, start_new_session=True)
    try:
        status = await process.wait()
    except asyncio.CancelledError:
        await stop_group(process)
        raise
    if status != 0:
        raise CalledProcessError(status, command[0])


async def stop_group(process: asyncio.subprocess.Process) -> None:
    try:
        with suppress(ProcessLookupError, TimeoutError):
            os.killpg(process.pid, signal.SIGTERM)
            await asyncio.wait_for(process.wait(), SECONDS_TO_EXIT)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    await process.wait()


class Worker:
    def __init__(self, url: str, entries: list[Entry], queue: asyncio.Queue[Job]) -> None:
        self._url = url
        self._entries = entries
        self._queue = queue
        self._running: set[asyncio.Task[None]] = set()

    async def take_jobs(self) -> None:
        """Until it is cancelled. The jobs that it has started go on."""
        slots = asyncio.Semaphore(CONCURRENCY)
        while await slots.acquire():
            task = asyncio.create_task(self._carry_out(await self._queue.get()))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
            task.add_done_callback(lambda _: slots.release())

    async def drain(self, grace: float) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=grace)
        # Only once: a run then finishes any create, stops its agent, and lets its hooks unwind.
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _carry_out(self, job: Job) -> None:
        """With a real queue, acknowledge the job here, or hand it back."""
        try:
            if job.command:
                agent = partial(run_agent, job.command)
                await arun_session(self._entries, job.session, url=self._url, agent=agent, wait=60)
            else:
                await arun_teardown(self._entries, job.session, url=self._url, wait=60)
            print(f"{job.session}: done", flush=True)
        except RunFailed as failure:
            print(f"{job.session}: failed. {failure}", flush=True)
        except asyncio.CancelledError:
            print(f"{job.session}: cancelled", flush=True)
            raise
        finally:
            self._queue.task_done()


async def main(jobs: Path, grace: float) -> None:
    queue: asyncio.Queue[Job] = asyncio.Queue()  # Stands in for SQS or the like.
    for line in jobs.read_text().splitlines():
        queue.put_nowait(Job(**json.loads(line)))
    entries = [Entry(sandbox_plug(Client(Path(".sandboxes"))), id="sandbox")]
    worker = Worker(os.environ["PLUGSTATE_URL"], entries, queue)

    taking, all_done = asyncio.create_task(worker.take_jobs()), asyncio.create_task(queue.join())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, taking.cancel)
    await asyncio.wait([taking, all_done], return_when=asyncio.FIRST_COMPLETED)
    taking.cancel()
    await worker.drain(grace)
    print(f"{queue.qsize()} left in the queue")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run agent sessions from a queue.")
    parser.add_argument("jobs", type=Path, help="a JSON line for each job")
    parser.add_argument("--grace", type=float, default=15, help="seconds for running jobs to end")
    logging.basicConfig(level=logging.INFO)
    asyncio.run(main(**vars(parser.parse_args())))
