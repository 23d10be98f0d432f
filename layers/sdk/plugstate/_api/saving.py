"""Saving a value that could not be stored in a private file, outside any checkout."""

import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from plugstate._commands import command_line
from plugstate._contract.wire.exported import ExportedRecord
from plugstate._runner.unstored import Saved


def save_to_file(flags: Sequence[str], record: ExportedRecord) -> Saved:
    """`flags` make `plugstate import` talk to the API that the run used."""
    state = os.path.expanduser(os.environ.get("XDG_STATE_HOME") or "~/.local/state")  # noqa: PTH111
    # Not `record.line()`, which refuses a lone surrogate or deep nesting just as the write did.
    fields = record.model_dump(exclude={"value"}, exclude_defaults=True) | {"value": record.value}
    problem = ""
    # A container's home is often read-only, and this may be the only copy of the id.
    for folder in (Path(state, "plugstate").absolute(), None):
        try:
            path = _write(folder, json.dumps(fields))
        except (OSError, ValueError) as error:
            problem = getattr(error, "strerror", None) or "it is not JSON"
        else:
            command = command_line(["import"], options=["--from", path, *flags])
            return Saved(path, command, partial(_remove, path))
    return Saved(None, problem=problem)


def _write(folder: Path | None, line: str) -> str:
    if folder:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, path = tempfile.mkstemp(".jsonl", "plugstate-unstored-", folder)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(line + "\n")
        file.flush()
        os.fsync(descriptor)
    return path


def _remove(path: str) -> None:
    with suppress(OSError):  # The value is stored, so a leftover file must not fail its run.
        Path(path).unlink()
