"""Building the replies that the service and the memory store both give.

The service sends only the fields that were set, so these leave out what is usually empty.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import from_json

from plugstate._contract.content import Content
from plugstate._contract.history import SET_ASIDE_MS, VersionInfo
from plugstate._contract.manifest import Manifest, RecordName
from plugstate._contract.times import as_datetime
from plugstate._contract.wire.state import (
    ActiveRun,
    History,
    Listing,
    MaybeDeleted,
    Orphan,
    Record,
    RecordInputs,
    SetAside,
    Version,
)


def describe_state(
    manifest: Manifest,
    revision: int,
    contents: Mapping[RecordName, Content],
    active_run: ActiveRun | None = None,
) -> Listing:
    """With `active_run`, the listing also shows that run's open creates."""
    latest = manifest.latest
    records = {
        name: Record(**name._asdict(), value=from_json(content.value))
        for name, content in contents.items()
    }
    return Listing(
        records=[record for name, record in records.items() if name in latest],
        displaced=[record for name, record in records.items() if name not in latest],
        orphans=[Orphan(**name._asdict(), reason=why) for name, why in manifest.orphans.items()],
        interrupted=list(manifest.interrupted_creates.values()),
        revision=revision,
        **_unless_empty(
            inputs=[
                RecordInputs(**name._asdict(), digests=from_json(content.inputs))
                for name, content in contents.items()
                if content.inputs
            ],
            maybe_deleted=[MaybeDeleted(**name._asdict()) for name in manifest.maybe_deleted],
            active_run=active_run,
            creating=active_run
            and [each.describe(name) for name, each in manifest.creating.items()],
        ),
    )


def describe_history(found: Iterable[tuple[VersionInfo, Content]], unreadable: int = 0) -> History:
    versions = [
        Version(
            revision=info.revision,
            at=as_datetime(info.at_ms),
            why=info.why,
            **{field: from_json(text) for field, text in content._asdict().items() if text},
        )
        for info, content in sorted(found, key=lambda version: -version[0].revision)
    ]
    return History(versions=versions, unreadable=unreadable)


def describe_set_aside(name: RecordName, info: VersionInfo) -> SetAside:
    return SetAside(
        **name._asdict(),
        why="dropped" if info.why == "dropped" else "inputs_changed",
        expires_at=as_datetime(info.at_ms + SET_ASIDE_MS),
        revision=info.revision,
    )


def _unless_empty(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
