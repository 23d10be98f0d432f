"""The items beside the head: records, runs, labels, the origin and earlier values."""

import re
from collections.abc import Mapping
from typing import NamedTuple, get_args

from pydantic_core import from_json

from plugstate._contract.content import Content
from plugstate._contract.history import SET_ASIDE_MS, Place, VersionInfo
from plugstate._contract.limits import MAX_LEASE_SECONDS
from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.base import Kind, Outcome, Why
from plugstate._contract.wire.runs import Failure, Origin, ReportedOrigin
from plugstate_service.rules.head import PastRun, Run, RunSource, Sealed, StoredVersion, WrappedKey
from plugstate_service.storage.attributes import (
    as_json,
    is_current,
    make_item,
    number_or_zero,
    one_of,
    readable,
    valid_time,
)
from plugstate_service.storage.table import Item

RUN_HISTORY_DAYS = 30

# The sort keys sort in this order. So `list` reads one range, of the head and the records, and
# `sessions.get` reads a longer one.
HEAD = "head"
RECORD = "record#"
RUN = "run#"
RUN_SOURCE = "run-source#"
LABELS = "session-labels"
ORIGIN = "session-origin"
SET_ASIDE = "set-aside#"
VERSION = "version#"
END = "~"

SEAL_BYTES = 28
"""What encryption adds to a value: a 12-byte nonce and a 16-byte tag."""


class RecordMetadata(NamedTuple):
    size: int
    written_ms: int


def record_sort_key(key: RecordName) -> str:
    return RECORD + as_json((key.id, key.plug))


def record_name(sort_key: str) -> RecordName | None:
    try:
        id, plug = from_json(sort_key.removeprefix(RECORD))
    except (ValueError, TypeError):
        return None
    name = RecordName(str(id), str(plug))
    return name if record_sort_key(name) == sort_key else None


def record_item(session_id: str, key: RecordName, sealed: Sealed, now: int) -> Item:
    size = len(sealed.value) - SEAL_BYTES
    attributes: dict[str, int | bytes] = {**_sealed_attributes(sealed), "size": size, "at": now}
    return make_item(session_id, record_sort_key(key), attributes)


def read_metadata(item: Item) -> RecordMetadata:
    return RecordMetadata(number_or_zero(item, "size"), number_or_zero(item, "at"))


def read_sealed(item: Item) -> Sealed:
    """Empty for an item that is not a record of this format, which then fails its digest."""
    if not is_current(item):
        return Sealed(b"")
    blobs = {name: value["B"] for name, value in item.items() if value.get("B")}
    others = {
        field: blobs[field] for field in Content._fields if field != "value" and field in blobs
    }
    return Sealed(blobs.get("sealed", b""), others)


def _sealed_attributes(sealed: Sealed) -> dict[str, bytes]:
    return {"sealed": sealed.value, **sealed.others}


def place_sort_key(place: Place) -> str:
    if place.slot is None:
        return f"{SET_ASIDE}{place.revision}"
    return f"{VERSION}{place.revision}#{place.slot}"


def read_place(sort_key: str) -> Place | None:
    if found := re.fullmatch(rf"(?:{SET_ASIDE}|{VERSION})([0-9]+)(?:#([0-9]))?", sort_key):
        return Place(int(found[1]), int(found[2]) if found[2] else None)
    return None


def version_item(session_id: str, place: Place, version: StoredVersion) -> Item:
    attributes: dict[str, str | int | bytes | None] = {
        "id": version.name.id,
        "plug": version.name.plug,
        **_sealed_attributes(version.sealed),
        "key": version.key.blob,
        "keyId": version.key.key_id,
        "revision": version.info.revision,
        "at": version.info.at_ms,
        "why": version.info.why,
        "ttl": (version.info.at_ms + SET_ASIDE_MS) // 1000 if place.slot is None else None,
    }
    return make_item(session_id, place_sort_key(place), attributes)


def read_version(item: Item) -> StoredVersion | None:
    """None for a damaged item, which must not hide the rest of a history."""
    if item.get("why", {}).get("S") not in get_args(Why):
        return None
    try:
        return StoredVersion(
            RecordName(item["id"]["S"], item["plug"]["S"]),
            read_sealed(item),
            WrappedKey(item["keyId"]["S"], item["key"]["B"]),
            VersionInfo(int(item["revision"]["N"]), valid_time(item["at"]["N"]), item["why"]["S"]),
        )
    except (LookupError, ValueError):
        return None


def has_expired(item: Item, now: int) -> bool:
    """An expired item can stay in the table for days before DynamoDB deletes it."""
    return 0 < number_or_zero(item, "ttl") <= now // 1000


def run_item(session_id: str, run: PastRun) -> Item:
    attributes: dict[str, str | int | None] = {
        "kind": run.kind,
        "fence": run.fence,
        "startedAt": run.started_ms,
        "lease": run.expires_ms,
        "endedAt": run.ended_ms,
        "outcome": run.outcome,
        "failure": run.failure.model_dump_json(exclude_none=True) if run.failure else None,
        "ttl": run.ended_ms // 1000 + RUN_HISTORY_DAYS * 86_400,
    }
    return make_item(session_id, RUN + run.run_id, attributes)


def read_past_run(item: Item) -> PastRun:
    with readable(item, "run history"):
        return PastRun(
            run_id=item["sk"]["S"].removeprefix(RUN),
            kind=one_of(Kind, item["kind"]["S"]),
            fence=item["fence"]["S"],
            started_ms=valid_time(item["startedAt"]["N"]),
            expires_ms=valid_time(item["lease"]["N"]),
            ended_ms=valid_time(item["endedAt"]["N"]),
            outcome=one_of(Outcome, item["outcome"]["S"]),
            failure=Failure.model_validate_json(item["failure"]["S"])
            if "failure" in item
            else None,
        )


def source_items(session_id: str, run: Run, source: RunSource) -> list[Item]:
    """The run's own item expires with its history. A session run's origin gets a lasting copy."""
    origin = source.origin.model_dump() if source.origin else {}
    ttl = run.started_ms // 1000 + MAX_LEASE_SECONDS + RUN_HISTORY_DAYS * 86_400
    attributes = {"startedBy": source.started_by, **origin, "ttl": ttl}
    lasting = [make_item(session_id, ORIGIN, origin)] if origin and run.kind == "session" else []
    return [make_item(session_id, RUN_SOURCE + run.run_id, attributes), *lasting]


def read_source(item: Item) -> RunSource:
    return RunSource(item.get("startedBy", {}).get("S"), read_origin(item))


def read_origin(item: Item) -> Origin | None:
    """It is checked again, since `reap --checkout` runs the code that it names."""
    try:
        checked = ReportedOrigin(commit=item["commit"]["S"], file=item["file"]["S"])
    except (LookupError, ValueError):
        return None
    return Origin(**dict(checked))


def labels_item(session_id: str, labels: Mapping[str, str]) -> Item:
    return make_item(session_id, LABELS, {"labels": as_json(labels)})


def read_labels(item: Item) -> dict[str, str]:
    with readable(item, "labels"):
        labels = dict(from_json(item["labels"]["S"]))
        if not all(isinstance(each, str) for each in (*labels, *labels.values())):
            raise TypeError("a label is not text")
        return labels
