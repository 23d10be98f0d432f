"""A `Plug` whose schemas and hooks forward to Node."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from pydantic import JsonValue

from plugstate._node.hooks import RemoteContext
from plugstate._node.peer import Peer
from plugstate._node.schemas import Inputs, NodeInputs, NodeState, Verdict
from plugstate._plugs.context import Context
from plugstate._plugs.persisted import Persisted
from plugstate._plugs.plug import DROP, Drop, Plug

_IN_TYPESCRIPT = {
    "on_load": "onLoad",
    "on_migrate": "onMigrate",
    "on_session": "onSession",
    "on_teardown": "onTeardown",
    "on_list": "onList",
    "call_next()": "next()",
    "changed_inputs": "changedInputs",
    "DROP": "undefined",
    "Plug": "definePlug",
}


class Node(Protocol):
    """Where a plug runs: in the runner's child, or in the process of a test."""

    def connect(self) -> Peer: ...

    def connect_separately(self) -> AbstractContextManager[Peer]:
        """For a call that may never end, and must not hold up other plugs."""


class NodePlug(Plug[Any, Any]):
    def __init__(self, node: Node, key: str) -> None:
        """`key` is what Node finds the plug by: its path, or its package's name."""
        self._node = node
        self._key = key
        # One plug may be in many runs at once. Each has a `Persisted` of its own.
        self._contexts: WeakKeyDictionary[Persisted[Any], RemoteContext] = WeakKeyDictionary()
        declared = self._call("describe")
        super().__init__(declared["name"])
        self._inputs = NodeInputs(self._call) if declared["inputs"] else None
        self._persisted = NodeState(self._call) if declared["persisted"] else None
        for name, declare in (
            ("onLoad", self.on_load),
            ("onSession", self.on_session),
            ("onTeardown", self.on_teardown),
        ):
            if name in declared["hooks"]:
                declare(partial(self._call_hook, name))
        if "onMigrate" in declared["hooks"]:
            self.on_migrate(self._migrate)
        if "onList" in declared["hooks"]:
            self.on_list(self._list)

    def _spell(self, word: str) -> str:
        return _IN_TYPESCRIPT.get(word, word)

    def _call(self, method: str, **params: object) -> Any:
        return self._node.connect().call(method, plug=self._key, **params)

    def _call_hook(self, name: str, ctx: Context[Any, Any], *call_next: Any, **stored: Any) -> Any:
        if ctx.persisted not in self._contexts:
            self._contexts[ctx.persisted] = RemoteContext(self._node.connect(), self._key, ctx)
        return self._contexts[ctx.persisted].call(name, ctx, *call_next, **stored)

    def _migrate(self, ctx: Context[Any, Any], stored: JsonValue) -> Verdict | Drop:
        migrated = self._call_hook("onMigrate", ctx, stored=stored)
        return DROP if migrated is None else Verdict.from_json(migrated)

    def _list(self, inputs: Inputs | None) -> Any:
        given = None if inputs is None else inputs.given
        with self._node.connect_separately() as peer:
            return peer.call("list", plug=self._key, inputs=given)
