"""`ctx.persisted`: one plug's record, as the plug sees it. `EntryRecord` implements it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, NamedTuple, TypeVar

from plugstate._contract.wire.state import InterruptedCreate

_S = TypeVar("_S")


class BegunSet(NamedTuple):
    value: Any
    """What `value` will be once the write has landed."""
    finish: Callable[[], None]
    """Makes the write. Call it once, in the context of the `creating()` block that it is in."""


class Persisted(ABC, Generic[_S]):
    """A write returns once it is stored, and raises `RunFailed` if it is not."""

    @property
    @abstractmethod
    def value(self) -> _S | None:
        """The stored value, or None. Changing it in place stores nothing: call `set`."""

    @property
    @abstractmethod
    def exists(self) -> bool:
        """Whether there is a record. `value` is None both without one and for a stored `null`."""

    @property
    @abstractmethod
    def interrupted(self) -> InterruptedCreate | None:
        """An earlier run's `creating()` that never reached its `set`: the resource may exist.

        Once the plug has read this, its next `set` or `clear` resolves it, and the run says so. A
        plug that never reads it cannot have looked for the resource, so it stays listed.
        """

    @property
    @abstractmethod
    def changed_inputs(self) -> frozenset[str]:
        """The names of the inputs that differ from when the resource was created."""

    @abstractmethod
    def set(self, value: _S) -> None:
        """Retries while the run's lease lasts. A value that it cannot store is saved in a file."""

    @abstractmethod
    def _begin_set(self, value: _S) -> BegunSet:
        """The half of `set` that makes no request, for a hook whose writes wait in a queue."""

    @abstractmethod
    def clear(self) -> None: ...

    @abstractmethod
    def creating(self) -> AbstractContextManager[None]:
        """Wrap the call that creates a resource, and the `set` that records it.

        It stores a marker first, and fails there if the `set` could not succeed. A `set` or a
        `clear` in this run removes the marker. Otherwise the next run finds it in `interrupted`.
        Blocks that overlap, in threads or tasks, each need a write of their own. A first signal
        waits for the block to end.
        """

    def __repr__(self) -> str:
        return f"Persisted(exists={self.exists})"
