"""Messages for what can go wrong with the store's file."""

import sqlite3
from pathlib import Path

from plugstate.errors import PlugstateError
from plugstate_service.rules.refusals import unavailable


class StoreFault(PlugstateError):
    """A fault that lasts until someone fixes it, so the call is not tried again."""


def damaged(path: Path | None, how: object) -> StoreFault:
    return StoreFault(
        f"The local store {path} is damaged ({how}). Restore its folder from a backup. To start "
        "again without its records, move the folder away."
    )


def gone(path: Path) -> StoreFault:
    return StoreFault(
        f"The local store {path} was removed or replaced while this command was using it. Its "
        "records went with it. Put its folder back, if you can."
    )


def explain(path: Path | None, error: sqlite3.Error) -> PlugstateError:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_PROTOCOL:
            return unavailable(f"Another process keeps {path} locked, and may have been stopped")
        case sqlite3.SQLITE_ERROR | sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return damaged(path, error)
        case sqlite3.SQLITE_FULL:
            return StoreFault(
                f"The disk of the local store {path} is full. What was stored before is kept. "
                "Free some space."
            )
    return StoreFault(
        f"Cannot use the local store {path}: {error}. What was stored before is kept. Check that "
        "its disk has room, and that you may write there."
    )
