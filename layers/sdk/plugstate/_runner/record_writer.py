"""The requests that change one entry's record. Each is repeated through an outage."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

from pydantic import JsonValue

from plugstate._config.entries import CheckedEntry
from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.base import SetAsideWhy
from plugstate._runner.failures import failed
from plugstate._runner.lease import HeldRun
from plugstate.errors import PlugstateError, RunFailed, name_plug


class RecordWriter:
    """`set` and `clear` return whether they set the old value aside. Every failure is RunFailed."""

    def __init__(
        self, entry: CheckedEntry, name: RecordName, run: HeldRun, warn: Callable[[str], None]
    ) -> None:
        self.name = name
        self._entry = entry
        self._run = run
        self._warn = warn

    def set(
        self,
        value: JsonValue,
        *,
        why: Literal["migrated"] | SetAsideWhy | None,
        inputs: Mapping[str, str] | None,
        keep_marker: bool,
    ) -> bool:
        write = partial(
            self._run.store.set, *self.name, value, inputs=inputs, keep_marker=keep_marker
        )
        return self._replace("storing its value", write, why)

    def clear(self, *, why: SetAsideWhy | None, keep_marker: bool) -> bool:
        write = partial(self._run.store.clear, *self.name, keep_marker=keep_marker)
        return self._replace("clearing its record", write, why)

    def mark_creating(self) -> None:
        what = "nothing was created, as announcing the create"
        self._write(what, partial(self._run.store.mark_creating, *self.name))

    def resolve_interrupted(self) -> None:
        what = "its write is stored, but resolving its interrupted create"
        self._write(what, partial(self._run.store.resolve_interrupted, *self.name))

    def _replace(self, what: str, write: Callable[..., object], why: str | None) -> bool:
        """If there is no room to set the old value aside, the write goes ahead without that."""
        sets_aside = why not in (None, "migrated")
        try:
            self._write(what, partial(write, why=why))
        except RunFailed as failure:
            if not (sets_aside and failure._error_type == "too_many_records"):
                raise
            self._write(what, write)
            self._warn(
                "too many values are set aside already, so its earlier value is only in the "
                "history. Clean them up, and remove them with `plugstate orphans forget`."
            )
            return False
        return sets_aside

    def _write(self, what: str, request: Callable[[], object]) -> None:
        try:
            self._run.retry(f"{name_plug(self.name.plug, self.name.id)}: {what}", request)
        except PlugstateError as error:
            raise failed("state", f"{what} failed. {error}", self._entry, error) from error
