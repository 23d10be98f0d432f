"""The head as an item.

Every write is billed for the whole head by the kilobyte, so its compound attributes are JSON
arrays and those that are usually empty are left out. A new fact is a new attribute, never a longer
row, so that a function of the last release can read the head while a deployment is under way.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any, cast

from pydantic_core import from_json

from plugstate._contract.history import Archive, Ring, SetAsideEntry
from plugstate._contract.manifest import Manifest, ManifestRow, Marker, RecordName
from plugstate._contract.wire.base import Kind, Outcome, Reason, SessionState
from plugstate._contract.wire.runs import Failure
from plugstate_service.rules.head import Head, Run, Teardown, WrappedKey
from plugstate_service.rules.index_entry import IndexEntry
from plugstate_service.storage.attributes import (
    as_json,
    make_item,
    number,
    number_or_zero,
    one_of,
    readable,
    text,
    valid_time,
)
from plugstate_service.storage.items import HEAD
from plugstate_service.storage.table import Item

LISTED = {"listed": {"N": "1"}}
"""What puts a head in the index of sessions."""

_Attributes = dict[str, str | int | bytes | None]


def head_item(head: Head) -> Item:
    known = make_item(head.session_id, HEAD, _attributes(head))
    return {**head.unknown_attributes, **known, **LISTED}


def _attributes(head: Head) -> _Attributes:
    """Every attribute that this release writes. Those that are None are left out of the item."""
    run, key, teardown, failure = head.run, head.key, head.teardown, head.found_unreadable
    return {
        "version": head.version,
        "revision": head.revision,
        "state": head.state,
        "lastRunAt": head.last_run_ms,
        "lastKind": head.last_kind,
        "lastOutcome": head.last_outcome,
        "foundUnreadable": failure.model_dump_json(exclude_none=True) if failure else None,
        **_manifest_attributes(head.manifest),
        "history": _rows([(record, *ring) for record, ring in head.archive.rings.items()]),
        "setAside": _rows(list(head.archive.set_aside)),
        "run": _run_row(run) if run else None,
        "fence": run.fence if run else None,
        "lease": run.expires_ms if run else None,
        "keyId": key.key_id if key else None,
        "key": key.blob if key else None,
        "teardown": teardown.fence if teardown else None,
        "deletingSince": teardown.since_ms if teardown else None,
    }


@cache
def _known_attributes() -> set[str]:
    empty = Head("", 0)
    return {*_attributes(empty), *head_item(empty), "reservedUntil"}


def read_head(item: Item) -> Head:
    with readable(item, "head"):
        kind, outcome = text(item, "lastKind"), text(item, "lastOutcome")
        failure = text(item, "foundUnreadable")
        return Head(
            session_id=item["pk"]["S"],
            version=int(item["version"]["N"]),
            revision=int(item["revision"]["N"]),
            state=one_of(SessionState, item["state"]["S"]),
            last_run_ms=valid_time(item["lastRunAt"]["N"]),
            last_kind=None if kind is None else one_of(Kind, kind),
            last_outcome=None if outcome is None else one_of(Outcome, outcome),
            found_unreadable=Failure.model_validate_json(failure) if failure else None,
            run=_read_run(item) if "run" in item else None,
            teardown=_read_teardown(item) if "teardown" in item else None,
            key=WrappedKey(item["keyId"]["S"], item["key"]["B"]) if "key" in item else None,
            manifest=_read_manifest(item),
            archive=_read_archive(item),
            reserved_until_ms=number(item, "reservedUntil"),
            unknown_attributes={name: item[name] for name in item.keys() - _known_attributes()},
        )


def read_index_entry(item: Item) -> IndexEntry:
    """Never fails. A damaged attribute reads as that of a new session."""
    state, last_run_ms = "open", 0
    with suppress(LookupError, ValueError):
        state = one_of(SessionState, item["state"]["S"])
    with suppress(LookupError, ValueError):
        last_run_ms = valid_time(item["lastRunAt"]["N"])
    counts = (
        number_or_zero(item, name) for name in ("records", "orphans", "creating", "interrupted")
    )
    return IndexEntry(item["pk"]["S"], cast(SessionState, state), last_run_ms, *counts)


def read_pending_teardown(head: Item) -> tuple[str, Teardown] | None:
    is_pending = "S" in head.get("teardown", {})
    return (head["pk"]["S"], _read_teardown(head)) if is_pending else None


def _read_teardown(item: Item) -> Teardown:
    return Teardown(item["teardown"]["S"], number_or_zero(item, "deletingSince"))


def _run_row(run: Run) -> str:
    return as_json(
        (run.run_id, run.kind, run.started_ms, run.lease_seconds, run.runner_id, run.reported)
    )


def _read_run(item: Item) -> Run:
    run_id, kind, started_ms, lease_seconds, runner_id, reported = from_json(item["run"]["S"])
    return Run(
        run_id=run_id,
        kind=one_of(Kind, kind),
        fence=item["fence"]["S"],
        started_ms=valid_time(started_ms),
        lease_seconds=lease_seconds,
        expires_ms=valid_time(item["lease"]["N"]),
        runner_id=runner_id,
        reported=reported,
    )


def _read_archive(item: Item) -> Archive:
    rings = {record: Ring(*map(int, ring)) for record, *ring in _read_rows(item, "history")}
    aside = (
        SetAsideEntry(record, *map(int, rest)) for record, *rest in _read_rows(item, "setAside")
    )
    return Archive(rings, tuple(aside))


def _manifest_attributes(manifest: Manifest) -> _Attributes:
    rows = [
        (*name, row.digest, row.mark) if row.mark else (*name, row.digest)
        for name, row in manifest.entries.items()
    ]
    markers = [_marker_rows(manifest.creating), _marker_rows(manifest.interrupted)]
    runs = [marker.runs for marker in manifest.interrupted.values()]
    return {
        "manifest": as_json(rows),
        "maybeDeleted": _rows(
            [n for n, row in enumerate(manifest.entries.values()) if row.maybe_deleted]
        ),
        "markers": as_json(markers) if any(markers) else None,
        "markerCounts": as_json(runs) if sum(runs) > len(runs) else None,
        "records": len(rows) or None,
        "orphans": len(manifest.orphans) or None,
        "creating": len(manifest.creating.keys() - manifest.interrupted.keys()) or None,
        "interrupted": len(manifest.interrupted) or None,
    }


def _read_manifest(item: Item) -> Manifest:
    maybe_deleted = set(_read_rows(item, "maybeDeleted"))
    entries = {
        RecordName(id, plug): ManifestRow(
            digest, one_of(Reason, mark[0]) if mark else None, n in maybe_deleted
        )
        for n, (id, plug, digest, *mark) in enumerate(from_json(item["manifest"]["S"]))
    }
    creating, interrupted = _read_rows(item, "markers") or ([], [])
    for row, runs in zip(interrupted, _read_rows(item, "markerCounts"), strict=False):
        row.append(runs)
    return Manifest(entries, _read_markers(creating), _read_markers(interrupted))


def _marker_rows(markers: Mapping[RecordName, Marker]) -> list[tuple[str, str, str, int]]:
    return [(*name, marker.run_id, marker.started_ms) for name, marker in markers.items()]


def _read_markers(rows: list[Any]) -> dict[RecordName, Marker]:
    return {
        RecordName(id, plug): Marker(run_id, valid_time(started_ms), *map(int, runs))
        for id, plug, run_id, started_ms, *runs in rows
    }


def _rows(rows: list[Any]) -> str | None:
    return as_json(rows) if rows else None


def _read_rows(item: Item, name: str) -> list[Any]:
    return list(from_json(item[name]["S"])) if name in item else []
