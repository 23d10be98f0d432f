"""A Node plug's `ctx.persisted`, carried out on the runner's."""

import copy
import weakref
from collections.abc import Callable
from typing import Any

from plugstate._node.peer import Request
from plugstate._node.schemas import Verdict
from plugstate._plugs.persisted import Persisted
from plugstate._remote.driver import HookDriver, run_is_over


class RemoteRecord:
    def __init__(self, persisted: Persisted[Any], driver: HookDriver) -> None:
        # Held weakly, because Node is told to forget a run once this object is collected.
        self._persisted = weakref.ref(persisted)
        self._driver = driver

    def describe(self) -> dict[str, object]:
        # On a copy, or the runner would note that the plug has read these, and it has not yet.
        persisted = copy.copy(self._reach())
        interrupted = persisted.interrupted
        return {
            "exists": persisted.exists,
            "stored": persisted.value,
            "interrupted": interrupted and interrupted.model_dump(mode="json", by_alias=True),
            "changedInputs": sorted(persisted.changed_inputs),
        }

    def accept(self, request: Request) -> Callable[[], object]:
        """Give the work that serves `request` in its turn.

        A `set` begins here, so that a stop saves its value even while an earlier write hangs.
        """
        persisted, params = self._reach(), request.params
        creates, within = self._driver.creates, params.get("within")
        write = persisted.clear
        if request.method == "set":
            write = persisted._begin_set(Verdict.from_json(params["verdict"])).finish

        def serve() -> object:
            if "interrupted" in params.get("read", ()):
                _ = persisted.interrupted
            if "changedInputs" in params.get("read", ()):
                _ = persisted.changed_inputs
            match request.method:
                case "set" | "clear":
                    creates.context(within).run(write)
                case "beginCreate":
                    self._driver.begin_create(persisted, params["create"], within)
                case "endCreate":
                    creates.end(params["create"], failed=params["failed"])
            return self.describe()

        return serve

    def _reach(self) -> Persisted[Any]:
        if (persisted := self._persisted()) is None:
            raise run_is_over()
        return persisted
