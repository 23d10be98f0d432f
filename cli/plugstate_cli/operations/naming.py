"""Finding the record that an operator means by a session, an id and perhaps a plug."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.sessions import SessionView
from plugstate._contract.wire.state import SetAside
from plugstate.errors import PlugstateError
from plugstate_cli.output.phrases import command_line


class _Named(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def plug(self) -> str: ...


_N = TypeVar("_N", bound=_Named)


def name_of(named: _Named) -> RecordName:
    return RecordName(named.id, named.plug)


def by_name(named: Iterable[_N]) -> dict[RecordName, _N]:
    return {name_of(each): each for each in named}


def set_aside_of(view: SessionView, revision: int | None = None) -> list[SetAside]:
    """Newest first. With `revision`, only that one."""
    found = [each for each in view.set_aside if revision in (None, each.revision)]
    return sorted(found, key=lambda each: -each.revision)


class Wanted(NamedTuple):
    session_id: str
    id: str
    plug: str | None

    def among(self, names: Iterable[RecordName]) -> list[RecordName]:
        return sorted(
            {name for name in names if name.id == self.id and self.plug in (None, name.plug)}
        )

    def pick(self, names: Iterable[RecordName], what: str, flags: Sequence[str]) -> RecordName:
        """The one name that fits. `what` is what the names stand for, such as "record"."""
        found = self.among(names)
        if not found:
            whose = f' of plug "{self.plug}"' if self.plug else ""
            raise PlugstateError(
                f'Session "{self.session_id}" has no {what} "{self.id}"{whose}. Nothing was '
                "changed. See what it has: "
                + command_line(["sessions", "show"], [self.session_id], flags)
            )
        if len(found) > 1:
            plugs = ", ".join(f'"{name.plug}"' for name in found)
            raise PlugstateError(
                f'Several plugs have used "{self.id}": {plugs}. Pick one with --plug.'
            )
        return found[0]
