"""A Node plug's `ctx.persisted`, carried out on the runner's."""

import copy
import weakref
from typing import Any

from plugstate._node.peer import Request
from plugstate._node.schemas import Verdict
from plugstate._plugs.persisted import Persisted
from plugstate._remote.driver import HookDriver, run_is_over


class RemoteRecord:
    def __init__(self, persisted: Persisted[Any], driver: HookDriver) -> None:
        # Weakly, because Node is told to forget a run when the runner has.
        self._persisted = weakref.ref(persisted)
        self._driver = driver

    def describe(self) -> dict[str, object]:
        # The runner notes whether the plug has read `interrupted` and `changed_inputs`.
        persisted = copy.copy(self._reach())
        interrupted = persisted.interrupted
        return {
            "exists": persisted.exists,
            "stored": persisted.value,
            "interrupted": interrupted and interrupted.model_dump(mode="json", by_alias=True),
            "changedInputs": sorted(persisted.changed_inputs),
        }

    def serve(self, request: Request) -> object:
        persisted, params = self._reach(), request.params
        if "interrupted" in params.get("read", ()):
            _ = persisted.interrupted
        if "changedInputs" in params.get("read", ()):
            _ = persisted.changed_inputs
        creates, within = self._driver.creates, params.get("within")
        match request.method:
            case "set":
                creates.context(within).run(persisted.set, Verdict(**params["verdict"]))
            case "clear":
                creates.context(within).run(persisted.clear)
            case "beginCreate":
                self._driver.begin_create(persisted, params["create"], within)
            case "endCreate":
                creates.end(params["create"], failed=params["failed"])
        return self.describe()

    def _reach(self) -> Persisted[Any]:
        if (persisted := self._persisted()) is None:
            raise run_is_over()
        return persisted
