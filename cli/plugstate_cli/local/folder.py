"""The data folder: private to its owner, ignored by git, and never mistaken for an empty one."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plugstate.errors import PlugstateError
from plugstate_cli.local.database import Database, make_database
from plugstate_cli.local.disk import faults

_DEV_WAITS_SECONDS = 10
_REQUEST_WAITS_SECONDS = 60
_POLL_SECONDS = 0.02


class DataFolder:
    """Commands share its lock, each for one request. `dev --aws-port` holds it alone."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.database = self.path / "state.sqlite3"
        self.log = self.path / "stack.log"
        self._url = self.path / "url"
        self._lock = self.path / "lock"

    def has_store(self) -> bool:
        """False only where a store could be made. Anything else in its place is refused."""
        with self._errors():
            # The lock is made after the database, so it is looked for first.
            was_used = self._lock.exists()
            names = self.path.iterdir() if self.path.exists() else ()
            has_files = any(not each.name.startswith(".") for each in names)
            if self.database.exists():
                return True
        if was_used:
            raise faults.damaged(self.database, "the file is missing")
        # Making a store would hide those files from git and from other users.
        if has_files:
            raise PlugstateError(
                f"{self.path} holds other files, so it cannot be the data folder. Give --data a "
                "new or empty folder."
            )
        return False

    def make_store(self) -> bool:
        """False if another command made it first."""
        with self._errors():
            self.path.mkdir(parents=True, exist_ok=True)
            self.path.chmod(0o700)
            ignore = self.path / ".gitignore"
            if not (ignore.exists() and ignore.stat().st_size):  # A full disk leaves it empty.
                ignore.write_text("*\n")
            return make_database(self.database)

    def open(self) -> Database:
        with self._errors():
            database = Database(self.database)
            self._lock.touch()
        return database

    @contextmanager
    def share(self) -> Iterator[str | None]:
        """Yield the URL of the server that holds the folder, or None and keep servers out."""
        with self._opened(self._lock) as lock:
            for _ in self._attempts(_REQUEST_WAITS_SECONDS):
                if not _try_lock(lock, fcntl.LOCK_SH):
                    if url := self._published_url():
                        yield url
                        return
                elif self._dev_is_waiting():
                    fcntl.flock(lock, fcntl.LOCK_UN)
                else:
                    yield None
                    return

    @contextmanager
    def share_or_refuse(self) -> Iterator[None]:
        with self.share() as url:
            if url:
                raise self._served_at(url)
            yield

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keep every other writer out, since moto has its own copy of the items in memory."""
        with self._opened(self._lock) as lock:
            self._take(lock)
            self._url.unlink(missing_ok=True)
            try:
                yield
            finally:
                self._url.unlink(missing_ok=True)

    def publish(self, url: str) -> None:
        draft = self._url.with_suffix(".new")
        with self._errors():
            draft.write_text(url)
            draft.replace(self._url)

    def _take(self, lock: int) -> None:
        """Take the lock alone. A second lock, on the folder, makes new requests wait meanwhile."""
        with self._opened(self.path) as folder:
            for _ in self._attempts(_DEV_WAITS_SECONDS):
                _try_lock(folder, fcntl.LOCK_EX)
                if _try_lock(lock, fcntl.LOCK_EX):
                    return
                if _try_lock(lock, fcntl.LOCK_SH):  # Requests hold it, and no server does.
                    fcntl.flock(lock, fcntl.LOCK_UN)
                elif url := self._published_url():
                    raise self._served_at(url)

    def _served_at(self, url: str) -> PlugstateError:
        return PlugstateError(
            f"Another command serves {self.path} at {url}. Use that, or stop it first."
        )

    def _dev_is_waiting(self) -> bool:
        with self._opened(self.path) as folder:
            return not _try_lock(folder, fcntl.LOCK_SH)

    def _published_url(self) -> str | None:
        try:
            return self._url.read_text()
        except FileNotFoundError:
            return None

    @contextmanager
    def _opened(self, path: Path) -> Iterator[int]:
        """A descriptor to lock. The system drops a lock when its holder dies, however it dies."""
        if not (self.database.exists() and path.exists()):
            raise faults.gone(self.database)
        with self._errors():
            descriptor = os.open(path, os.O_RDONLY)
        try:
            yield descriptor
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A plug's forked child may have it open too.
            os.close(descriptor)

    def _attempts(self, seconds: float) -> Iterator[None]:
        deadline = time.monotonic() + seconds
        yield
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            yield
        raise PlugstateError(
            f"Another command has kept {self.path} locked for {seconds} s. If it is suspended, "
            "resume or end it."
        )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise faults.StoreFault(
                f"Cannot use {self.path} as the data folder: {error.strerror}. Fix that, or pick "
                "another with --data."
            ) from error


def _try_lock(lock: int, mode: int) -> bool:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
