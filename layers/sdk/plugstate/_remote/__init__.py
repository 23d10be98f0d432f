"""Hooks that run on an event loop, Node's or asyncio's, presented to the runner as plain calls.

The runner is synchronous. While such a hook runs, the run's thread waits in a `HookDriver` and
does what the hook asks for: a write, `creating()`, or the plugs after it. `_node/` connects a
driver to Node, and `async_hooks.py` connects one to an `async def`.
"""
