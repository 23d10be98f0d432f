"""The processes that descend from one. Import it only to stop them: psutil is slow to load."""

import os
import signal
from contextlib import suppress

import psutil


class ProcessTree:
    """A process and its descendants, except for the caller."""

    def __init__(self, root: int) -> None:
        self._root = psutil.Process(root)
        # Members are remembered, because macOS moves one out of the tree when its parent ends.
        self._members = {self._root: None}

    def living(self) -> list[int]:
        return [member.pid for member in self._members if _lives(member)]

    def send(self, *numbers: int) -> None:
        with suppress(psutil.Error):
            self._members |= dict.fromkeys(self._root.children(recursive=True))
        for member in filter(_lives, self._members):
            with suppress(psutil.Error):
                for number in numbers:
                    member.send_signal(number)


def _lives(member: psutil.Process) -> bool:
    try:
        alive = member.is_running() and member.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    return alive and member.pid != os.getpid()


def kill_tree(root: int) -> None:
    with suppress(psutil.Error):
        ProcessTree(root).send(signal.SIGKILL)
