"""`python -m bench.async_worker URL SESSIONS`: one loop with that many runs of an async plug.

It prints their `Cost`.
"""

import asyncio
import gc
import secrets
import sys
import time
from typing import NamedTuple

from plugstate import AsyncContext, AsyncNext, Entry, Plug, arun_session

AGENT_SECONDS = 1
_TICK_SECONDS = 0.01

plug = Plug("bench/branch", persisted=str)


@plug.on_session
async def create(ctx: AsyncContext[None, str], call_next: AsyncNext) -> None:
    async with ctx.persisted.creating():
        await ctx.persisted.set(f"br_{secrets.token_hex(8)}")
    await call_next()


@plug.on_teardown
async def delete(ctx: AsyncContext[None, str], call_next: AsyncNext) -> None:
    await call_next()


async def run_together(url: str, sessions: int) -> None:
    """They start at once, are all active at once, and end at once."""
    all_inside = asyncio.Barrier(sessions)

    async def agent() -> None:
        await all_inside.wait()
        await asyncio.sleep(AGENT_SECONDS)

    entries = [Entry(plug, id="db")]
    ids = [secrets.token_hex(8) for _ in range(sessions)]
    await asyncio.gather(*(arun_session(entries, id, url=url, agent=agent) for id in ids))


class Cost(NamedTuple):
    """In milliseconds."""

    cpu: float
    longest_delay: float
    longest_delay_without_gc: float


async def measure(url: str, sessions: int) -> Cost:
    await run_together(url, 1)  # A worker imports its libraries once.
    gc_times: list[float] = []  # Each collection's start and end.
    gc.callbacks.append(lambda *_: gc_times.append(time.perf_counter()))
    began, longest, without_gc = time.process_time(), 0.0, 0.0
    runs = asyncio.create_task(run_together(url, sessions))
    while not runs.done():
        due = time.perf_counter() + _TICK_SECONDS
        await asyncio.sleep(_TICK_SECONDS)
        delay = time.perf_counter() - due
        ended = gc_times[: len(gc_times) // 2 * 2]
        del gc_times[: len(ended)]
        collecting = sum(ended[1::2]) - sum(ended[::2])
        longest, without_gc = max(longest, delay), max(without_gc, delay - collecting)
    runs.result()
    return Cost(1000 * (time.process_time() - began), 1000 * longest, 1000 * without_gc)


if __name__ == "__main__":
    print(*asyncio.run(measure(sys.argv[1], int(sys.argv[2]))))
