"""What the local stack keeps on disk, format 1: the table's items, its keys and unswept events."""

import json
import os
import secrets
import sqlite3
import uuid
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from plugstate_cli.local.disk import faults
from plugstate_cli.local.disk.connection import Connection

FORMAT = 1

ENVELOPE_KEY = "EnvelopeKey"
TOKEN_KEY = "TokenKey"

_TABLES = [
    "CREATE TABLE items (pk TEXT, sk TEXT, item TEXT NOT NULL, PRIMARY KEY (pk, sk))",
    """CREATE TABLE keys (
        name TEXT PRIMARY KEY, id TEXT NOT NULL, usage TEXT NOT NULL, spec TEXT NOT NULL,
        material BLOB NOT NULL, enabled INTEGER NOT NULL
    )""",
    "CREATE TABLE events (id INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT}",
]
_KEYS = {
    ENVELOPE_KEY: ("ENCRYPT_DECRYPT", "SYMMETRIC_DEFAULT"),
    TOKEN_KEY: ("GENERATE_VERIFY_MAC", "HMAC_256"),
}
_SAVE_KEY = "INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?, ?, ?)"

VIEWS = {
    "sessions": "json_extract(item, '$.listed') IS NOT NULL",
    "deleting": "json_extract(item, '$.teardown') IS NOT NULL",
    "keyed": "json_extract(item, '$.keyId') IS NOT NULL",
}
"""The condition of each view of the table. A partial index of the same name serves it."""

_TTL = "CAST(json_extract(item, '$.ttl.N') AS INTEGER)"

# Indexes are no part of the format: SQLite keeps them up to date for a release that knows none.
_INDEXES = {name: f"(pk, sk) WHERE {condition}" for name, condition in VIEWS.items()} | {
    "expiring": f"({_TTL}) WHERE {_TTL} IS NOT NULL"
}


class StoredKey(NamedTuple):
    """`name` is the key's logical id in the template, or its id if the template lacks it."""

    name: str
    id: str
    usage: str
    spec: str
    material: bytes
    enabled: bool


def make_database(path: Path) -> bool:
    """Make the file atomically. Return False if another process made it first."""
    draft = path.with_name(f".new-{secrets.token_hex(8)}")
    try:
        draft.touch(0o600)
        with closing(Connection(draft)) as connection:
            connection.transact(_fill)
            connection.read("PRAGMA journal_mode = WAL")
        os.link(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    return True


def _fill(db: sqlite3.Connection) -> None:
    for statement in _TABLES:
        db.execute(statement)
    for name, kind in _KEYS.items():
        db.execute(_SAVE_KEY, (name, str(uuid.uuid4()), *kind, secrets.token_bytes(32), True))
    _add_indexes(db)


def _add_indexes(db: sqlite3.Connection) -> None:
    for name, definition in _INDEXES.items():
        db.execute(f"CREATE INDEX IF NOT EXISTS {name} ON items {definition}")


class Database:
    """Items and events are DynamoDB JSON, as the table's stream carries them."""

    def __init__(self, path: Path | None) -> None:
        """Open what `make_database` made, or with None a new database in memory."""
        self.path = path
        self.connection = Connection(path)
        if path is None:
            self.connection.transact(_fill)
        elif path.stat().st_size == 0:  # SQLite would take it for a new one, and delete its log.
            raise faults.damaged(path, "the file is empty")
        try:
            self._check()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.connection.close()

    def partitions(self) -> list[str]:
        return [pk for (pk,) in self.connection.read("SELECT DISTINCT pk FROM items")]

    def items(self, pk: str) -> list[dict[str, Any]]:
        rows = self.connection.read("SELECT item FROM items WHERE pk = ?", pk)
        return [self.parse(item) for (item,) in rows]

    def stored_keys(self) -> list[StoredKey]:
        return [StoredKey(*row) for row in self.connection.read("SELECT * FROM keys")]

    def events(self) -> dict[int, dict[str, Any]]:
        rows = self.connection.read("SELECT id, record FROM events ORDER BY id")
        return {id: self.parse(record) for id, record in rows}

    def save_keys(self, keys: Iterable[StoredKey]) -> None:
        self.connection.transact(lambda db: db.executemany(_SAVE_KEY, keys))

    def apply(self, records: Iterable[dict[str, Any]], events: Iterable[dict[str, Any]]) -> None:
        """Apply stream records and queue events for the sweeper, all or none."""

        def write(db: sqlite3.Connection) -> None:
            for record in records:
                change = record["dynamodb"]
                key = change["Keys"]["pk"]["S"], change["Keys"]["sk"]["S"]
                if "NewImage" in change:
                    row = *key, json.dumps(change["NewImage"])
                    db.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", row)
                else:
                    db.execute("DELETE FROM items WHERE pk = ? AND sk = ?", key)
            rows = [(json.dumps(event),) for event in events]
            db.executemany("INSERT INTO events (record) VALUES (?)", rows)

        self.connection.transact(write)

    def remove_event(self, id: int) -> None:
        self.connection.transact(lambda db: db.execute("DELETE FROM events WHERE id = ?", (id,)))

    def expire(self, now_ms: int) -> None:
        """Delete the items that are past their `ttl`, as DynamoDB does sooner or later."""
        expired = f"FROM items INDEXED BY expiring WHERE {_TTL} < {now_ms // 1000}"
        if self.connection.read(f"SELECT 1 {expired} LIMIT 1"):
            self.connection.transact(lambda db: db.execute(f"DELETE {expired}"))

    def check_every_page(self) -> None:
        if self.connection.read("PRAGMA integrity_check(1)") != [("ok",)]:
            raise faults.damaged(self.path, "it fails SQLite's integrity check")

    def parse(self, text: str) -> dict[str, Any]:
        try:
            return dict(from_json(text))
        except (TypeError, ValueError):
            raise faults.damaged(self.path, "an item is not JSON") from None

    def _check(self) -> None:
        [(found,)] = self.connection.read("PRAGMA user_version")
        if found > FORMAT:
            raise faults.StoreFault(
                f"{self.path} is in format {found} and this plugstate reads format {FORMAT}. "
                "It is unchanged. Upgrade plugstate."
            )
        if found != FORMAT:
            raise faults.damaged(self.path, "it is not plugstate's database")
        if not _KEYS.keys() <= {key.name for key in self.stored_keys()}:
            raise faults.damaged(self.path, "its keys are missing")
        present = {name for (name,) in self.connection.read("SELECT name FROM sqlite_master")}
        if not _INDEXES.keys() <= present:
            self.connection.transact(_add_indexes)
