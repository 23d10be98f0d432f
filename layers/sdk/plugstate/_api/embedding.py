"""Runs from a program. They install no signal handler, and many can go on at once."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from plugstate._api.agents import Agent, plain_agent
from plugstate._api.origin import origin_of
from plugstate._api.service import Service, carry_out
from plugstate._client.caller import default_transport
from plugstate._client.transport import Transport
from plugstate._config.blaise import open_setup
from plugstate._config.entries import CheckedEntry, Entry, check_entries
from plugstate._runner.job import Host, Job, RunAgent, RunOptions, RunResult
from plugstate.errors import PlugstateError, RunFailed

Setup = str | PathLike[str] | Sequence[Entry]
"""The path of a blaise.yml, or its entries."""


class SessionOptions(TypedDict, total=False):
    token: str | None
    supersede: bool
    lease: int | None
    labels: Mapping[str, str] | None
    wait: timedelta | float | None
    fail_on_orphans: bool
    strict: bool
    debug: bool


class TeardownOptions(SessionOptions, total=False):
    keep_going: bool
    only: str | None


def run_session(
    setup: Setup,
    session_id: str,
    *,
    url: str,
    agent: Agent | None = None,
    **options: Unpack[SessionOptions],
) -> RunResult:
    """What `plugstate run` does, with `agent` in the place of COMMAND. Raises `RunFailed`."""
    host = Host.for_session(session_id)
    return _run("session", setup, session_id, url, options, plain_agent(agent), host)


def run_teardown(
    setup: Setup, session_id: str, *, url: str, **options: Unpack[TeardownOptions]
) -> RunResult:
    """What `plugstate teardown` does. Raises `RunFailed`."""
    return _run("teardown", setup, session_id, url, options, None, Host.for_session(session_id))


async def arun_session(
    setup: Setup,
    session_id: str,
    *,
    url: str,
    agent: Agent | None = None,
    **options: Unpack[SessionOptions],
) -> RunResult:
    """`run_session`, with async hooks and agent on this loop. Cancelling the task stops the run."""
    from plugstate._api.threaded import on_a_thread  # It imports asyncio.

    run = partial(_run, "session", setup, session_id, url, options)
    return await on_a_thread(run, session_id, agent)


async def arun_teardown(
    setup: Setup, session_id: str, *, url: str, **options: Unpack[TeardownOptions]
) -> RunResult:
    """`run_teardown`, with async hooks on this loop. Cancelling the task stops the run."""
    from plugstate._api.threaded import on_a_thread  # It imports asyncio.

    return await on_a_thread(partial(_run, "teardown", setup, session_id, url, options), session_id)


def _run(
    kind: Literal["session", "teardown"],
    setup: Setup,
    session_id: str,
    url: str,
    keywords: Mapping[str, Any],
    agent: RunAgent | None,
    host: Host,
) -> RunResult:
    known = SessionOptions if kind == "session" else TeardownOptions
    if unknown := keywords.keys() - known.__optional_keys__:
        raise TypeError(f"run_{kind}() got an unexpected keyword argument {min(unknown)!r}")
    if isinstance(wait := keywords.get("wait"), int | float):
        keywords = {**keywords, "wait": timedelta(seconds=wait)}
    origin = None
    if kind == "session" and isinstance(setup, str | PathLike) and keywords.get("token") is None:
        origin = origin_of(Path(setup))
    options = RunOptions(**keywords, origin=origin)
    try:
        settings = os.getpid(), os.environ.get("AWS_CA_BUNDLE"), os.environ.get("AWS_PROFILE")
        service = Service(url, _shared_transport(url, settings))
    except PlugstateError as error:
        raise RunFailed(str(error)) from None
    with open_entries(setup) as entries:
        return carry_out(service, Job(entries, session_id, kind, options, agent), host)


@lru_cache(maxsize=8)
def _shared_transport(url: str, settings: object) -> Transport:
    """Runs share their connections, since a new one to an HTTPS URL costs more than a whole run.

    `settings` is only part of the cache's key: a forked process needs connections of its own, and
    so do other CAs.
    """
    return default_transport(url)


def open_entries(setup: Setup) -> AbstractContextManager[Sequence[CheckedEntry]]:
    if isinstance(setup, str | PathLike):
        return open_setup(Path(setup), embedded=True)
    return nullcontext(check_entries(setup))
