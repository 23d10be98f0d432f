"""Which of a record's `creating()` blocks a write stands for. No I/O.

A record has one marker however many blocks are open, so a write may remove it only once it leaves
no block unrecorded. Blocks that follow one another are all recorded by the next write. A block
that overlaps another, in a thread or a task, needs a write of its own.
"""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal


@dataclass(eq=False)
class Create:
    state: Literal["open", "ended", "failed"] = "open"
    overlaps: bool = False


_ENTERED: ContextVar[tuple[Create, ...]] = ContextVar("plugstate_creates", default=())
"""The blocks that this thread or task has entered. It is never reset, since a block of an async
or a TypeScript hook may end in another context than it began in."""


class Creates:
    def __init__(self) -> None:
        self._all: list[Create] = []
        self.unrecorded: list[Create] = []

    @property
    def any_open(self) -> bool:
        return any(each.state == "open" for each in self._all)

    @property
    def would_hide_earlier(self) -> bool:
        """Whether the next write removes the marker of a block that ended without one."""
        return any(each.state != "open" and not each.overlaps for each in self.unrecorded)

    def begin(self) -> Create:
        """The caller sets the block's `state` when it ends."""
        create, entered = Create(), _still_open()
        self._all = [each for each in self._all if each.state == "open"]
        for other in self._all:
            if other not in entered:
                other.overlaps = create.overlaps = True
        self._all.append(create)
        self.unrecorded.append(create)
        _ENTERED.set((*entered, create))
        return create

    def left_by_a_write(self) -> list[Create]:
        """The blocks that are still unrecorded after a write from the calling thread or task."""
        own = [each for each in _still_open() if each in self._all]
        if not own:  # The plug may have collected the ids of its blocks, to set them at once.
            own = [each for each in self.unrecorded if each.state == "ended"]
        return [each for each in self.unrecorded if each.overlaps and each not in own]


def _still_open() -> list[Create]:
    return [each for each in _ENTERED.get() if each.state == "open"]
