"""A connection that threads share, and that notices when its file is removed or replaced."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from plugstate_cli.local.disk import faults
from plugstate_cli.local.disk.suspension import exclusively
from plugstate_service.rules.refusals import unavailable

_T = TypeVar("_T")

_BUSY_SECONDS = 5
# Without fullfsync, a sync on macOS leaves the write in the drive's cache.
_SETTINGS = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cell_size_check = ON"


class Connection:
    """`path` is an existing file, or None for a database in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None
        self._closed = False
        self._log = path and Path(f"{path}-wal")
        self._files = self._identify()

    def read(self, sql: str, *parameters: object) -> list[Any]:
        return self._use(lambda db: db.execute(sql, parameters).fetchall())

    def transact(self, work: Callable[[sqlite3.Connection], _T], *, writes: bool = True) -> _T:
        """All of `work` or none of it. What it wrote is on disk when this returns."""

        def transaction(db: sqlite3.Connection) -> _T:
            with db:
                db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                result = work(db)
            if self._log_was_replaced():
                raise unavailable(f"The files beside {self.path} changed during a write")
            return result

        return self._use(transaction)

    def close(self) -> None:
        self._closed = True
        exclusively(self._disconnect)

    def _use(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        try:
            return exclusively(lambda: work(self._connected()))
        except sqlite3.Error as error:
            raise faults.explain(self.path, error) from error

    def _connected(self) -> sqlite3.Connection:
        if self._closed:
            raise unavailable("The local store was closed")
        if self._log_was_replaced():
            self._disconnect()
        if self._db is None:
            name = f"{self.path.absolute().as_uri()}?mode=rw" if self.path else ":memory:"
            db = sqlite3.connect(
                name, timeout=_BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
            )
            try:
                db.executescript(_SETTINGS)
            except sqlite3.Error:
                db.close()
                raise
            self._db, self._files = db, self._identify()
        return self._db

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()

    def _log_was_replaced(self) -> bool:
        """Whether the write-ahead log was replaced. Raises if the database itself was.

        SQLite would go on writing to the deleted file. The log can be deleted alone: a plug that
        opens and closes the database drops this process's locks on it, so the next command to end
        takes itself for the last, and merges and deletes the log.
        """
        database, log = self._identify()
        if self.path and (database is None or database != self._files[0]):
            raise faults.gone(self.path)
        return log != self._files[1]

    def _identify(self) -> tuple[int | None, int | None]:
        return _inode(self.path), _inode(self._log)


def _inode(path: Path | None) -> int | None:
    try:
        return path.stat().st_ino if path else None
    except OSError:
        return None
