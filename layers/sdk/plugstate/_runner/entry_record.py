"""One entry's record during one run: what `ctx.persisted` does."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from pydantic import JsonValue

from plugstate._config.entries import CheckedEntry
from plugstate._contract.limits import SET_ASIDE_DAYS
from plugstate._contract.values import encode_value
from plugstate._contract.wire.exported import ExportedRecord
from plugstate._contract.wire.state import InterruptedCreate
from plugstate._plugs.persisted import BegunSet, Persisted
from plugstate._plugs.redaction import Redactor
from plugstate._plugs.schema import Mismatch, Shaped, StateSchema
from plugstate._runner.creates import Creates
from plugstate._runner.failures import failed, may_have_landed
from plugstate._runner.job import Host, Job
from plugstate._runner.leak_risk import LeakRisk
from plugstate._runner.lease import HeldRun
from plugstate._runner.record_writer import RecordWriter
from plugstate._runner.stored_state import StoredState
from plugstate._runner.unstored import Save, Saved, UnstoredValue
from plugstate.errors import ApiError, RunFailed


class WriteAccess(NamedTuple):
    """What the records of one run need in order to write."""

    job: Job
    run: HeldRun
    host: Host
    save: Save
    unstored: list[UnstoredValue]


class EntryRecord(Persisted[Any]):
    """It takes writes once it is opened, which is after every plug's value has loaded."""

    _access: WriteAccess

    def __init__(
        self,
        entry: CheckedEntry,
        stored: StoredState,
        redactor: Redactor,
        warn: Callable[[str], None],
    ) -> None:
        key, manifest = entry.key, stored.manifest
        row = key and manifest.entries.get(key)
        self._entry = entry
        self._redactor = redactor
        self._warn = warn
        self._interrupted = key and manifest.interrupted_creates.get(key)
        self._risk = LeakRisk(entry.digests, stored.inputs.get(key, {}) if key else {})
        self._maybe_deleted = bool(row and row.maybe_deleted)
        self._creates = Creates()
        self._one_write_at_a_time = threading.RLock()
        self._writer: RecordWriter | None = None
        self._loaded: Shaped[Any] | None = None
        self._tearing_down = False
        self._read_interrupted = False

    @property
    def value(self) -> Any:
        return self._loaded.value if self._loaded else None

    @property
    def exists(self) -> bool:
        return self._loaded is not None

    @property
    def interrupted(self) -> InterruptedCreate | None:
        self._read_interrupted = True
        return self._interrupted

    @property
    def changed_inputs(self) -> frozenset[str]:
        # A plug that reads this replaces its resource on purpose. During a teardown, reading it
        # does not stop the value from being set aside.
        if self._writer and not self._tearing_down:
            self._risk = self._risk._replace(is_taken_over=True)
        return self._risk.changed_inputs

    def set(self, value: Any) -> None:
        with self._shield("set", "write"):
            self._begin_set(value).finish()

    def _begin_set(self, value: Any) -> BegunSet:
        schema, writer = self._writable("set")
        unstored = UnstoredValue(writer.name, value, schema, self._save, self._access.host)
        self._access.unstored.append(unstored)
        try:
            shaped = schema.dump(value)
        except BaseException as error:
            unstored.is_refused = True
            if isinstance(error, Mismatch) and error.stored is not None:
                unstored.json = error.stored
            notice = unstored.save()
            self._redactor.hide(unstored.json)
            if not isinstance(error, Mismatch):
                raise
            problem = f"the value given to set does not fit {schema.name} ({error})."
            raise self._failure(f"{problem} The record is unchanged. {notice}") from None
        self._redactor.hide(shaped.stored, keys=shaped.data_keys)
        unstored.json = shaped.stored
        with suppress(ApiError):  # The write raises it again.
            unstored.is_valid = bool(encode_value(shaped.stored))
        unstored.save_at_first_stop()
        return BegunSet(shaped.value, partial(self._finish_set, shaped, unstored))

    def _finish_set(self, shaped: Shaped[Any], unstored: UnstoredValue) -> None:
        with self._shield("set", "write"), self._one_write_at_a_time:
            still_unrecorded = self._creates.left_by_a_write()
            try:
                self._store(shaped, unstored, keep_marker=bool(still_unrecorded))
            except BaseException as error:
                unstored.is_refused = not may_have_landed(error)
                notice = unstored.save()
                if isinstance(error, RunFailed):
                    error.args = (f"{error} {notice}",)
                raise
            self._creates.unrecorded = still_unrecorded
            self._resolve_interrupted()

    def clear(self) -> None:
        with self._shield("clear", "write"), self._one_write_at_a_time:
            still_unrecorded = self._creates.left_by_a_write()
            self._remove(keep_marker=bool(still_unrecorded))
            self._creates.unrecorded = still_unrecorded
            self._resolve_interrupted()

    @contextmanager
    def creating(self) -> Iterator[None]:
        _, writer = self._writable("creating")
        with self._shield("creating", "create"):
            with self._one_write_at_a_time:
                writer.mark_creating()
                if self._creates.would_hide_earlier:
                    self._warn(
                        "an earlier creating() of this run ended without a set or a clear. If it "
                        "made a resource, no record points at that."
                    )
                create = self._creates.begin()
            try:
                yield
            except BaseException:
                create.state = "failed"
                raise
            create.state = "ended"

    # The runner calls the next four methods. A plug does not.

    def open(
        self, access: WriteAccess, loaded: Shaped[Any] | None, withheld: Sequence[str]
    ) -> None:
        self._access, self._loaded = access, loaded
        self._tearing_down = access.job.kind == "teardown"
        if self._tearing_down:
            current = self._entry.digests.for_teardown()
            self._risk = self._risk._replace(current=current, withheld=withheld)
        if name := self._entry.key:
            self._writer = RecordWriter(self._entry, name, access.run, self._warn)

    def write_back(self, *, is_changed: bool) -> None:
        """Store a migrated value or new defaults, and in a session run up-to-date digests."""
        digests = self._entry.digests.brought_up_to_date(self._risk.stored)
        inputs = None if self._tearing_down or digests == self._risk.stored else digests
        if not (self._loaded and (is_changed or inputs is not None)):
            return
        _, writer = self._writable("set")
        why = self._risk.why_set_aside if self._risk.withheld else None
        with self._shield("set", "write"):
            value = self._loaded.stored
            if writer.set(value, why=why or "migrated", inputs=inputs, keep_marker=False):
                self._warn_of_earlier_value(is_set_aside=True)
            self._risk = self._risk.after_write(inputs, ends_value=why is not None)

    def drop(self) -> None:
        _, writer = self._writable("clear")
        spell = self._entry.plug._spell
        warning = (
            f"{spell('on_migrate')} returned {spell('DROP')}, so its record is cleared and it "
            "starts without state."
        )
        with self._shield("clear", "write"):
            if writer.clear(why="dropped", keep_marker=False):
                warning += f" The value is set aside for {SET_ASIDE_DAYS} days. {self._see_it()}"
            self._warn(warning)
        self._forget_value()

    def close_teardown(self, *, is_swept: bool) -> None:
        """Clear a leftover record if it must be set aside, or if no sweep follows (`--only`)."""
        if self.exists and (self._risk.why_set_aside or not is_swept):
            with self._shield("clear", "write"):
                self._remove(keep_marker=bool(self._creates.unrecorded))

    @property
    def _records_a_create(self) -> bool:
        return not self.exists or self._creates.any_open or bool(self._creates.unrecorded)

    def _store(self, shaped: Shaped[Any], unstored: UnstoredValue, *, keep_marker: bool) -> None:
        _, writer = self._writable("set")
        inputs = self._risk.digests_to_store(creates=self._records_a_create)
        # If the old value may leak, two kinds of write set it aside. One stores progress in a
        # teardown, which would otherwise set aside only its last, partial value. The other stores
        # new digests, while the old value may point at one that was made under other inputs.
        is_progress = self._tearing_down and self._loaded and self._loaded.stored != shaped.stored
        ends_value = bool(is_progress or inputs)
        why = self._risk.why_set_aside if ends_value else None
        is_set_aside = writer.set(shaped.stored, why=why, inputs=inputs, keep_marker=keep_marker)
        unstored.stored()
        self._access.unstored.remove(unstored)
        if not self.exists and "on_teardown" not in self._entry.plug._hooks:
            hook = self._entry.plug._spell("on_teardown")
            self._warn(f"it keeps state but has no {hook}, so nothing will remove its resource.")
        if ends_value:
            self._warn_of_earlier_value(is_set_aside=is_set_aside)
        for warning in shaped.warnings:
            self._warn(warning)
        self._loaded, self._risk = shaped, self._risk.after_write(inputs, ends_value=ends_value)

    def _remove(self, *, keep_marker: bool) -> None:
        _, writer = self._writable("clear")
        is_set_aside = writer.clear(why=self._risk.why_set_aside, keep_marker=keep_marker)
        self._warn_of_earlier_value(is_set_aside=is_set_aside)
        self._forget_value()

    def _forget_value(self) -> None:
        self._loaded, self._maybe_deleted = None, False
        self._risk = self._risk.after_write({}, ends_value=True)

    def _warn_of_earlier_value(self, *, is_set_aside: bool) -> None:
        """A teardown under changed inputs needs no warning here, since it began with one."""
        risk = self._risk
        if is_set_aside and risk.withheld:
            warning = (
                f"its teardown did not get all of its value ({', '.join(risk.withheld)}), so the "
                "value is set aside. Delete whatever that part points at."
            )
        elif is_set_aside and not self._tearing_down:
            warning = (
                "it created or cleared under changed inputs, so its earlier value is set aside."
            )
        elif risk.changed_inputs and risk.is_taken_over:
            warning = (
                f"it took over the changed inputs ({', '.join(sorted(risk.changed_inputs))}) by "
                f"reading {self._entry.plug._spell('changed_inputs')}, so its earlier value is "
                "not set aside. Unless the plug deleted or kept that resource, delete it."
            )
        else:
            return
        self._warn(f"{warning} {self._see_it()}")

    def _resolve_interrupted(self) -> None:
        # After the write, so that a crash between the two leaves a marker too many, not too few.
        if self._writer and self._interrupted and self._read_interrupted:
            self._writer.resolve_interrupted()
            self._warn(
                f'it took over the interrupted create of run "{self._interrupted.run_id}" by '
                "reading ctx.persisted.interrupted, so that is no longer listed. If it did not "
                "look for the resource, look for it at the provider."
            )
            self._interrupted = None

    def _save(self, value: JsonValue) -> Saved:
        _, writer = self._writable("set")
        line = ExportedRecord(
            session_id=self._access.job.session_id,
            **writer.name._asdict(),
            value=value,
            inputs=dict(self._risk.digests_to_save(creates=self._records_a_create)),
            maybe_deleted=self._tearing_down or self._maybe_deleted,
            run_id=self._access.run.id,
        )
        saved = self._access.save(line)
        if self.exists and saved.command:  # `import` never overwrites the earlier value.
            forget = self._access.job.suggest(["orphans", "forget"], writer.name)
            return saved._replace(command=f"{forget} && {saved.command}")
        return saved

    def _see_it(self) -> str:
        _, writer = self._writable("clear")
        return f"See the value with: {self._access.job.suggest(['history'], writer.name)}"

    def _shield(self, method: str, what: str) -> AbstractContextManager[None]:
        _, writer = self._writable(method)
        return self._access.host.stopper.shield(f'the {what} of "{writer.name.id}"')

    def _writable(self, method: str) -> tuple[StateSchema[Any], RecordWriter]:
        schema, spell = self._entry.plug._persisted, self._entry.plug._spell
        if schema is None:
            problem = f"but declares no state. Give {spell('Plug')} a persisted type."
        elif self._writer is None:
            problem = (
                f"in {spell('on_migrate')}. The record is unchanged. Return the new value, or "
                f"{spell('DROP')}."
            )
        else:
            return schema, self._writer
        raise self._failure(f"it called ctx.persisted.{method}() {problem}")

    def _failure(self, problem: str) -> RunFailed:
        return failed("state", problem.rstrip(), self._entry)
