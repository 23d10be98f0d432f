"""A small database provider: a branch is a copy of a SQLite file, under an id that it picks."""

import os
import secrets
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path


def create_branch(project: str, session_id: str) -> str:
    branch_id = f"br_{secrets.token_hex(4)}"
    folder = branch_path(branch_id).parent
    folder.mkdir(parents=True)
    (folder / "session").write_text(session_id, encoding="utf-8")
    (folder / "project").write_text(project, encoding="utf-8")
    with (
        closing(_open_project(project)) as source,
        closing(sqlite3.connect(branch_path(branch_id))) as copy,
    ):
        source.backup(copy)
    if os.environ.get("BRANCH_PROVIDER_TIMES_OUT"):  # The demo's way to lose a branch.
        raise TimeoutError("the provider did not answer")
    return branch_id


def find_branch(session_id: str) -> str | None:
    tags = _home().glob("branches/*/session")
    return next((tag.parent.name for tag in tags if _read(tag) == session_id), None)


def list_branches(project: str) -> list[str]:
    tags = _home().glob("branches/*/project")
    return [tag.parent.name for tag in tags if _read(tag) == project]


def delete_branch(branch_id: str) -> None:
    """Succeeds if the branch is gone already, since a teardown may be run again."""
    if (folder := branch_path(branch_id).parent).exists():
        shutil.rmtree(folder)


def branch_path(branch_id: str) -> Path:
    if not branch_id.isidentifier():
        raise ValueError("not a branch id")
    return _home() / "branches" / branch_id / "db.sqlite3"


def _home() -> Path:
    return Path(os.environ.get("BRANCH_PROVIDER_HOME", ".branches")).absolute()


def _read(tag: Path) -> str | None:
    try:
        return tag.read_text("utf-8")
    except FileNotFoundError:  # Its branch has just been deleted.
        return None


def _open_project(project: str) -> sqlite3.Connection:
    database = sqlite3.connect(_home() / f"{project}.sqlite3")
    database.execute("CREATE TABLE IF NOT EXISTS visits (at TEXT DEFAULT CURRENT_TIMESTAMP)")
    return database
