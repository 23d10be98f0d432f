"""A program's callable as a run's agent."""

import inspect
from collections.abc import Callable

from plugstate._runner.failures import failed
from plugstate._runner.job import RunAgent

Agent = Callable[[], object] | Callable[[dict[str, str]], object]
"""Runs innermost in a session run. If it has a parameter, it is given the environment."""


def call_agent(agent: Callable[..., object], env: dict[str, str]) -> object:
    return agent(env) if inspect.signature(agent).parameters else agent()


def plain_agent(agent: Agent | None) -> RunAgent | None:
    def run(env: dict[str, str], check: Callable[[], None]) -> int:
        if agent and inspect.iscoroutine(result := call_agent(agent, env)):
            result.close()
            raise failed(
                "agent",
                "The agent is async, so it never ran. Use arun_session, or asession in a test.",
            )
        return 0

    return run if agent else None
